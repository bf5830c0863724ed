// Names a block for another process.
#ifndef SLUICE_TORCH_SHARING_HPP
#define SLUICE_TORCH_SHARING_HPP

#include "common.hpp"

namespace sluice_torch {

// For a block with pages to export this is only a mark, which _sharing.py replaces.
caching::ShareableHandle share(void *ptr);

} // namespace sluice_torch

#endif
