#include "libraries.h"

static int add_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    library_list *list = data;
    if (!ARRAY_RESERVE(list, 1))
        return 1;
    list->items[list->count++] = (struct dl_phdr_info){.dlpi_addr = library->dlpi_addr,
                                                       .dlpi_name = library->dlpi_name,
                                                       .dlpi_phdr = library->dlpi_phdr,
                                                       .dlpi_phnum = library->dlpi_phnum};
    return 0;
}

bool libraries_list(library_list *list) {
    *list = (library_list){0};
    return dl_iterate_phdr(add_library, list) == 0;
}
