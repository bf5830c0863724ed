#include "method_table.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

bool method_table_copy(const void *object, method_table *copy) {
    const char *methods = *(const char *const *)object;
    const char *header = methods - sizeof copy->header;
    Dl_info place;
    const Elf64_Sym *symbol = NULL;
    if (!dladdr1(methods, &place, (void **)&symbol, RTLD_DL_SYMENT) || place.dli_saddr != header ||
        symbol->st_size > sizeof copy->header + sizeof copy->methods)
        return false;
    copy->symbol = place.dli_sname;
    copy->count = (symbol->st_size - sizeof copy->header) / sizeof *copy->methods;
    memcpy(copy->header, header, sizeof copy->header);
    memcpy(copy->methods, methods, copy->count * sizeof *copy->methods);
    return true;
}

void **method_table_find(method_table *self, const char *text) {
    for (size_t i = 0; i < self->count; i++) {
        Dl_info place;
        if (dladdr(self->methods[i], &place) && place.dli_sname && strstr(place.dli_sname, text))
            return &self->methods[i];
    }
    return NULL;
}

void method_table_give(method_table *self, void *object) {
    __atomic_store_n((void ***)object, &self->methods[0], __ATOMIC_RELEASE);
}
