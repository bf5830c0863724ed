#include "caller.h"

CUresult framework_call(void *call, uintptr_t first, uintptr_t second, uintptr_t third) {
    volatile CUresult result = runtime_call(call, first, second, third); /* no jump either */
    return result;
}
