/* Runs a target on the files named, with no fuzzer. Those named good-* must be accepted and the
 * rest refused, so that a change of format cannot leave a corpus that reaches nothing. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool accepts_file(const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat facts;
    REQUIRE(file != NULL && fstat(fileno(file), &facts) == 0);
    size_t size = (size_t)facts.st_size;
    char *bytes = malloc(size > 0 ? size : 1); /* no spare byte, so that an overrun is seen */
    REQUIRE(bytes != NULL && fread(bytes, 1, size, file) == size);
    fclose(file);
    bool accepted = fuzz_input((span){bytes, size});
    free(bytes);
    return accepted;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "%s\n", argv[i]);
        bool is_good = strncmp(basename(argv[i]), "good-", strlen("good-")) == 0;
        REQUIRE(accepts_file(argv[i]) == is_good);
    }
    return 0;
}
