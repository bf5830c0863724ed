#include "shorthands.h"

#include <stdio.h>
#include <string.h>

#include <stdatomic.h>
#include <time.h>

enum { MOST_STRIPES = 2048 };

void pass_time(uint64_t nanoseconds) {
    struct timespec span = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    if (running()->simulated && sim()->sluice_sim_owns_clock())
        sim()->sluice_sim_advance(nanoseconds);
    else
        CHECK_EQ(nanosleep(&span, NULL), 0);
}

uint64_t card_free_bytes(void) {
    size_t free_bytes = 0;
    size_t total = 0;
    CUDA(cuMemGetInfo_v2, (&free_bytes, &total));
    return free_bytes;
}

void neighbour_holds(uint64_t bytes) {
    CHECK(sim()->sluice_sim_neighbour(0, bytes), "the card has too little free for the neighbour");
}

sluice_stats tag_stats(int device, const char *tag) {
    sluice_stats stats = {.size = sizeof stats};
    CHECK_OK(sluice_get_tag_stats(device, tag, &stats));
    return stats;
}

void end_tag(const char *tag) {
    CHECK_OK(STEP(MAY_WAIT, sluice_end_tag(tag, NULL, NULL)));
}

block tagged_block(const char *tag, size_t size, stream s) {
    CHECK_OK(sluice_set_tag(tag));
    block b = block_alloc(size, s);
    CHECK_OK(sluice_set_tag(NULL));
    return b;
}

buffer tagged_buffer(const char *tag, size_t size, stream s) {
    buffer b = {.size = size, .home = s};
    CHECK_OK(sluice_set_tag(tag));
    CHECK_OK(sluice_alloc(&b.ptr, size, s.device, s.handle));
    CHECK_OK(sluice_set_tag(NULL));
    buffer_fill(&b);
    return b;
}

static uint64_t stripe_size(buffer b) {
    return max_u64(2 * MIB, round_up(b.size / MOST_STRIPES, MIB));
}

static uint64_t words_in_stripe(buffer b, uint64_t offset) {
    return min_u64(stripe_size(b), b.size - offset) / sizeof b.pattern;
}

static uint32_t pattern_at(buffer b, uint64_t offset) {
    return b.pattern + (uint32_t)(offset / MIB);
}

void buffer_fill(buffer *b) {
    static _Atomic uint32_t patterns_used;
    b->pattern = ++patterns_used * 0x9e3779b1U;
    CUcontext previous = card_enter(b->home.device);
    for (uint64_t offset = 0; offset < b->size; offset += stripe_size(*b))
        CUDA(cuMemsetD32Async, ((uintptr_t)b->ptr + offset, pattern_at(*b, offset),
                                words_in_stripe(*b, offset), b->home.handle));
    card_leave(previous);
}

void buffer_check(buffer b) {
    CUcontext previous = card_enter(b.home.device);
    for (uint64_t offset = 0; offset < b.size; offset += stripe_size(b))
        card_check_words(b.home.device, (char *)b.ptr + offset, words_in_stripe(b, offset),
                         pattern_at(b, offset), b.home.handle);
    card_leave(previous);
}

void buffer_free(buffer b) {
    CHECK_OK(sluice_free(b.ptr, b.home.handle));
}

void buffer_check_and_free(buffer b) {
    buffer_check(b);
    buffer_free(b);
}

void append_warning(sluice_log_level level, const char *message, void *log) {
    CHECK_EQ(level, SLUICE_LOG_WARN);
    size_t length = strlen(log);
    CHECK_LE(length + strlen(message) + 2, LOG_SIZE);
    snprintf((char *)log + length, LOG_SIZE - length, "%s\n", message);
}

void pause_tag(const char *tag, unsigned flags) {
    CHECK_OK(STEP(MAY_WAIT, sluice_pause(tag, flags)));
}

void resume_tag(const char *tag) {
    CHECK_OK(STEP(MAY_WAIT, sluice_resume(tag)));
}

uint64_t calls(const char *name) {
    return sim()->sluice_sim_calls(name);
}

uint64_t copies(void) {
    return calls("cuMemcpyDtoDAsync_v2") + calls("cuMemcpyDtoHAsync_v2") +
           calls("cuMemcpyHtoDAsync_v2");
}
