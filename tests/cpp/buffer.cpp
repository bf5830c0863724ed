// sluice::buffer on the simulated driver, under a limit of 64 MiB.
#include "simulated.hpp"

#include <vector>

namespace {

// More than half the limit, so that each block takes the bytes of the one before.
constexpr std::size_t MOST = 48 * MIB;

static_assert(!std::is_copy_constructible<sluice::buffer>::value, "it has one owner");
static_assert(std::is_nothrow_move_assignable<sluice::buffer>::value, "vectors move it");

// The simulator finds a race here unless the last block was freed behind all work on it.
void reuse_elsewhere() {
    const sluice::buffer next(MOST, 0, make_stream());
    fill(next.data(), MOST, next.stream());
}

sluice::buffer in_use_on(CUstream stream) {
    sluice::buffer block(MOST, 0, stream);
    EXPECT(cuCtxSynchronize() == CUDA_SUCCESS);
    fill(block.data(), MOST, stream);
    return block;
}

void owns_one_block() {
    std::vector<sluice::buffer> blocks;
    for (std::size_t size = 1; size <= 10; size++)
        blocks.emplace_back(size, 0, nullptr);
    EXPECT(stats().in_use == 55);
    blocks[0] = std::move(blocks[9]);
    EXPECT(stats().in_use == 54 && blocks[0].size() == 10);
    EXPECT(!blocks[9].data() && blocks[9].size() == 0);
    blocks[0] = std::move(blocks.front());
    blocks[1].reset();
    EXPECT(stats().in_use == 52);
    void *released = blocks[2].release();
    blocks.clear();
    EXPECT(stats().in_use == 3);
    sluice::check(sluice_free(released, nullptr));
}

void may_be_empty() {
    sluice::buffer empty(0, 0, nullptr);
    EXPECT(!empty.data());
    empty.record_stream(make_stream());
    empty.reset();
}

void is_freed_behind_its_stream() {
    in_use_on(make_stream());
    reuse_elsewhere();
}

void is_freed_behind_other_streams(bool by_recording) {
    {
        sluice::buffer block = in_use_on(make_stream());
        CUstream other = make_stream();
        EXPECT(cuCtxSynchronize() == CUDA_SUCCESS);
        fill(block.data(), MOST, other);
        by_recording ? block.record_stream(other) : block.set_stream(other);
    }
    reuse_elsewhere();
}

void takes_null_for_this_files_default_stream() {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    EXPECT(sluice::buffer(1, 0, nullptr).stream() == CU_STREAM_PER_THREAD);
#else
    EXPECT(sluice::buffer(1, 0, nullptr).stream() == nullptr);
#endif
}

void explains_failures() {
    EXPECT(throws<std::bad_alloc>("limit", [] { sluice::buffer(65 * MIB, 0, nullptr); }));
    sluice_status status = SLUICE_OK;
    try {
        sluice::buffer(1, 7, nullptr);
    } catch (const sluice::error &thrown) {
        status = thrown.status();
    }
    EXPECT(status == SLUICE_INVALID_DEVICE);
    sluice::buffer lost(1, 0, nullptr);
    sluice::check(sluice_free(lost.data(), nullptr));
    EXPECT(throws<sluice::error>("block", [&] { lost.reset(); }));
}

} // namespace

int main() {
    EXPECT(enter(0));
    owns_one_block();
    may_be_empty();
    is_freed_behind_its_stream();
    is_freed_behind_other_streams(true);
    is_freed_behind_other_streams(false);
    takes_null_for_this_files_default_stream();
    explains_failures();
    EXPECT(stats().in_use == 0);
}
