/* The table of settings, for the parser and the command line. */
#ifndef SLUICE_BASE_SETTINGS_TABLE_H
#define SLUICE_BASE_SETTINGS_TABLE_H

#include "base/failure.h"
#include "base/settings_values.h"
#include "base/text.h"

/* A setting's value for showing. `text` reads back as the same value, and holds no double quote. */
typedef struct setting_value {
    enum { VALUE_TEXT, VALUE_NONE, VALUE_BYTES, VALUE_BOOL } kind;
    uint64_t number; /* of VALUE_BYTES and VALUE_BOOL */
    char text[PATH_MAX];
} setting_value;

typedef struct setting {
    const char *key;
    const char *values; /* in words */
    const char *default_text;
    const char *meaning;
    bool fixed;    /* cannot change once a device is in use */
    size_t offset; /* of its field in `settings` */
    /* `text` is trimmed and not empty. On failure the field is unchanged. */
    sluice_status (*parse)(span text, void *field, failure *why);
    void (*show)(const void *field, setting_value *value);
} setting;

enum { SETTINGS_MAX_KEYS = 32 }; /* the bits of settings.given */

/* Ends with a row of zeros. */
extern const setting settings_table[];

static inline uint32_t setting_bit(const setting *row) {
    return 1U << (unsigned)(row - settings_table);
}

/* NULL if there is no such key. */
const setting *setting_find(span key);

/* Sets one key, from a value that may have spaces and quotes around it. The message of a failure
 * does not name the key. */
sluice_status setting_assign(const setting *row, settings *values, span text, failure *why);

void setting_show(const setting *row, const settings *values, setting_value *value);

/* Writes the keys whose bits are in `keys`, as text that settings_apply reads back. */
sluice_status settings_write(const settings *values, uint32_t keys,
                             char text[SETTINGS_MAX_TEXT + 1], failure *why);

/* Whether $SLUICE is "off". */
bool settings_are_off(void);

/* Whether it is true or false. */
bool setting_is_switch(const setting *row);

#endif
