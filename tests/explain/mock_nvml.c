/* As much of NVML as Sluice uses, for simulated card 0. It is built as libnvidia-ml.so.1. */
#include <limits.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

enum { NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, MIB = 1 << 20 };

typedef struct process {
    unsigned id;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} process;

/* For the test. */
int mock_init_result;
int mock_in_container;
int mock_lists_given;

int nvmlInit_v2(void) {
    return mock_init_result;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
    *device = &mock_lists_given;
    /* The simulator's is "simulated card ", and the card's number. */
    return strcmp(uuid, "GPU-73696d75-6c61-7465-6420-636172642000") == 0 ? 0 : NOT_FOUND;
}

static int give(const process *listed, unsigned length, unsigned *count, process *to) {
    unsigned room = *count;
    *count = length;
    if (room < length)
        return INSUFFICIENT_SIZE;
    memcpy(to, listed, length * sizeof *to);
    mock_lists_given++;
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, process *to) {
    (void)device;
    const process listed[] = {{5000001, 8ULL * MIB, 0, 0},
                              {mock_in_container ? 5000009 : (unsigned)getpid(), MIB, 0, 0},
                              {5000002, 30ULL * MIB, 0, 0}};
    return give(listed, 3, count, to);
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(void *device, unsigned *count, process *to) {
    (void)device;
    const process listed[] = {{5000003, ULLONG_MAX, 0, 0}, {5000001, 8ULL * MIB, 0, 0}};
    return give(listed, 2, count, to);
}
