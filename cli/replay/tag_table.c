#include "replay/tag_table.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The byte that `text` starts with, and how many stand for it. A backslash that starts no escape,
 * as in a path that someone typed, is itself. */
static size_t first_byte(span text, char *byte) {
    const char *at = text.start;
    *byte = at[0];
    if (at[0] != '\\' || text.length < 2)
        return 1;
    if (at[1] == '\\')
        return 2;
    if (at[1] != 'x' || text.length < 4 || !isxdigit((unsigned char)at[2]) ||
        !isxdigit((unsigned char)at[3]) || (at[2] == '0' && at[3] == '0'))
        return 1;
    *byte = (char)strtoul((char[]){at[2], at[3], '\0'}, NULL, 16);
    return 4;
}

/* A leading apostrophe is what keeps a tag from being a spreadsheet's formula. */
static bool unescape(span text, char name[SLUICE_MAX_TAG_LENGTH + 1]) {
    if (text.length > 1 && text.start[0] == '\'')
        text = span_after(text, 1);
    size_t length = 0;
    while (text.length > 0 && length < SLUICE_MAX_TAG_LENGTH)
        text = span_after(text, first_byte(text, &name[length++]));
    name[length] = '\0';
    return text.length == 0;
}

static uint64_t hash_of(const char *name) {
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * UINT64_C(0x100000001B3);
    return hash;
}

static bool add(tag_table *tags, const char *name, uint64_t key) {
    char *copy = ARRAY_RESERVE(&tags->names, 1) ? strdup(name) : NULL;
    if (!copy)
        return false;
    tags->names.items[tags->names.count++] = copy;
    return index_map_add(&tags->numbers, key, (uint32_t)tags->names.count);
}

sluice_status tag_table_number(tag_table *tags, const csv *table, span cell, uint32_t *number,
                               failure *why) {
    *number = 0;
    if (cell.length == 0)
        return SLUICE_OK;
    char name[SLUICE_MAX_TAG_LENGTH + 1];
    if (!unescape(cell, name))
        return CSV_FAIL(table, why, "Tag %s is longer than the limit of %d bytes",
                        span_quote(cell).text, SLUICE_MAX_TAG_LENGTH);
    uint64_t key = hash_of(name);
    for (const index_entry *known; (known = map_find(&tags->numbers, key)); key++) {
        *number = known->index;
        if (strcmp(tags->names.items[known->index - 1], name) == 0)
            return SLUICE_OK;
    }
    *number = (uint32_t)tags->names.count + 1;
    return add(tags, name, key) ? SLUICE_OK : FAIL_HOST_MEMORY(why);
}
