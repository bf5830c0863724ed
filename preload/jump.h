/* Stand-ins for the loader's calls. glibc looks at their return address, to answer for the caller:
 * its RTLD_NEXT, its search path, its $ORIGIN. So a stand-in must jump to the call, and C cannot
 * promise a jump. */
#ifndef SLUICE_PRELOAD_JUMP_H
#define SLUICE_PRELOAD_JUMP_H

/* A chooser gets the call's first three arguments and then its return address, and returns the
 * function to jump to. A sanitizer's runtime calls dlsym before it can check anything. */
#define JUMP_CHOOSER                                                                               \
    __attribute__((used, visibility("hidden"), no_sanitize("address", "thread", "undefined")))

/* The first instruction marks a branch target. */
#if defined(__x86_64__)
#define JUMP_BODY(chooser)                                                                         \
    ".byte 0xf3, 0x0f, 0x1e, 0xfa\n"                                                               \
    "mov (%rsp), %rcx\n"                                                                           \
    "sub $24, %rsp\n"                                                                              \
    ".cfi_adjust_cfa_offset 24\n"                                                                  \
    "mov %rdi, (%rsp)\n"                                                                           \
    "mov %rsi, 8(%rsp)\n"                                                                          \
    "mov %rdx, 16(%rsp)\n"                                                                         \
    "call " #chooser "\n"                                                                          \
    "mov (%rsp), %rdi\n"                                                                           \
    "mov 8(%rsp), %rsi\n"                                                                          \
    "mov 16(%rsp), %rdx\n"                                                                         \
    "add $24, %rsp\n"                                                                              \
    ".cfi_adjust_cfa_offset -24\n"                                                                 \
    "jmp *%rax\n"
#elif defined(__aarch64__)
#define JUMP_BODY(chooser)                                                                         \
    "hint 34\n"                                                                                    \
    "stp x29, x30, [sp, -48]!\n"                                                                   \
    ".cfi_adjust_cfa_offset 48\n"                                                                  \
    ".cfi_offset 30, -40\n"                                                                        \
    "stp x0, x1, [sp, 16]\n"                                                                       \
    "str x2, [sp, 32]\n"                                                                           \
    "mov x3, x30\n"                                                                                \
    "bl " #chooser "\n"                                                                            \
    "mov x16, x0\n"                                                                                \
    "ldp x0, x1, [sp, 16]\n"                                                                       \
    "ldr x2, [sp, 32]\n"                                                                           \
    "ldp x29, x30, [sp], 48\n"                                                                     \
    ".cfi_adjust_cfa_offset -48\n"                                                                 \
    ".cfi_restore 30\n"                                                                            \
    "br x16\n"
#else
#error "the preload library needs x86-64 or aarch64"
#endif

#define JUMP_THROUGH(name, chooser)                                                                \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", %function\n"                                                         \
            ".p2align 4\n" #name ":\n"                                                             \
            ".cfi_startproc\n" JUMP_BODY(chooser) ".cfi_endproc\n"                                 \
                                                  ".size " #name ", . - " #name "\n"               \
                                                  ".popsection")

#endif
