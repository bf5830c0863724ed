#include "memory.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *alloc(size_t size, stream s) {
    void *ptr = NULL;
    CHECK_OK(STEP(MAY_WAIT, sluice_alloc(&ptr, size, s.device, s.handle)));
    return ptr;
}

char *alloc_shared(size_t size, sluice_sharing kind, stream s) {
    void *ptr = NULL;
    CHECK_OK(STEP(MAY_WAIT, sluice_alloc_shared(&ptr, size, kind, s.device, s.handle)));
    return ptr;
}

void release(void *ptr, stream s) {
    CHECK_OK(STEP(MAY_WAIT, sluice_free(ptr, s.handle)));
}

sluice_block_info info_of(const void *ptr) {
    sluice_block_info info = {.size = sizeof info};
    CHECK_OK(sluice_get_block_info(ptr, &info));
    return info;
}

void queue_bytes(void *ptr, size_t size, unsigned char value, stream s) {
    CUcontext previous = card_enter(s.device);
    CUDA(cuMemsetD8Async, ((uintptr_t)ptr, value, size, s.handle));
    card_leave(previous);
}

void write_bytes(void *ptr, size_t size, unsigned char value, stream s) {
    queue_bytes(ptr, size, value, s);
    stream_finish(s);
}

void expect_bytes(const void *ptr, size_t size, unsigned char value, stream s) {
    unsigned char *seen = malloc(size);
    CHECK(seen, "out of host memory");
    CUcontext previous = card_enter(s.device);
    CUDA(cuMemcpyDtoHAsync_v2, (seen, (uintptr_t)ptr, size, s.handle));
    CUDA(cuStreamSynchronize, (s.handle));
    card_leave(previous);
    CHECK(seen[0] == value && memcmp(seen, seen + 1, size - 1) == 0,
          "the %zu bytes at %p, which begin with 0x%x, are not all 0x%x", size, ptr, seen[0],
          value);
    free(seen);
}

exported export_block(const void *ptr) {
    exported pages;
    CHECK_OK(STEP(NEVER_WAITS, sluice_export_block(ptr, &pages.layout, pages.fds, MAX_PAGES)));
    return pages;
}

char *import_block(const exported *pages, int device) {
    void *ptr = NULL;
    CHECK_OK(STEP(NEVER_WAITS, sluice_import_block(&ptr, &pages->layout, pages->fds, device)));
    return ptr;
}

void close_descriptors(const exported *pages) {
    for (size_t i = 0; i < pages->layout.page_count; i++)
        CHECK_EQ(close(pages->fds[i]), 0);
}

size_t open_descriptors(void) {
    DIR *listing = opendir("/proc/self/fd");
    CHECK(listing, "cannot list the descriptors");
    size_t count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

void reset_context(int device) {
    CUdevice handle = 0;
    CUDA(cuDeviceGet, (&handle, device));
    CUDA(cuDevicePrimaryCtxReset_v2, (handle));
}

static struct {
    sluice_log_level level;
    char text[1024];
} messages[32];
static size_t message_count;

static void keep_message(sluice_log_level level, const char *text, void *unused) {
    (void)unused;
    CHECK(message_count < COUNT_OF(messages), "too many messages, the last being: %s", text);
    messages[message_count].level = level;
    snprintf(messages[message_count++].text, sizeof messages->text, "%s", text);
}

void keep_log(void) {
    message_count = 0;
    CHECK_OK(sluice_set_log_callback(keep_message, NULL));
}

size_t logged(sluice_log_level level, const char *words) {
    size_t count = 0;
    for (size_t i = 0; i < message_count; i++)
        count += messages[i].level == level && strstr(messages[i].text, words);
    return count;
}
