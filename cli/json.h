/* Writes one indented JSON object. Start with `json_writer json = {.out = stdout};`. */
#ifndef SLUICE_CLI_JSON_H
#define SLUICE_CLI_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Write errors stay in `out`; main checks standard output before it exits. */
typedef struct json_writer {
    FILE *out;
    int depth;
    bool has_members; /* the innermost open object or array has */
} json_writer;

/* `key` is NULL for an array's item, and for the outermost object, whose end also ends the line. */
void json_begin_object(json_writer *json, const char *key);
void json_end_object(json_writer *json);
void json_begin_array(json_writer *json, const char *key);
void json_end_array(json_writer *json);

/* Any bytes are safe: controls are escaped, and what is not UTF-8 becomes U+FFFD. */
void json_string(json_writer *json, const char *key, const char *value);
void json_integer(json_writer *json, const char *key, uint64_t value);
/* Up to 15 significant digits; null if it is not finite. */
void json_number(json_writer *json, const char *key, double value);
void json_bool(json_writer *json, const char *key, bool value);
void json_null(json_writer *json, const char *key);

void json_integer_or_null(json_writer *json, const char *key, bool known, uint64_t value);
/* Null for NULL, and for an empty text. */
void json_string_or_null(json_writer *json, const char *key, const char *text);

#endif
