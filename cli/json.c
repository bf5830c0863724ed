#include "json.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

static void write_string(FILE *out, const char *text) {
    (void)fputc('"', out);
    for (span rest = span_of(text); rest.length > 0;) {
        character next = span_first_character(rest);
        if (next.code == '"' || next.code == '\\')
            (void)fputc('\\', out);
        if (next.printable)
            (void)fwrite(rest.start, 1, next.length, out);
        else
            (void)fprintf(out, "\\u%04x", next.code);
        rest = span_after(rest, next.length);
    }
    (void)fputc('"', out);
}

static void start_line(const json_writer *json) {
    (void)fprintf(json->out, "\n%*s", 2 * json->depth, "");
}

static void start_member(json_writer *json, const char *key) {
    if (json->has_members)
        (void)fputc(',', json->out);
    json->has_members = true;
    start_line(json);
    if (key != NULL) {
        write_string(json->out, key);
        (void)fputs(": ", json->out);
    }
}

static void begin(json_writer *json, const char *key, char bracket) {
    if (json->depth > 0)
        start_member(json, key);
    (void)fputc(bracket, json->out);
    json->depth++;
    json->has_members = false;
}

static void end(json_writer *json, char bracket) {
    json->depth--;
    if (json->has_members)
        start_line(json);
    (void)fprintf(json->out, "%c%s", bracket, json->depth > 0 ? "" : "\n");
    json->has_members = true;
}

void json_begin_object(json_writer *json, const char *key) {
    begin(json, key, '{');
}

void json_end_object(json_writer *json) {
    end(json, '}');
}

void json_begin_array(json_writer *json, const char *key) {
    begin(json, key, '[');
}

void json_end_array(json_writer *json) {
    end(json, ']');
}

void json_string(json_writer *json, const char *key, const char *value) {
    start_member(json, key);
    write_string(json->out, value);
}

void json_integer(json_writer *json, const char *key, uint64_t value) {
    start_member(json, key);
    (void)fprintf(json->out, "%" PRIu64, value);
}

/* The program never leaves the "C" locale, so the decimal mark is a point. */
void json_number(json_writer *json, const char *key, double value) {
    start_member(json, key);
    if (isfinite(value))
        (void)fprintf(json->out, "%.15g", value);
    else
        (void)fputs("null", json->out);
}

void json_bool(json_writer *json, const char *key, bool value) {
    start_member(json, key);
    (void)fputs(value ? "true" : "false", json->out);
}

void json_null(json_writer *json, const char *key) {
    start_member(json, key);
    (void)fputs("null", json->out);
}

void json_integer_or_null(json_writer *json, const char *key, bool known, uint64_t value) {
    if (known)
        json_integer(json, key, value);
    else
        json_null(json, key);
}

void json_string_or_null(json_writer *json, const char *key, const char *text) {
    if (text && text[0])
        json_string(json, key, text);
    else
        json_null(json, key);
}
