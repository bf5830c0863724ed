/* Holds the table in docs/memory.md to the one in the code, row for row. */
#include "base/settings_table.h"
#include "expect.h"

int main(int argc, char **argv) {
    FILE *page = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (page == NULL) {
        perror("cannot open the page");
        return 1;
    }
    char line[1024] = "";
    while (strcmp(line, "| Key | Values | Default | Once in use | Meaning |\n") != 0)
        if (fgets(line, sizeof line, page) == NULL)
            break;
    EXPECT(argv[1], fgets(line, sizeof line, page) != NULL && strncmp(line, "| ---", 5) == 0);
    for (const setting *row = settings_table; row->key != NULL; row++) {
        char wanted[1024];
        (void)snprintf(wanted, sizeof wanted, "| `%s` | %s | `%s` | %s | %s |\n", row->key,
                       row->values, row->default_text, row->fixed ? "fixed" : "may change",
                       row->meaning);
        expect_text(row->key, fgets(line, sizeof line, page) ? line : "", wanted);
    }
    EXPECT(argv[1], fgets(line, sizeof line, page) == NULL || line[0] != '|');
    (void)fclose(page);
    return misses > 0;
}
