/* Shareable and stable blocks. */
#include "child.h"

#define ON_BOTH .card = 64 * MIB, .backends = VMM | PLAIN

enum { ROUNDS = 100, IPC_SIZE = 3 * MIB };

static const sluice_sharing kinds[] = {SLUICE_SHAREABLE, SLUICE_STABLE};

typedef struct ipc_block {
    CUipcMemHandle handle;
    uint64_t offset;
} ipc_block;

static void open_every_round(int socket) {
    card_start();
    stream s = {0};
    for (int round = 0; round < ROUNDS; round++) {
        ipc_block sent;
        receive_data(socket, &sent, sizeof sent);
        CUdeviceptr segment = 0;
        CUDA(cuIpcOpenMemHandle_v2, (&segment, sent.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
        char *ptr = (char *)(uintptr_t)(segment + sent.offset);
        expect_bytes(ptr + IPC_SIZE - KIB, KIB, (unsigned char)round, s);
        write_bytes(ptr, KIB, (unsigned char)(round + ROUNDS), s);
        CUDA(cuIpcCloseMemHandle, (segment));
        send_turn(socket);
    }
}

static ipc_block name_for_ipc(const char *ptr) {
    CUdeviceptr segment = 0;
    size_t size = 0;
    CUDA(cuMemGetAddressRange_v2, (&segment, &size, (uintptr_t)ptr));
    ipc_block named = {.offset = (uintptr_t)ptr - segment};
    CHECK_LE(named.offset + IPC_SIZE, size);
    CUDA(cuIpcGetMemHandle, (&named.handle, segment));
    return named;
}

TEST(a_child_opens_blocks_by_classic_ipc, ON_BOTH, .gpu = VMM | PLAIN, .streams = UNATTACHED,
     .bare = true) {
    child reader = child_start(open_every_round);
    test_begin();
    stream s = stream_create();
    bool is_plain = running()->backend == PLAIN;
    uint64_t first_held = 0;
    for (int round = 0; round < ROUNDS; round++) {
        char *ptr = is_plain ? alloc(IPC_SIZE, s) : alloc_shared(IPC_SIZE, SLUICE_SHAREABLE, s);
        first_held = round ? first_held : stats_now().held;
        CHECK_EQ(stats_now().in_use, IPC_SIZE);
        write_bytes(ptr, IPC_SIZE, (unsigned char)round, s);
        ipc_block named = name_for_ipc(ptr);
        CHECK(is_plain || named.offset == 0, "a shareable block does not start its segment");
        send_data(reader.socket, &named, sizeof named);
        await_turn(reader.socket);
        expect_bytes(ptr, KIB, (unsigned char)(round + ROUNDS), s);
        release(ptr, s);
        stream_finish(s);
    }
    CHECK_LE(IPC_SIZE, first_held);
    CHECK_EQ(stats_now().peak_held, first_held);
    child_finish(reader);
    test_end();
}

static void expect_one_handle(const char *ptr, uint64_t size) {
    CUdeviceptr start = 0;
    size_t length = 0;
    CUDA(cuMemGetAddressRange_v2, (&start, &length, (uintptr_t)ptr + size - 1));
    CHECK_EQ(start, (uintptr_t)ptr);
    CHECK_EQ(length, size);
}

TEST(a_shared_block_is_one_handle_whatever_happens_around_it, ON_BOTH) {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *hole = alloc(20 * MIB, s);
        char *pin = alloc(2 * MIB, s);
        char *ptr = alloc_shared(9 * MIB, kinds[i], s);
        CHECK_EQ(info_of(ptr).usable, 10 * MIB);
        write_bytes(ptr, 10 * MIB, 7, s);
        release(hole, s);
        char *large = alloc(50 * MIB, s);
        write_bytes(large, 50 * MIB, 8, s);
        release(large, s);
        release(pin, s);
        CHECK_OK(sluice_trim(0, 0, SLUICE_WAIT, NULL));
        CHECK_EQ(stats_now().held, 10 * MIB);
        expect_one_handle(ptr, 10 * MIB);
        expect_bytes(ptr, 10 * MIB, 7, s);
        release(ptr, s);
    }
}

TEST(shared_blocks_count_toward_the_limit, ON_BOTH, .limit = 32 * MIB) {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        void *ptr = alloc_shared(20 * MIB, kinds[i], s);
        void *other = &other;
        CHECK_FAILS(sluice_alloc(&other, 14 * MIB, 0, s.handle), SLUICE_OUT_OF_MEMORY, "limit");
        for (size_t j = 0; j < COUNT_OF(kinds); j++)
            CHECK_FAILS(sluice_alloc_shared(&other, 13 * MIB, kinds[j], 0, s.handle),
                        SLUICE_OUT_OF_MEMORY, "limit");
        release(alloc_shared(12 * MIB, kinds[i], s), s);
        release(ptr, s);
    }
    CHECK_EQ(sim()->sluice_sim_peak_held(0), 32 * MIB);
}

TEST(shared_and_ordinary_blocks_make_room_for_each_other, ON_BOTH) {
    stream s = stream_create();
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        block small = block_alloc(KIB, s);
        block large = block_alloc(60 * MIB, s);
        hold(s);
        block_free(small);
        block_free(large);
        char *ptr = alloc_shared(64 * MIB, kinds[i % 2], s);
        hold(s);
        queue_bytes(ptr, 64 * MIB, 1, s);
        release(ptr, s);
    }
}

TEST(a_freed_shared_block_comes_back_after_its_work, ON_BOTH, .settings = "idle=1s") {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *ptr = alloc_shared(8 * MIB, kinds[i], s);
        ticket held = hold(s);
        queue_bytes(ptr, 8 * MIB, 1, s);
        release(ptr, s);
        CHECK_EQ(trim(0), 0);
        CHECK_EQ(stats_now().pending, 8 * MIB);
        go(held);
        sim()->sluice_sim_advance(2000000000);
        CHECK_EQ(sim()->sluice_sim_held(0), 0);
    }
}

TEST(a_shared_block_prevents_a_pause, .card = 64 * MIB, .backends = VMM, .streams = UNATTACHED) {
    stream s = stream_create();
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char *ptr = alloc_shared(KIB, kinds[i], s);
        CHECK_FAILS(sluice_pause(NULL, 0), SLUICE_INVALID_STATE, "shareable or stable");
        release(ptr, s);
        CHECK_OK(sluice_pause(NULL, 0));
        CHECK_EQ(sim()->sluice_sim_held(0), 0);
        CHECK_OK(sluice_resume(NULL));
    }
}

TEST(an_unknown_kind_of_sharing_is_named, ON_BOTH, .streams = UNATTACHED) {
    void *ptr = &ptr;
    CHECK_FAILS(sluice_alloc_shared(&ptr, KIB, SLUICE_SHAREABLE | SLUICE_STABLE, 0, NULL),
                SLUICE_INVALID_ARGUMENT, "not 3");
    CHECK(!ptr, "a failed allocation left %p", ptr);
}
