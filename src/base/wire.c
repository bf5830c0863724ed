#include "base/wire.h"

#include "base/size.h"

#include <string.h>

static bool take(span *text, const char *start) {
    size_t length = strlen(start);
    bool found = text->length >= length && memcmp(text->start, start, length) == 0;
    if (found)
        *text = span_after(*text, length);
    return found;
}

static bool holds(span text, char wanted) {
    return span_find(text, wanted) < text.length;
}

sluice_status wire_parse_request(span bytes, wire_request *request, failure *why) {
    *request = (wire_request){.verb = WIRE_INCOMPLETE};
    size_t end = span_find(span_before(bytes, min_u64(bytes.length, WIRE_MAX_REQUEST)), '\n');
    if (end == WIRE_MAX_REQUEST)
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "the request is longer than %d bytes",
                    WIRE_MAX_REQUEST);
    if (end == bytes.length)
        return SLUICE_OK;
    span line = span_before(bytes, end);
    if (!take(&line, WIRE_VERSION))
        return FAIL(why, SLUICE_UNSUPPORTED, "the request is from another version of Sluice");
    if (span_is(line, "report"))
        request->verb = WIRE_REPORT;
    else if (span_is(line, "trim"))
        request->verb = WIRE_TRIM;
    else if (take(&line, "limit ") && !holds(line, '"') && !holds(line, '\0'))
        *request = (wire_request){WIRE_LIMIT, line};
    else
        return FAIL(why, SLUICE_INVALID_ARGUMENT, "unknown request %s",
                    span_quote(span_before(bytes, end)).text);
    return SLUICE_OK;
}
