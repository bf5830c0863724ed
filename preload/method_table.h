/* Replacing the virtual methods of one C++ object. It is given a copy of its class's table, which
 * works however the class's library was loaded. Methods are found by their symbols, since their
 * places change between releases. */
#ifndef SLUICE_PRELOAD_METHOD_TABLE_H
#define SLUICE_PRELOAD_METHOD_TABLE_H

#include <stdbool.h>
#include <stddef.h>

enum { MOST_METHODS = 62 };

typedef struct method_table {
    const char *symbol; /* of the class's own table; it contains the class's name */
    size_t count;
    void *header[2]; /* what dynamic_cast reads, just before the methods */
    void *methods[MOST_METHODS];
} method_table;

/* False if the object's table has no symbol, which is also so once it has been replaced. */
bool method_table_copy(const void *object, method_table *copy);

/* The first method whose symbol contains `text`, or NULL. */
void **method_table_find(method_table *self, const char *text);

/* The table must outlive the object. */
void method_table_give(method_table *self, void *object);

/* The table that the object was given. */
static inline method_table *method_table_of(const void *object) {
    return (method_table *)(void *)(*(char *const *)object - offsetof(method_table, methods));
}

#endif
