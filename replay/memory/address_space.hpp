#pragma once

#include <functional>
#include <map>

#include "capture/format/records.hpp"
#include "driver/support.hpp"

namespace reprise::replay {

inline constexpr std::uint64_t kPage = 2 << 20;

// Puts GPU memory at the addresses of the recording. Pointers hide in structs, tables and descriptors, so they cannot
// be patched, and no other address will do. Everything goes with the process.
class AddressSpace {
 public:
  // Must come right after cuInit: once a context exists, the driver no longer grants the addresses asked for.
  AddressSpace(Device& device, CUdevice gpu, const std::vector<capture::AddressRange>& footprint);

  bool has_everything() const { return has_everything_; }

  // Backs it with memory, which its aliases share. Throws an Error when it cannot.
  void map(const capture::Allocation& allocation);
  // Whether its physical memory is mapped already.
  bool is_alias(const capture::Allocation& allocation) const {
    return allocation.physical && physical_.contains(*allocation.physical);
  }
  bool has_aliases() const { return has_aliases_; }
  void unmap(std::uint64_t address, std::uint64_t size);

  // Calls visit(address, size) for each part of the range that has memory, its own or a neighbour's.
  void each_mapped(std::uint64_t address, std::uint64_t size,
                   const std::function<void(std::uint64_t, std::uint64_t)>& visit) const;
  // Calls visit(start, end) for the whole of each block that the range touches. A block is unmapped as one.
  void each_block(std::uint64_t address, std::uint64_t size,
                  const std::function<void(std::uint64_t, std::uint64_t)>& visit) const;

 private:
  struct Block {
    std::uint64_t end;
    std::uint32_t users = 0;
    std::optional<std::uint32_t> physical{};
  };
  struct Physical {
    CUmemGenericAllocationHandle handle = 0;
    std::uint32_t blocks = 0;
  };
  using Blocks = std::map<std::uint64_t, Block>;

  Blocks::const_iterator first_block_after(std::uint64_t address) const;
  void create_block(std::uint64_t start, std::uint64_t end, std::optional<std::uint32_t> physical);
  CUmemGenericAllocationHandle create_memory(std::uint64_t size) const;
  void drop_physical(std::uint32_t physical);
  void drop_unused(std::uint64_t address, std::uint64_t size);

  Device& device_;
  CUmemLocation location_;
  std::map<std::uint64_t, std::uint64_t> reserved_;  // start -> end
  bool has_everything_ = true;
  Blocks blocks_;
  std::map<std::uint32_t, Physical> physical_;
  bool has_aliases_ = false;
};

}  // namespace reprise::replay
