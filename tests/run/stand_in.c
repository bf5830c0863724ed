/* Under a framework's file name, this calls the driver as that framework would: by dlopen and
 * dlsym, from its own code. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef TENSORFLOW
const char *TF_Version(void) {
    const char *version = getenv("STAND_IN_VERSION");
    return version ? version : "2.18.0";
}
#endif

/* For calls whose arguments are all integers and pointers. */
void call_driver(int *result, const char *name, const uintptr_t *arguments) {
    int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t) = NULL;
    *(void **)&function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    *result = function ? function(arguments[0], arguments[1], arguments[2], arguments[3]) : -1;
}
