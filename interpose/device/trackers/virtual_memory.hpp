#pragma once

#include "device/trackers/allocation_tracker.hpp"
#include "device/trackers/context_tracker.hpp"

namespace reprise::interpose {

// Reservations, physical memory and mappings. A mapping is an allocation for as long as some GPU may read it.
// The driver maps physical memory only whole, and sets access and unmaps only for whole mappings.
class VirtualMemory {
 public:
  VirtualMemory(Device& device, ContextTracker& contexts, AllocationTracker& allocations, Observer& observer)
      : device_{device}, contexts_{contexts}, allocations_{allocations}, observer_{observer} {}

  void reserved(AddressSpan span);
  void unreserved(std::uint64_t address);
  void created(CUmemGenericAllocationHandle handle, bool imported);
  void exported(CUmemGenericAllocationHandle handle);
  void mapped(AddressSpan span, CUmemGenericAllocationHandle handle);
  void unmapped(AddressSpan span);

  // Before access is taken away.
  void withdraw(AddressSpan span);
  // `granted` is empty if the driver refused the change.
  void access_set(AddressSpan span, std::span<const CUmemAccessDesc> granted);

  // Mappings need no context, and outlive one. Each is tracked again once its GPU has one.
  void context_ended(const Context& context);
  void adopt_orphans();

  bool has_aliases() const { return has_aliases_; }

 private:
  struct Physical {
    std::uint32_t id = 0;
    std::optional<capture::MemoryKind> shared_as{};
    std::set<std::uint64_t> mapped_at{};
  };
  struct Mapping {
    std::uint64_t size = 0;
    std::shared_ptr<Physical> physical;
    CUmemLocation location{};
    std::set<CUdevice> readers{};
    const Context* tracked_in = nullptr;
  };
  struct Reservation {
    std::uint64_t size;
    std::uint32_t id;
  };

  void each_in(AddressSpan span, const std::function<void(std::uint64_t, Mapping&)>& visit);
  void track(std::uint64_t address, Mapping& mapping);

  Device& device_;
  ContextTracker& contexts_;
  AllocationTracker& allocations_;
  Observer& observer_;
  std::mutex mutex_;
  std::map<std::uint64_t, Reservation> reservations_;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> physical_;
  std::map<std::uint64_t, Mapping> mappings_;
  std::uint32_t next_reservation_ = 0;
  std::uint32_t next_physical_ = 0;
  std::atomic<bool> has_aliases_ = false;
  std::atomic<bool> has_orphans_ = false;
};

}  // namespace reprise::interpose
