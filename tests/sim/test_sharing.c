/* Memory that two processes share, on the simulator and on a real driver. */
#include "harness.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTOR = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR };
#define LARGE (64 * MIB) /* It stands out from a real driver's page tables. */

/* A classic handle, with a descriptor beside it. */
typedef struct Parcel {
    CUipcMemHandle classic;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec body;
} Parcel;

static struct msghdr envelope(Parcel *parcel) {
    parcel->body = (struct iovec){&parcel->classic, sizeof parcel->classic};
    return (struct msghdr){.msg_iov = &parcel->body,
                           .msg_iovlen = 1,
                           .msg_control = parcel->control,
                           .msg_controllen = sizeof parcel->control};
}

static void send_both(int socket, CUipcMemHandle classic, int descriptor) {
    Parcel parcel = {.classic = classic};
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(parcel.control, &header, sizeof header);
    memcpy(parcel.control + CMSG_LEN(0), &descriptor, sizeof descriptor);
    struct msghdr message = envelope(&parcel);
    EQUAL(sendmsg(socket, &message, MSG_NOSIGNAL), sizeof classic);
}

static int receive_both(int socket, CUipcMemHandle *classic) {
    Parcel parcel = {0};
    struct msghdr message = envelope(&parcel);
    int descriptor = -1;
    EQUAL(recvmsg(socket, &message, 0), sizeof *classic);
    memcpy(&descriptor, parcel.control + CMSG_LEN(0), sizeof descriptor);
    *classic = parcel.classic;
    return descriptor;
}

static void signal_to(int socket) {
    EQUAL(send(socket, "", 1, MSG_NOSIGNAL), 1);
}

static void wait_for(int socket) {
    char byte = 0;
    EQUAL(read(socket, &byte, 1), 1);
}

static void import(int socket) {
    OK(cu.cuInit(0));
    use_device(0);
    CUipcMemHandle classic;
    int descriptor = receive_both(socket, &classic);
    CUdeviceptr segment = 0;
    CUdeviceptr again = 0;
    CUmemGenericAllocationHandle handle = 0;
    OK(cu.cuIpcOpenMemHandle_v2(&segment, classic, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cu.cuIpcOpenMemHandle_v2(&again, classic, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    EQUAL(again, segment);
    OK(cu.cuIpcCloseMemHandle(again));
    OK(cu.cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)descriptor, DESCRIPTOR));
    OK(close(descriptor));
    CUdeviceptr pages = map_anywhere(handle, LARGE);
    EQUAL(read_word(segment + KIB, NULL), 1);
    EQUAL(read_word(pages + LARGE - 4, NULL), 2);
    fill(segment, 4, 3, NULL);
    fill(pages, 4, 4, NULL);
    OK(cu.cuCtxSynchronize());
    OK(cu.cuIpcCloseMemHandle(segment));
    signal_to(socket);

    wait_for(socket); /* The exporter has released it all. */
    EQUAL(read_word(pages + 4, NULL), 5);
    OK(cu.cuMemUnmap(pages, LARGE));
    OK(cu.cuMemRelease(handle));
    signal_to(socket);
    wait_for(socket); /* Its context stays, so that only the pages change the card's figure. */
}

static void export(int socket) {
    OK(cu.cuInit(0));
    use_device(0);
    CUdeviceptr segment = new_segment(PAGE);
    CUmemGenericAllocationHandle handle = new_exportable_handle(LARGE);
    CUdeviceptr pages = map_anywhere(handle, LARGE);
    fill(segment, PAGE, 1, NULL);
    fill(pages, LARGE, 2, NULL);
    OK(cu.cuCtxSynchronize());
    CUipcMemHandle classic = {0};
    int descriptor = -1;
    OK(cu.cuIpcGetMemHandle(&classic, segment));
    OK(cu.cuMemExportToShareableHandle(&descriptor, handle, DESCRIPTOR, 0));
    send_both(socket, classic, descriptor);
    OK(close(descriptor));

    wait_for(socket);
    EQUAL(read_word(segment, NULL), 3);
    EQUAL(read_word(pages, NULL), 4);
    fill(pages + 4, 4, 5, NULL);
    OK(cu.cuMemFree_v2(segment));
    size_t before = free_memory();
    OK(cu.cuMemUnmap(pages, LARGE));
    OK(cu.cuMemRelease(handle));
    BELOW(free_memory(), before + LARGE / 2);
    signal_to(socket);
    wait_for(socket);
    BELOW(before + LARGE / 2, free_memory());
    signal_to(socket);
}

static void both_processes_see_each_others_writes(void) {
    int sockets[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    pid_t child = fork();
    OK(close(sockets[child == 0]));
    if (child == 0) {
        alarm(60);
        import(sockets[0]);
        _exit(0);
    }
    export(sockets[1]);
    int status = -1;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
}

static void an_open_descriptor_keeps_the_memory(void) {
    size_t before = free_memory();
    CUmemGenericAllocationHandle handle = new_exportable_handle(LARGE);
    int descriptor = -1;
    OK(cu.cuMemExportToShareableHandle(&descriptor, handle, DESCRIPTOR, 0));
    OK(cu.cuMemRelease(handle));
    BELOW(free_memory(), before - LARGE / 2);
    OK(close(descriptor));
    BELOW(before - LARGE / 2, free_memory());
}

static void only_exportable_handles_export(void) {
    int descriptor = -1;
    EQUAL(cu.cuMemExportToShareableHandle(&descriptor, new_handle(PAGE), DESCRIPTOR, 0),
          CUDA_ERROR_INVALID_VALUE);
}

static void a_process_imports_its_own_descriptor(void) {
    CUmemGenericAllocationHandle handle = new_exportable_handle(PAGE);
    CUmemGenericAllocationHandle imported = 0;
    int descriptor = -1;
    OK(cu.cuMemExportToShareableHandle(&descriptor, handle, DESCRIPTOR, 0));
    OK(cu.cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)descriptor, DESCRIPTOR));
    fill(map_anywhere(handle, PAGE), PAGE, 6, NULL);
    EQUAL(read_word(map_anywhere(imported, PAGE), NULL), 6);
}

static void a_process_cannot_open_its_own_segment(void) {
    CUipcMemHandle classic = {0};
    CUdeviceptr address = 0;
    OK(cu.cuIpcGetMemHandle(&classic, new_segment(PAGE)));
    EQUAL(cu.cuIpcOpenMemHandle_v2(&address, classic, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
          CUDA_ERROR_INVALID_CONTEXT);
}

static const Test tests[] = {
    {TEST(both_processes_see_each_others_writes), .setup = "memory=1GiB", .cold = true},
    {SHARED(an_open_descriptor_keeps_the_memory)},
    {SHARED(only_exportable_handles_export)},
    {SHARED(a_process_imports_its_own_descriptor)},
    {SHARED(a_process_cannot_open_its_own_segment)},
};

TEST_MAIN(tests)
