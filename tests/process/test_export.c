/* Exporting a live block's pages, and importing them. */
#include "child.h"
#include "stall.h"

#include <fcntl.h>
#include <unistd.h>

#define ON_VMM .card = 64 * MIB, .backends = VMM
#define ONCE ON_VMM, .streams = UNATTACHED

enum { SMALL, LARGE, STABLE, IN_GRAPH_POOL, KINDS };
static const size_t sizes[KINDS] = {1000, 5 * MIB + 1, 5 * MIB, 3 * MIB};

static char *alloc_kind(int kind, stream s) {
    if (kind == STABLE)
        return alloc_shared(sizes[kind], SLUICE_STABLE, s);
    if (kind != IN_GRAPH_POOL)
        return alloc(sizes[kind], s);
    sluice_graph_pool graph_pool = 0;
    void *ptr = NULL;
    CHECK_OK(sluice_graph_pool_create(&graph_pool, s.device));
    CHECK_OK(sluice_graph_pool_alloc(&ptr, sizes[kind], graph_pool, s.handle));
    CHECK_OK(sluice_graph_pool_release(graph_pool));
    return ptr;
}

static void import_every_kind(int socket) {
    test_begin();
    stream s = stream_create();
    for (int kind = 0; kind < KINDS; kind++) {
        exported pages = receive_pages(socket);
        CHECK_EQ(pages.layout.size, sizes[kind]);
        char *ptr = import_block(&pages, 0);
        close_descriptors(&pages);
        CHECK_EQ(stats_now().held, 0);
        expect_bytes(ptr, sizes[kind], 1, s);
        write_bytes(ptr, sizes[kind], 2, s);
        CHECK_OK(sluice_close_import(ptr));
        send_turn(socket);
    }
    test_end();
}

TEST(another_process_reads_and_writes_every_kind_of_block, ONCE, .gpu = VMM, .bare = true) {
    child importer = child_start(import_every_kind);
    test_begin();
    stream s = stream_create();
    block_alloc(KIB, s); /* so that the blocks do not start their pages */
    block_alloc(MIB + KIB, s);
    for (int kind = 0; kind < KINDS; kind++) {
        char *ptr = alloc_kind(kind, s);
        write_bytes(ptr, sizes[kind], 1, s);
        exported pages = export_block(ptr);
        CHECK_EQ(pages.layout.offset != 0, kind == SMALL || kind == LARGE);
        for (size_t i = 0; i < pages.layout.page_count; i++)
            CHECK_EQ(fcntl(pages.fds[i], F_GETFD), FD_CLOEXEC);
        send_pages(importer.socket, &pages);
        close_descriptors(&pages);
        await_turn(importer.socket);
        expect_bytes(ptr, sizes[kind], 2, s);
        release(ptr, s);
    }
    child_finish(importer);
    test_end();
}

TEST(exported_pages_stay_while_others_move, ON_VMM) {
    stream s = stream_create();
    char *hole = alloc(29 * MIB, s);
    char *ptr = alloc(4 * MIB, s);
    exported pages = export_block(ptr);
    char *view = import_block(&pages, 0);
    close_descriptors(&pages);
    release(hole, s);
    char *large = alloc(56 * MIB, s);
    CHECK_LE(1, stats_now().pages_moved);
    write_bytes(large, 56 * MIB, 9, s);
    write_bytes(ptr, 4 * MIB, 3, s);
    expect_bytes(view, 4 * MIB, 3, s);
    CHECK_OK(sluice_close_import(view));
    release(large, s);
    release(ptr, s);
}

TEST(an_export_prevents_a_pause_until_the_block_is_freed, ON_VMM) {
    stream s = stream_create();
    release(alloc(KIB, s), s); /* on an attached stream, the next comes from its cache */
    char *ptr = alloc(KIB, s);
    sluice_export layout;
    CHECK_OK(sluice_export_block(ptr, &layout, NULL, 0));
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_FAILS(sluice_export_block(ptr, &layout, (int[1]){0}, 1), SLUICE_INVALID_STATE, "paused");
    CHECK_OK(sluice_resume(NULL));

    exported pages = export_block(ptr);
    close_descriptors(&pages);
    CHECK_FAILS(sluice_pause(NULL, 0), SLUICE_INVALID_STATE, "exported");
    release(ptr, s);
    CHECK(alloc(KIB, s) == ptr, "the next block lies elsewhere");
    CHECK_OK(sluice_pause(NULL, 0));
    CHECK_OK(sluice_resume(NULL));
    release(ptr, s);
}

TEST(memory_without_pages_is_for_classic_ipc, .card = 64 * MIB, .backends = VMM | PLAIN,
     .streams = UNATTACHED) {
    stream s = stream_create();
    char *ptr = running()->backend == VMM ? alloc_shared(KIB, SLUICE_SHAREABLE, s) : alloc(KIB, s);
    sluice_export layout;
    CHECK_FAILS(sluice_export_block(ptr, &layout, NULL, 0), SLUICE_UNSUPPORTED, "classic IPC");
    release(ptr, s);
}

TEST(bad_arguments_to_an_export_are_named, ONCE) {
    stream s = stream_create();
    char *ptr = alloc(5 * MIB, s);
    exported pages;
    CHECK_FAILS(sluice_export_block(ptr, NULL, NULL, 0), SLUICE_INVALID_ARGUMENT, "layout");
    CHECK_FAILS(sluice_export_block(NULL, &pages.layout, NULL, 0), SLUICE_INVALID_POINTER, "");
    CHECK_FAILS(sluice_export_block(ptr + KIB, &pages.layout, NULL, 0), SLUICE_INVALID_POINTER, "");
    CHECK_FAILS(sluice_export_block(ptr, &pages.layout, pages.fds, 2), SLUICE_INVALID_ARGUMENT,
                "3 pages");
    CHECK_EQ(sim()->sluice_sim_calls("cuMemExportToShareableHandle"), 0);
    release(ptr, s);
    CHECK_FAILS(sluice_export_block(ptr, &pages.layout, NULL, 0), SLUICE_INVALID_POINTER, "free");
}

TEST(a_failed_export_leaves_no_descriptor_and_no_mark, ONCE) {
    stream s = stream_create();
    char *ptr = alloc(6 * MIB, s);
    exported pages;
    for (uint64_t nth = 1; nth <= 3; nth++) {
        CHECK_OK(sluice_pause(NULL, 0));
        size_t before = open_descriptors(); /* with no page, the simulator has no file */
        CHECK_OK(sluice_resume(NULL));
        sim()->sluice_sim_fail("cuMemExportToShareableHandle", nth, CUDA_ERROR_OPERATING_SYSTEM);
        CHECK_FAILS(sluice_export_block(ptr, &pages.layout, pages.fds, MAX_PAGES),
                    SLUICE_DRIVER_ERROR, "file descriptor");
        CHECK_OK(sluice_pause(NULL, 0));
        CHECK_EQ(open_descriptors(), before);
        CHECK_OK(sluice_resume(NULL));
    }
    release(ptr, s);
}

static void export_and_close(void *ptr) {
    exported pages;
    CHECK_OK(sluice_export_block(ptr, &pages.layout, pages.fds, MAX_PAGES));
    close_descriptors(&pages);
}

TEST(the_pool_serves_others_during_an_export, ONCE, .timeout = 20) {
    stall_prepare();
    stream s = stream_create();
    char *ptr = alloc(4 * MIB, s);
    stall_begin(export_and_close, ptr);
    release(alloc(32 * MIB, s), s);
    stall_end();
    release(ptr, s);
}

TEST(a_bad_layout_is_refused_before_the_driver_sees_it, ONCE) {
    static const struct {
        sluice_export layout;
        const char *words;
    } cases[] = {{{0, 0, 2 * MIB, 0}, ": size"},
                 {{KIB, UINT64_MAX, 2 * MIB, 1}, ": size"},
                 {{0, 1, 0, 1}, ": page_size"},
                 {{0, 1, 3 * MIB, 1}, ": page_size"},
                 {{0, 1, (uint64_t)1 << 63, 2}, ": page_size"},
                 {{2 * MIB, 1, 2 * MIB, 2}, ": offset"},
                 {{UINT64_MAX - 511, KIB, 2 * MIB, 1}, ": offset"},
                 {{1, 1, 2 * MIB, 1}, ": offset"},
                 {{KIB, 2 * MIB, 2 * MIB, 1}, ": page_count"},
                 {{0, 1, 2 * MIB, 2}, ": page_count"},
                 {{0, 1, 2 * MIB, ((uint64_t)1 << 43) + 1}, ": page_count"},
                 {{0, 1, 2 * MIB, 1}, "fds[0] is -1"}};
    const int fds[] = {-1};
    void *ptr = &ptr;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK_FAILS(STEP(NEVER_CALLS_DRIVER, sluice_import_block(&ptr, &cases[i].layout, fds, 0)),
                    SLUICE_INVALID_ARGUMENT, cases[i].words);
        CHECK(!ptr, "a failed import left %p", ptr);
    }
    CHECK_FAILS(sluice_import_block(NULL, &cases->layout, fds, 0), SLUICE_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(sluice_import_block(&ptr, NULL, fds, 0), SLUICE_INVALID_ARGUMENT, "layout");
    CHECK_FAILS(sluice_import_block(&ptr, &cases->layout, NULL, 0), SLUICE_INVALID_ARGUMENT,
                "descriptors");
}

static uint64_t reservations(void) {
    return sim()->sluice_sim_calls("cuMemAddressReserve") -
           sim()->sluice_sim_calls("cuMemAddressFree");
}

/* In these two, a mapping or handle that was left would keep the pages from coming back. */
TEST(descriptors_that_do_not_fit_the_layout_are_refused, ONCE) {
    stream s = stream_create();
    char *ptr = alloc(4 * MIB, s);
    exported pages = export_block(ptr);
    uint64_t before = reservations();
    void *view = NULL;
    int fds[] = {pages.fds[0], open("/dev/null", O_RDONLY)};
    CHECK_FAILS(sluice_import_block(&view, &pages.layout, fds, 0), SLUICE_INVALID_ARGUMENT,
                "fds[1] is not an exported page");
    close(fds[1]);
    CHECK_FAILS(sluice_import_block(&view, &(sluice_export){0, 4 * MIB, 4 * MIB, 1}, fds, 0),
                SLUICE_INVALID_ARGUMENT, "page_size");
    CHECK_FAILS(sluice_import_block(&view, &pages.layout, pages.fds, 1), SLUICE_INVALID_DEVICE, "");
    CHECK_EQ(reservations(), before);
    close_descriptors(&pages);
    release(ptr, s);
}

TEST(an_import_and_its_close_survive_the_failure_of_any_driver_call, ONCE) {
    stream s = stream_create();
    char *ptr = alloc(6 * MIB, s);
    write_bytes(ptr, 6 * MIB, 5, s);
    exported pages = export_block(ptr);
    uint64_t nth = 0;
    do {
        inject_failure(++nth, CUDA_ERROR_UNKNOWN);
        void *view = NULL;
        sluice_status status =
            STEP(NEVER_WAITS, sluice_import_block(&view, &pages.layout, pages.fds, 0));
        if (is_injected_failure(status))
            continue;
        CHECK_OK(status);
        expect_bytes((char *)view + 6 * MIB - KIB, KIB, 5, s);
        status = STEP(NEVER_WAITS, sluice_close_import(view));
        CHECK_OK(is_injected_failure(status) ? sluice_close_import(view) : status);
        CHECK_EQ(sim()->sluice_sim_mapping_at((uintptr_t)view, NULL), 0);
    } while (withdraw_failure());
    CHECK_LE(15, nth);
    close_descriptors(&pages);
    release(ptr, s);
}

TEST(imports_and_blocks_are_not_mistaken_for_each_other, ONCE) {
    stream s = stream_create();
    char *ptr = alloc(KIB, s);
    exported pages = export_block(ptr);
    char *view = import_block(&pages, 0);
    close_descriptors(&pages);
    CHECK_FAILS(sluice_free(view, NULL), SLUICE_INVALID_POINTER, "");
    CHECK_FAILS(sluice_close_import(ptr), SLUICE_INVALID_POINTER, "not an open import");
    CHECK_OK(sluice_close_import(view));
    CHECK_FAILS(sluice_close_import(view), SLUICE_INVALID_POINTER, "already closed");
    CHECK_OK(sluice_close_import(NULL));
    release(ptr, s);
}

TEST(a_block_is_imported_for_a_peer_but_not_for_a_stranger, ONCE,
     .simulator = "devices=4,peers=pairs") {
    stream s = stream_create();
    char *ptr = alloc(3 * MIB, s);
    write_bytes(ptr, 3 * MIB, 4, s);
    exported pages = export_block(ptr);
    char *view = import_block(&pages, 1);
    expect_bytes(view, 3 * MIB, 4, stream_create_on(1, false));
    CHECK_OK(sluice_close_import(view));
    CHECK_FAILS(sluice_import_block(&(void *){NULL}, &pages.layout, pages.fds, 2),
                SLUICE_DRIVER_ERROR, "cuMemSetAccess");
    close_descriptors(&pages);
    release(ptr, s);
}
