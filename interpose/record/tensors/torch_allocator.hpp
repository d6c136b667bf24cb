#pragma once

// Follows the blocks of PyTorch's caching allocator, through the tracker that it offers to profilers.

#include <cstdint>
#include <string>

namespace reprise::interpose::torch_allocator {

// It is called with the allocator's lock held, and must outlive the program's threads. What it throws is dropped.
class Listener {
 public:
  Listener() = default;
  Listener(Listener&&) = delete;
  virtual ~Listener() = default;

  virtual void block_allocated(std::uint64_t address, std::uint64_t size, const void* stream) = 0;
  virtual void block_released(std::uint64_t address) = 0;
  // It comes later than that if the program has told the allocator of other streams that use the block.
  virtual void block_freed(std::uint64_t address) = 0;
  virtual void cannot_follow(const std::string& why) = 0;
};

// Call it as the driver has made an allocation. The allocator is sure to be ready only if it asked for that itself.
void follow(Listener& listener, std::uint64_t address, std::uint64_t size);

}  // namespace reprise::interpose::torch_allocator
