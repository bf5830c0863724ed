// Allocating and freeing, and telling those who watch.
#ifndef SLUICE_TORCH_BLOCKS_HPP
#define SLUICE_TORCH_BLOCKS_HPP

#include "ledger.hpp"
#include "pools.hpp"

namespace sluice_torch {

void *allocate_block(size_t size, const Stream &stream, const pools::Route &route);

// Takes a free address of a private pool again, outside a capture.
void allocate_block_at(void *ptr, size_t size, const Stream &stream, const pools::Route &route);

// The one deleter, whose context is the block's address.
void free_block(void *ptr);

void record_stream(void *ptr, c10::cuda::CUDAStream user);

// For a block that has become live, or has stopped being so, other than by the calls above.
void note_allocated(Block block);
void note_freed(const Block &block);

} // namespace sluice_torch

#endif
