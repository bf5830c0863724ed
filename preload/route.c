/* Rewrites the slots through which a library calls other libraries. */
#include "route.h"

#include "frameworks.h"
#include "libraries.h"
#include "lookup.h"
#include "real.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT };
#endif

typedef struct image {
    uintptr_t base;
    const Elf64_Dyn *dynamic;
    uintptr_t page_size;
    uintptr_t sealed_start, sealed_end; /* the pages that the loader has made read-only */
    uintptr_t data_start, data_end;     /* its last writable segment, which has its variables */
} image;

static image image_of(const struct dl_phdr_info *library) {
    image self = {.base = library->dlpi_addr, .page_size = (uintptr_t)sysconf(_SC_PAGESIZE)};
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        uintptr_t start = self.base + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            self.dynamic = (const Elf64_Dyn *)start;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W)) {
            self.data_start = round_up(start, sizeof(void *));
            self.data_end = start + segment->p_memsz;
        }
        if (segment->p_type == PT_GNU_RELRO) {
            self.sealed_start = start & ~(self.page_size - 1);
            self.sealed_end = (start + segment->p_memsz) & ~(self.page_size - 1);
        }
    }
    return self;
}

static uintptr_t dynamic_value(const image *self, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = self->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the base already, unless the section is read-only. */
static const void *dynamic_table(const image *self, Elf64_Sxword tag) {
    uintptr_t address = dynamic_value(self, tag);
    return (const void *)(address < self->base ? self->base + address : address);
}

static bool write_slot(const image *self, uintptr_t address, void *function) {
    void **slot = (void **)address;
    if (*slot == function)
        return true;
    bool is_sealed = address >= self->sealed_start && address < self->sealed_end;
    void *page = (void *)(address & ~(self->page_size - 1));
    if (is_sealed && mprotect(page, self->page_size, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    return !is_sealed || mprotect(page, self->page_size, PROT_READ) == 0;
}

static bool rewrite(const image *self, Elf64_Sxword table_tag, Elf64_Sxword size_tag) {
    const Elf64_Sym *symbols = dynamic_table(self, DT_SYMTAB);
    const char *names = dynamic_table(self, DT_STRTAB);
    const Elf64_Rela *slots = dynamic_table(self, table_tag);
    size_t count = dynamic_value(self, size_tag) / sizeof *slots;
    for (size_t i = 0; i < count; i++) {
        uint64_t type = ELF64_R_TYPE(slots[i].r_info);
        if (type != CALL_SLOT && type != ADDRESS_SLOT)
            continue;
        void *function = lookup_stand_in(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name);
        if (function && !write_slot(self, self->base + slots[i].r_offset, function))
            return false;
    }
    return true;
}

/* A sanitizer keeps gaps between a library's variables. */
__attribute__((no_sanitize("address", "thread"))) static void *word_at(uintptr_t address) {
    return *(void **)address;
}

/* A runtime fetches all the driver's calls as it starts, and keeps them among its variables. */
static bool rewrite_fetched(const image *self) {
    if (!real_driver_if_loaded()->cuInit)
        return true;
    for (uintptr_t at = self->data_start; at + sizeof at <= self->data_end; at += sizeof at) {
        void *function = lookup_stand_in_at(word_at(at));
        if (function && !write_slot(self, at, function))
            return false;
    }
    return true;
}

static bool holds(const image *self, const void *function) {
    for (uintptr_t at = self->data_start; at + sizeof at <= self->data_end; at += sizeof at)
        if (word_at(at) == function)
            return true;
    return false;
}

static bool belongs_to(framework_id id, const char *path) {
    bool calls_the_driver_itself = id == FRAMEWORK_JAX || id == FRAMEWORK_TENSORFLOW;
    return framework_of_library(path) == id ||
           (!calls_the_driver_itself && library_is_cuda_runtime(path));
}

int sluice_preload_route(const char *framework_name) {
    framework_id id = framework_find(framework_name);
    if (id == FRAMEWORK_NONE) {
        errno = EINVAL;
        return -1;
    }
    library_list loaded;
    int routed = libraries_list(&loaded) ? 0 : -1;
    for (size_t i = 0; i < loaded.count && routed >= 0; i++) {
        if (!belongs_to(id, loaded.items[i].dlpi_name))
            continue;
        image library = image_of(&loaded.items[i]);
        bool is_done =
            rewrite(&library, DT_JMPREL, DT_PLTRELSZ) && rewrite(&library, DT_RELA, DT_RELASZ) &&
            (!library_is_cuda_runtime(loaded.items[i].dlpi_name) || rewrite_fetched(&library));
        routed = is_done ? routed + 1 : -1;
    }
    int error = errno;
    free(loaded.items);
    errno = error;
    return routed;
}

int sluice_preload_reaches_runtime(void) {
    library_list loaded;
    bool is_reached = false;
    bool is_listed = libraries_list(&loaded);
    for (size_t i = 0; is_listed && i < loaded.count && !is_reached; i++) {
        image library = image_of(&loaded.items[i]);
        is_reached = library_is_cuda_runtime(loaded.items[i].dlpi_name) &&
                     holds(&library, lookup_stand_in("cuMemAllocAsync"));
    }
    free(loaded.items);
    return is_reached;
}
