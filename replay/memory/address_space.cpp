#include "replay/memory/address_space.hpp"

#include "base/quantity.hpp"
#include "capture/format/indexer.hpp"

namespace reprise::replay {
namespace {

// A block is freed whole, so a small allocation at an old large one's address can hold this much and no more.
constexpr std::uint64_t kLargestBlock = 64 << 20;

}  // namespace

AddressSpace::AddressSpace(Device& device, CUdevice gpu, const std::vector<capture::AddressRange>& footprint)
    : device_{device}, location_{CU_MEM_LOCATION_TYPE_DEVICE, gpu} {
  for (const auto& [start, end] : footprint) {
    CUdeviceptr granted = 0;
    const bool reserved =
        device.cuMemAddressReserve(&granted, end - start, capture::kFootprintAlignment, start, 0) == CUDA_SUCCESS;
    if (reserved && granted == start) {
      reserved_[start] = end;
    } else {
      if (reserved) device.cuMemAddressFree(granted, end - start);
      has_everything_ = false;
    }
  }
}

// The first block that ends after the address.
AddressSpace::Blocks::const_iterator AddressSpace::first_block_after(std::uint64_t address) const {
  const auto next = blocks_.upper_bound(address);
  return next != blocks_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
}

CUmemGenericAllocationHandle AddressSpace::create_memory(std::uint64_t size) const {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = location_;
  CUmemGenericAllocationHandle memory = 0;
  const CUresult created = device_.cuMemCreate(&memory, size, &properties, 0);
  if (created == CUDA_ERROR_OUT_OF_MEMORY) fail("the GPU is out of memory; replay on a larger or an emptier one");
  check(device_, created, "allocate GPU memory");
  return memory;
}

void AddressSpace::drop_physical(std::uint32_t physical) {
  if (--physical_[physical].blocks == 0) device_.cuMemRelease(physical_.extract(physical).mapped().handle);
}

void AddressSpace::create_block(std::uint64_t start, std::uint64_t end, std::optional<std::uint32_t> physical) {
  const bool is_alias = physical && physical_.contains(*physical);
  const CUmemGenericAllocationHandle memory = is_alias ? physical_[*physical].handle : create_memory(end - start);
  has_aliases_ |= is_alias;
  if (physical) physical_[*physical] = {memory, physical_[*physical].blocks + 1};
  const CUresult mapped = device_.cuMemMap(start, end - start, 0, memory, 0);
  if (!physical) device_.cuMemRelease(memory);  // the mapping keeps it
  if (physical && mapped != CUDA_SUCCESS) drop_physical(*physical);
  check(device_, mapped, "map GPU memory");
  blocks_[start] = {end, 0, physical};
  const CUmemAccessDesc access{location_, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(device_, device_.cuMemSetAccess(start, end - start, &access, 1), "make GPU memory accessible");
}

void AddressSpace::map(const capture::Allocation& allocation) {
  const std::uint64_t address = allocation.address;
  const std::uint64_t size = allocation.size;
  // A mapping covers whole pages, and is one block so that its aliases can share that.
  const std::uint64_t largest = allocation.physical ? round_up(size, kPage) : kLargestBlock;
  const std::uint64_t end = round_up(address + size, kPage);
  const auto next_range = reserved_.upper_bound(address);
  if (next_range == reserved_.begin() || std::prev(next_range)->second < end)
    fail("its address {:#x} cannot be had in any new process; record again without --no-aslr", address);
  try {
    for (std::uint64_t at = round_down(address, kPage); at < end;) {
      const auto block = first_block_after(at);
      const bool is_mapped = block != blocks_.end() && block->first <= at;
      const std::uint64_t next =
          is_mapped ? block->second.end : std::min({end, at + largest, block == blocks_.end() ? end : block->first});
      if (!is_mapped) create_block(at, next, next - at == size ? allocation.physical : std::nullopt);
      at = next;
    }
  } catch (const Error&) {
    drop_unused(address, size);
    throw;
  }
  for (auto block = first_block_after(address); block != blocks_.end() && block->first < end; ++block)
    ++blocks_[block->first].users;
}

void AddressSpace::unmap(std::uint64_t address, std::uint64_t size) {
  for (auto block = first_block_after(address); block != blocks_.end() && block->first < address + size; ++block)
    --blocks_[block->first].users;
  drop_unused(address, size);
}

void AddressSpace::drop_unused(std::uint64_t address, std::uint64_t size) {
  for (auto block = first_block_after(address); block != blocks_.end() && block->first < address + size;) {
    if (block->second.users != 0) {
      ++block;
      continue;
    }
    check(device_, device_.cuMemUnmap(block->first, block->second.end - block->first), "unmap GPU memory");
    if (block->second.physical) drop_physical(*block->second.physical);
    block = blocks_.erase(block);
  }
}

void AddressSpace::each_block(std::uint64_t address, std::uint64_t size,
                              const std::function<void(std::uint64_t, std::uint64_t)>& visit) const {
  for (auto block = first_block_after(address); block != blocks_.end() && block->first < address + size; ++block)
    visit(block->first, block->second.end);
}

void AddressSpace::each_mapped(std::uint64_t address, std::uint64_t size,
                               const std::function<void(std::uint64_t, std::uint64_t)>& visit) const {
  each_block(address, size, [&](std::uint64_t start, std::uint64_t end) {
    visit(std::max(address, start), std::min(address + size, end) - std::max(address, start));
  });
}

}  // namespace reprise::replay
