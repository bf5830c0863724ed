#include "neighbour.h"

#include "shorthands.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Any other request is a size. */
enum { GIVE_BACK, GET_READY };

static pid_t child;
static int channel;
static uint64_t simulated_bytes, simulated_last;

static bool serve(uint64_t request) {
    static CUdeviceptr last;
    if (request == GET_READY) {
        card_start();
    } else if (request == GIVE_BACK) {
        CUDA(cuMemFree_v2, (last));
    } else {
        CUdeviceptr address = 0;
        CUresult result = driver()->cuMemAlloc_v2(&address, request);
        if (result == CUDA_ERROR_OUT_OF_MEMORY)
            return false;
        CHECK_EQ(result, CUDA_SUCCESS);
        CUDA(cuMemsetD8Async, (address, 0xee, request, NULL));
        CUDA(cuCtxSynchronize, ());
        last = address;
    }
    return true;
}

static bool ask(uint64_t request) {
    bool done = false;
    CHECK_EQ(send(channel, &request, sizeof request, MSG_NOSIGNAL), sizeof request);
    if (read(channel, &done, sizeof done) == sizeof done)
        return done;
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status), "the neighbour ended with status %d", status);
    exit(WEXITSTATUS(status)); /* it has said why it failed, or skipped */
}

void neighbour_start(void) {
    if (running()->simulated)
        return;
    int ends[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    fflush(NULL);
    child = fork();
    CHECK(child >= 0, "cannot fork");
    channel = ends[child == 0];
    close(ends[child != 0]);
    if (child) {
        ask(GET_READY);
        return;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (uint64_t request = 0; read(channel, &request, sizeof request) == sizeof request;) {
        bool done = serve(request);
        CHECK_EQ(write(channel, &done, sizeof done), sizeof done);
    }
    exit(EXIT_SUCCESS);
}

bool neighbour_takes(uint64_t bytes) {
    if (!running()->simulated)
        return ask(bytes);
    if (!sim()->sluice_sim_neighbour(0, simulated_bytes + bytes))
        return false;
    simulated_bytes += bytes;
    simulated_last = bytes;
    return true;
}

void neighbour_gives_back(void) {
    if (running()->simulated) {
        simulated_bytes -= simulated_last;
        neighbour_holds(simulated_bytes);
    } else {
        ask(GIVE_BACK);
    }
}

void neighbour_stop(void) {
    if (running()->simulated) {
        neighbour_holds(0);
        return;
    }
    close(channel);
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}
