#include "child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77 };

child child_start(void (*body)(int socket)) {
    int sockets[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    fflush(NULL);
    pid_t id = fork();
    CHECK(id >= 0, "cannot fork");
    close(sockets[id == 0]);
    if (id != 0)
        return (child){id, sockets[1]};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(sockets[0]);
    exit(EXIT_SUCCESS);
}

void child_finish(child running_child) {
    int status = 0;
    CHECK_EQ(waitpid(running_child.id, &status, 0), running_child.id);
    close(running_child.socket);
    CHECK(WIFEXITED(status), "the child ended with signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) == EXIT_SKIPPED)
        test_skip("its child was");
    CHECK_EQ(WEXITSTATUS(status), 0);
}

void send_data(int socket, const void *data, size_t size) {
    CHECK_EQ(send(socket, data, size, MSG_NOSIGNAL), size);
}

void receive_data(int socket, void *data, size_t size) {
    CHECK_EQ(recv(socket, data, size, 0), size);
}

void send_turn(int socket) {
    send_data(socket, "", 1);
}

void await_turn(int socket) {
    char byte = 0;
    receive_data(socket, &byte, 1);
}

typedef struct parcel {
    sluice_export layout;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_PAGES * sizeof(int))];
    struct iovec body;
} parcel;

static struct msghdr envelope(parcel *self, size_t count) {
    self->body = (struct iovec){&self->layout, sizeof self->layout};
    return (struct msghdr){.msg_iov = &self->body,
                           .msg_iovlen = 1,
                           .msg_control = self->control,
                           .msg_controllen = CMSG_SPACE(count * sizeof(int))};
}

void send_pages(int socket, const exported *pages) {
    parcel sent = {.layout = pages->layout};
    size_t bytes = sent.layout.page_count * sizeof(int);
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(sent.control, &header, sizeof header);
    memcpy(sent.control + CMSG_LEN(0), pages->fds, bytes);
    struct msghdr message = envelope(&sent, sent.layout.page_count);
    CHECK_EQ(sendmsg(socket, &message, MSG_NOSIGNAL), sizeof sent.layout);
}

exported receive_pages(int socket) {
    parcel received = {0};
    struct msghdr message = envelope(&received, MAX_PAGES);
    CHECK_EQ(recvmsg(socket, &message, 0), sizeof received.layout);
    exported pages = {.layout = received.layout};
    memcpy(pages.fds, received.control + CMSG_LEN(0), sizeof pages.fds);
    return pages;
}
