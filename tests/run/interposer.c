/* A user's own preloaded library: it adds DIGIT to what the next getpgrp() gives, times ten. If
 * dlsym(RTLD_NEXT) answered for anyone but its caller, two of these would recurse or skip one. */
#include <dlfcn.h>
#include <unistd.h>

pid_t getpgrp(void) {
    pid_t (*next)(void) = NULL;
    *(void **)&next = dlsym(RTLD_NEXT, "getpgrp");
    return next() * 10 + DIGIT;
}

/* Whether a library that was loaded locally finds its own symbols by RTLD_DEFAULT. */
int finds_itself(void) {
    return dlsym(RTLD_DEFAULT, "finds_itself") != NULL;
}
