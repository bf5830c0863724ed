#include "replay/count_wrong_words.h"

#include "base/size.h"

enum { THREADS_PER_GROUP = 256, MAX_GROUPS = 4096 };

/* PTX, so that the build needs no toolkit; an old version, so that every driver compiles it. */
static const char source[] = ".version 4.0\n"
                             ".target sm_50\n"
                             ".address_size 64\n"
                             ".visible .entry count_wrong_words(\n"
                             "    .param .u64 words, .param .u64 count,\n"
                             "    .param .u32 expected, .param .u64 wrong)\n"
                             "{\n"
                             "    .reg .pred %done, %differs;\n"
                             "    .reg .u32 %group, %groups, %thread, %threads, %expected, %word;\n"
                             "    .reg .u64 %words, %count, %wrong, %index, %stride;\n"
                             "    .reg .u64 %address, %found, %before;\n"
                             "    ld.param.u64 %words, [words];\n"
                             "    ld.param.u64 %count, [count];\n"
                             "    ld.param.u32 %expected, [expected];\n"
                             "    ld.param.u64 %wrong, [wrong];\n"
                             "    cvta.to.global.u64 %words, %words;\n"
                             "    cvta.to.global.u64 %wrong, %wrong;\n"
                             "    mov.u32 %group, %ctaid.x;\n"
                             "    mov.u32 %groups, %nctaid.x;\n"
                             "    mov.u32 %thread, %tid.x;\n"
                             "    mov.u32 %threads, %ntid.x;\n"
                             "    cvt.u64.u32 %index, %thread;\n"
                             "    mad.wide.u32 %index, %group, %threads, %index;\n"
                             "    mul.wide.u32 %stride, %groups, %threads;\n"
                             "    mov.u64 %found, 0;\n"
                             "NEXT_WORD:\n"
                             "    setp.ge.u64 %done, %index, %count;\n"
                             "    @%done bra REPORT;\n"
                             "    mad.lo.u64 %address, %index, 4, %words;\n"
                             "    ld.global.u32 %word, [%address];\n"
                             "    setp.ne.u32 %differs, %word, %expected;\n"
                             "    @%differs add.u64 %found, %found, 1;\n"
                             "    add.u64 %index, %index, %stride;\n"
                             "    bra NEXT_WORD;\n"
                             "REPORT:\n"
                             "    setp.ne.u64 %differs, %found, 0;\n"
                             "    @%differs atom.global.add.u64 %before, [%wrong], %found;\n"
                             "    ret;\n"
                             "}\n";

sluice_status count_wrong_words_load(const gpu *card, CUfunction *kernel, failure *why) {
    CUmodule module = NULL;
    TRY(GPU_CALL(card, why, cuModuleLoadData, (&module, source)));
    return GPU_CALL(card, why, cuModuleGetFunction, (kernel, module, "count_wrong_words"));
}

sluice_status count_wrong_words_launch(const gpu *card, CUfunction kernel, CUdeviceptr words,
                                       uint64_t count, uint32_t expected, CUdeviceptr wrong,
                                       CUstream stream, failure *why) {
    unsigned groups = (unsigned)min_u64((count / THREADS_PER_GROUP) + 1, MAX_GROUPS);
    void *parameters[] = {&words, &count, &expected, &wrong};
    return GPU_CALL(card, why, cuLaunchKernel,
                    (kernel, groups, 1, 1, THREADS_PER_GROUP, 1, 1, 0, stream, parameters, NULL));
}
