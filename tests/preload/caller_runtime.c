#include "caller.h"

CUresult runtime_call(void *call, uintptr_t first, uintptr_t second, uintptr_t third) {
    CUresult (*function)(uintptr_t, uintptr_t, uintptr_t) = call;
    volatile CUresult result = function(first, second, third); /* so that the call is no jump */
    return result;
}
