#include "replay/memory/reach.hpp"

#include "driver/cuda_api.hpp"

#include "capture/memory/arguments.hpp"
#include "replay/memory/address_space.hpp"

namespace reprise::replay {

AllocationIds reached_directly(const capture::Cursor& cursor) {
  const capture::MemoryState& memory = cursor.memory();
  AllocationIds reached;
  const auto reach = [&](std::uint64_t address) {
    if (const capture::Allocation* allocation = memory.holding(address)) reached.insert(allocation->id);
  };
  capture::each_possible_pointer(cursor.launch().arguments, [&](std::size_t /*offset*/, std::uint64_t value) {
    reach(value);
    reach(value - 1);  // it may mark the end of its buffer
  });
  const auto& module = cursor.process().kernel(cursor.launch()).module;
  for (const auto& [id, entry] : memory.entries())
    if (entry.allocation.array || (module && entry.allocation.module == module)) reached.insert(id);
  for (const auto& [id, texture] : memory.textures()) follow_pointers(memory, texture.resource, reached);
  for (const capture::ChunkChange& change : cursor.after().chunks) reached.insert(change.allocation);
  return reached;
}

ByteSet bytes_of_texture(const capture::MemoryState& memory, const capture::Texture& texture) {
  if (const capture::Allocation* array = texture.array ? memory.find(*texture.array) : nullptr)
    return ByteSet::of_range(array->address, array->size);
  if (texture.array || texture.resource.size() < sizeof(CUDA_RESOURCE_DESC)) return {};
  const auto resource = load<CUDA_RESOURCE_DESC>(texture.resource);
  const auto& rows = resource.res.pitch2D;
  return resource.resType == CU_RESOURCE_TYPE_LINEAR
             ? ByteSet::of_range(resource.res.linear.devPtr, resource.res.linear.sizeInBytes)
             : ByteSet::of_range(rows.devPtr, rows.height * rows.pitchInBytes);
}

void follow_pointers(const capture::MemoryState& memory, ByteView bytes, AllocationIds& reached) {
  const auto [start, end] = memory.bounds();
  for (std::size_t at = 0; at + sizeof(std::uint64_t) <= bytes.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t value = 0;
    std::memcpy(&value, &bytes[at], sizeof value);
    if (value - start >= end - start) continue;
    if (const capture::Allocation* allocation = memory.holding(value)) reached.insert(allocation->id);
  }
}

void add_neighbours(const capture::MemoryState& memory, AllocationIds& reached) {
  std::set<std::uint32_t> reservations;
  for (const std::uint32_t id : reached)
    if (const auto& reservation = memory.find(id)->reservation) reservations.insert(*reservation);
  std::multimap<std::uint64_t, const capture::Allocation*> by_address;
  for (const auto& [id, entry] : memory.entries()) {
    const capture::Allocation& allocation = entry.allocation;
    if (allocation.reservation && reservations.contains(*allocation.reservation)) reached.insert(id);
    by_address.emplace(allocation.address, &allocation);
  }
  for (auto next = by_address.begin(); next != by_address.end();) {
    AllocationIds run;
    for (std::uint64_t end = next->first + 1; next != by_address.end() && next->first < end; ++next) {
      run.insert(next->second->id);
      end = std::max(end, round_up(next->first + next->second->size, kPage));
    }
    if (std::ranges::any_of(run, [&](std::uint32_t id) { return reached.contains(id); })) reached.merge(run);
  }
}

}  // namespace reprise::replay
