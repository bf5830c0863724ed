#include "nccl.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace sluice_torch {

bool is_called_by_nccl() {
    std::array<void *, 6> frames{}; // the adapter's own, PyTorch's wrapper and its caller
    const int count = backtrace(frames.data(), static_cast<int>(frames.size()));
    return std::any_of(frames.begin(), frames.begin() + count, [](void *frame) {
        Dl_info found{};
        return dladdr(frame, &found) && found.dli_sname &&
               std::strstr(found.dli_sname, "ProcessGroupNCCL");
    });
}

} // namespace sluice_torch
