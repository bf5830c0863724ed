/* One tour of the library, on every driver and both back ends. */
#include "memory.h"

#include <string.h>

typedef enum abilities { NO_PAGES, PAGES, EXPORTABLE_PAGES } abilities;

static void cross_streams(stream s) {
    stream other = stream_create();
    block_free(block_alloc(KIB, s));
    block b = block_alloc(40 * MIB, s);
    hold(other);
    block_use(b, other);
    block_free(b);
    stream_destroy(other);
    block_free(block_alloc(40 * MIB, stream_create()));
    block_does_not_fit(65 * MIB, s, "card");
    go_all();
}

static void share(stream s, abilities has) {
    char *shareable = alloc_shared(3 * MIB, SLUICE_SHAREABLE, s);
    char *stable = alloc_shared(3 * MIB, SLUICE_STABLE, s);
    CUDA(cuIpcGetMemHandle, (&(CUipcMemHandle){0}, (uintptr_t)shareable));
    CHECK_EQ(sim()->sluice_sim_mapping_at((uintptr_t)stable, NULL), 4 * MIB);
    write_bytes(stable, 3 * MIB, 2, s);
    if (has == EXPORTABLE_PAGES) {
        exported pages = export_block(stable);
        char *view = import_block(&pages, 0);
        close_descriptors(&pages);
        expect_bytes(view, 3 * MIB, 2, s);
        CHECK_OK(sluice_close_import(view));
    } else {
        CHECK_FAILS(sluice_export_block(stable, &(sluice_export){0}, NULL, 0), SLUICE_UNSUPPORTED,
                    "classic IPC");
    }
    release(shareable, s);
    release(stable, s);
}

static void pause_a_tag(stream s, abilities has) {
    CHECK_OK(sluice_set_tag("model"));
    block b = block_alloc(6 * MIB, s);
    CHECK_OK(sluice_set_tag(NULL));
    if (has == NO_PAGES) {
        CHECK_FAILS(sluice_pause("model", 0), SLUICE_UNSUPPORTED, "plain");
    } else {
        CHECK_OK(sluice_pause("model", 0));
        CHECK_EQ(sim()->sluice_sim_mapping_at(address_of(b), NULL), 0);
        CHECK_OK(sluice_resume("model"));
    }
    block_free(b);
    CHECK_OK(sluice_end_tag("model", NULL, NULL));
}

static void tour(abilities driver_has) {
    abilities has = running()->backend == PLAIN ? NO_PAGES : driver_has;
    const char *backend = NULL;
    CHECK_OK(sluice_get_backend(0, &backend, NULL));
    CHECK(strcmp(backend, has == NO_PAGES ? "plain" : "vmm") == 0, "it is %s", backend);
    stream s = stream_create();
    cross_streams(s);
    share(s, has);
    pause_a_tag(s, has);
}

#define TOUR(title, machine, has)                                                                  \
    TEST(title, .card = 64 * MIB, .simulator = (machine), .backends = AUTO | PLAIN) {              \
        tour(has);                                                                                 \
    }

TOUR(a_tour_on_driver_10_1, "version=10.1", NO_PAGES)
TOUR(a_tour_on_driver_10_2, "version=10.2", EXPORTABLE_PAGES)
TOUR(a_tour_on_driver_11_0, "version=11.0", EXPORTABLE_PAGES)
TOUR(a_tour_on_driver_11_2, "version=11.2", EXPORTABLE_PAGES)
TOUR(a_tour_on_driver_12, "version=12.0", EXPORTABLE_PAGES)
TOUR(a_tour_on_driver_13, "version=13.0", EXPORTABLE_PAGES)
TOUR(a_tour_on_a_vgpu, "vmm=refused", NO_PAGES)
TOUR(a_tour_on_a_card_that_cannot_export, "export=no", PAGES)

#define ONCE .card = 64 * MIB, .backends = AUTO, .streams = UNATTACHED

static sluice_status import_a_page(void) {
    return sluice_import_block(&(void *){NULL}, &(sluice_export){0, 1, 2 * MIB, 1}, (int[]){0}, 0);
}

TEST(a_driver_before_vmm_cannot_import, ONCE, .simulator = "version=10.1") {
    CHECK_FAILS(import_a_page(), SLUICE_UNSUPPORTED, "cannot import");
}

TEST(a_card_that_cannot_export_cannot_import, ONCE, .simulator = "export=no") {
    CHECK_FAILS(import_a_page(), SLUICE_UNSUPPORTED, "cannot import");
}

TEST(with_no_driver_sharing_says_so, ONCE, .bare = true) {
    CHECK_OK(sluice_configure("driver=libno-such-driver.so.1"));
    CHECK_FAILS(import_a_page(), SLUICE_NO_DRIVER, "libno-such-driver");
    CHECK_FAILS(sluice_alloc_shared(&(void *){NULL}, KIB, SLUICE_STABLE, 0, NULL), SLUICE_NO_DRIVER,
                "libno-such-driver");
}
