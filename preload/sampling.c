#include "sampling.h"

#include "base/private.h"
#include "base/text.h"
#include "gate.h"
#include "graph_uses.h"
#include "uses.h"

#include <string.h>

typedef struct named_kind {
    const char *name;
    call_kind kind;
} named_kind;

call_kind kind_of_call(const char *name) {
    static const named_kind by_start[] = {
        {"cuCtxCreate", MAKES_A_CONTEXT},       {"cuGLCtxCreate", MAKES_A_CONTEXT},
        {"cuVDPAUCtxCreate", MAKES_A_CONTEXT},  {"cuMemcpy", COPIES_OR_FILLS},
        {"cuMemset", COPIES_OR_FILLS},          {"cuGraphInstantiate", INSTANTIATES_A_GRAPH},
        {"cuGraphExecUpdate", UPDATES_A_GRAPH}, {"cuGraphExecDestroy", DESTROYS_AN_EXECUTABLE},
        {"cuGraphLaunch", LAUNCHES_A_GRAPH}};
    /* What these point to is read, so a later form, which may have other parameters, is not taken.
     */
    static const named_kind by_whole_name[] = {
        {"cuLaunchKernel", LAUNCHES_A_KERNEL},
        {"cuLaunchCooperativeKernel", LAUNCHES_A_COOPERATIVE_KERNEL},
        {"cuLaunchKernelEx", LAUNCHES_A_CONFIGURED_KERNEL},
        {"cuGraphExecKernelNodeSetParams_v2", CHANGES_A_KERNEL_NODE},
        {"cuGraphExecChildGraphNodeSetParams", CHANGES_A_CHILD_NODE}};
    for (size_t i = 0; i < sizeof by_start / sizeof *by_start; i++)
        if (starts_with(name, by_start[i].name))
            return by_start[i].kind;
    for (size_t i = 0; i < sizeof by_whole_name / sizeof *by_whole_name; i++) {
        const char *rest = name + strlen(by_whole_name[i].name);
        if (starts_with(name, by_whole_name[i].name) && (!*rest || strcmp(rest, "_ptsz") == 0))
            return by_whole_name[i].kind;
    }
    return OTHER_CALL;
}

/* A launch that is captured does not run. */
static struct timing *sample_launch(uintptr_t function, const launch_shape *shape,
                                    bool is_per_thread, uintptr_t parameters, uintptr_t extra) {
    CUstream stream = !shape->stream && is_per_thread ? CU_STREAM_PER_THREAD : shape->stream;
    int capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (REAL(cuStreamIsCapturing, stream, &capture) != CUDA_SUCCESS ||
        capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return NULL;
    found_use found;
    find_kernels_use(&found, (CUfunction)function, shape, (void *const *)parameters,
                     (void *const *)extra);
    return sluice_private_before_launch(&found.use, stream);
}

struct timing *sample_before_call(call_kind kind, bool is_per_thread, const uintptr_t *arguments) {
    /* Afterwards its handle may be another's. A forked child has no gate, and may have copied the
     * graphs' lock as taken. */
    if (kind == DESTROYS_AN_EXECUTABLE && gate_exists())
        graph_uses_forget((CUgraphExec)arguments[0]);
    if (!gate_is_sampling())
        return NULL;
    if (kind == LAUNCHES_A_CONFIGURED_KERNEL && arguments[0])
        return sample_launch(arguments[1], (const launch_shape *)arguments[0], is_per_thread,
                             arguments[2], arguments[3]);
    if (kind != LAUNCHES_A_KERNEL && kind != LAUNCHES_A_COOPERATIVE_KERNEL)
        return NULL;
    launch_shape shape = {{(unsigned)arguments[1], (unsigned)arguments[2], (unsigned)arguments[3]},
                          .shared_bytes = (unsigned)arguments[7],
                          .stream = (CUstream)arguments[8]};
    return sample_launch(arguments[0], &shape, is_per_thread, arguments[9],
                         kind == LAUNCHES_A_KERNEL ? arguments[10] : 0);
}

static void sample_copy(const uintptr_t *arguments) {
    found_use found;
    find_copys_use(&found, arguments[0], arguments[1]);
    sluice_private_warm(&found.use);
}

void sample_after_call(call_kind kind, const uintptr_t *arguments, struct timing *begun,
                       bool has_succeeded) {
    if (begun)
        sluice_private_after_launch(begun, has_succeeded);
    CUgraphExec executable = (CUgraphExec)arguments[0];
    switch (has_succeeded ? kind : OTHER_CALL) {
    case COPIES_OR_FILLS:
        if (gate_is_sampling())
            sample_copy(arguments);
        break;
    case INSTANTIATES_A_GRAPH:
        graph_uses_read(*(const CUgraphExec *)arguments[0], (CUgraph)arguments[1]);
        break;
    case UPDATES_A_GRAPH:
        graph_uses_read(executable, (CUgraph)arguments[1]);
        break;
    case CHANGES_A_KERNEL_NODE:
        graph_uses_change_kernel(executable, (CUgraphNode)arguments[1],
                                 (const CUDA_KERNEL_NODE_PARAMS_v2 *)arguments[2]);
        break;
    case CHANGES_A_CHILD_NODE:
        graph_uses_change_child(executable, (CUgraphNode)arguments[1], (CUgraph)arguments[2]);
        break;
    case LAUNCHES_A_GRAPH:
        if (gate_is_sampling() && !graph_uses_warm(executable))
            gate_note_missed_use();
        break;
    default:
        break;
    }
}
