#include "device/trackers/virtual_memory.hpp"

namespace reprise::interpose {

using capture::MemoryKind;

void VirtualMemory::reserved(AddressSpan span) {
  const std::lock_guard lock{mutex_};
  reservations_[span.address] = {span.size, next_reservation_++};
}

void VirtualMemory::unreserved(std::uint64_t address) {
  const std::lock_guard lock{mutex_};
  reservations_.erase(address);
}

void VirtualMemory::created(CUmemGenericAllocationHandle handle, bool imported) {
  const std::lock_guard lock{mutex_};
  physical_[handle] = std::make_shared<Physical>(Physical{next_physical_++});
  if (imported) physical_[handle]->shared_as = MemoryKind::imported;
}

void VirtualMemory::exported(CUmemGenericAllocationHandle handle) {
  const std::lock_guard lock{mutex_};
  const auto found = physical_.find(handle);
  if (found == physical_.end() || found->second->shared_as) return;
  found->second->shared_as = MemoryKind::exported;
  for (const std::uint64_t address : found->second->mapped_at) allocations_.mark_exported(address);
}

void VirtualMemory::mapped(AddressSpan span, CUmemGenericAllocationHandle handle) {
  CUmemAllocationProp properties{};
  const std::lock_guard lock{mutex_};
  const auto found = physical_.find(handle);
  // A multicast object has no properties, and plain loads from it are undefined.
  if (found == physical_.end() || device_.cuMemGetAllocationPropertiesFromHandle(&properties, handle) != CUDA_SUCCESS) {
    observer_.unsupported("cuMemMap of a multicast object");
    if (const Context* context = contexts_.use_current())
      allocations_.add(span.address, {0, context->record.id, MemoryKind::mapped, span.address, span.size, false});
    return;
  }
  found->second->mapped_at.insert(span.address);
  if (found->second->mapped_at.size() > 1) has_aliases_ = true;
  mappings_[span.address] = {span.size, found->second, properties.location};
}

void VirtualMemory::each_in(AddressSpan span, const std::function<void(std::uint64_t, Mapping&)>& visit) {
  for (auto at = mappings_.lower_bound(span.address); at != mappings_.end() && at->first - span.address < span.size;
       ++at)
    visit(at->first, at->second);
}

void VirtualMemory::unmapped(AddressSpan span) {
  const std::lock_guard lock{mutex_};
  each_in(span, [](std::uint64_t address, Mapping& mapping) { mapping.physical->mapped_at.erase(address); });
  mappings_.erase(mappings_.lower_bound(span.address), mappings_.lower_bound(span.address + span.size));
}

void VirtualMemory::withdraw(AddressSpan span) {
  {
    const std::lock_guard lock{mutex_};
    each_in(span, [](std::uint64_t /*address*/, Mapping& mapping) { mapping.tracked_in = nullptr; });
  }
  allocations_.release(span);
}

void VirtualMemory::access_set(AddressSpan span, std::span<const CUmemAccessDesc> granted) {
  const std::lock_guard lock{mutex_};
  each_in(span, [&](std::uint64_t address, Mapping& mapping) {
    for (const CUmemAccessDesc& access : granted) {
      if (access.location.type != CU_MEM_LOCATION_TYPE_DEVICE) continue;
      mapping.readers.erase(access.location.id);
      if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) mapping.readers.insert(access.location.id);
    }
    if (mapping.readers.size() > 1) contexts_.note_peers();
    track(address, mapping);
  });
}

void VirtualMemory::track(std::uint64_t address, Mapping& mapping) {
  if (mapping.tracked_in != nullptr || mapping.readers.empty()) return;
  const bool on_a_gpu = mapping.location.type == CU_MEM_LOCATION_TYPE_DEVICE;
  const bool is_local = on_a_gpu && mapping.readers.contains(mapping.location.id);
  mapping.tracked_in = contexts_.on_gpu(is_local ? mapping.location.id : *mapping.readers.begin());
  if (mapping.tracked_in == nullptr) {
    has_orphans_ = true;
    return;
  }
  const MemoryKind kind = is_local ? MemoryKind::mapped : on_a_gpu ? MemoryKind::peer : MemoryKind::pinned;
  capture::Allocation allocation{0, mapping.tracked_in->record.id, mapping.physical->shared_as.value_or(kind), address,
                                 mapping.size};
  allocation.physical = mapping.physical->id;
  if (auto next = reservations_.upper_bound(address); next != reservations_.begin()) {
    const auto& [start, reservation] = *--next;
    if (address - start < reservation.size) allocation.reservation = reservation.id;
  }
  allocations_.add(address, std::move(allocation));
}

void VirtualMemory::context_ended(const Context& context) {
  const std::lock_guard lock{mutex_};
  for (auto& [address, mapping] : mappings_) {
    if (mapping.tracked_in != &context) continue;
    mapping.tracked_in = nullptr;
    has_orphans_ = true;
  }
}

void VirtualMemory::adopt_orphans() {
  if (!has_orphans_) return;
  const std::lock_guard lock{mutex_};
  has_orphans_ = false;
  for (auto& [address, mapping] : mappings_) track(address, mapping);
}

}  // namespace reprise::interpose
