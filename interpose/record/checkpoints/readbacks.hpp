#pragma once

#include "device/transfer.hpp"
#include "probe/probes.hpp"
#include "record/journal/journal.hpp"
#include "snapshot/kernels.hpp"
#include "snapshot/slot_allocator.hpp"

namespace reprise::interpose {

// Logs what memory holds when a stream gets to some point. The stream copies it to pinned memory, where the journal's
// thread finds it, so that neither the host nor any other stream waits. Thread-safe.
class Readbacks : public std::enable_shared_from_this<Readbacks> {
 public:
  static constexpr std::uint64_t kRoom = 64 << 20;
  struct Role {
    bool is_output;
    std::optional<std::uint32_t> node;  // as in a Readback
    ByteView submitted{};               // if it is known: what its rows are expected to hold
  };
  enum class Place { gpu, host };

  // Stands in the log for a readback that its stream never got to.
  static capture::Gap pending_gap() {
    return {.reason = "a stream did not get as far as a copy to or from the host", .pending = true};
  }

  // In the current context. Its memory on the GPU goes with that.
  Readbacks(Device& device, Journal& journal, std::chrono::milliseconds patience);

  // For bytes that go to the host.
  struct Inspection {
    std::function<bool(ByteView)> is_urgent;                          // a quick test of a few
    std::function<void(const capture::Readback&, ByteView)> inspect;  // on the journal's thread
  };
  using Probed = std::function<void(std::span<const probe::Probe>)>;  // on that too

  // Both are false if the room was full, and none came free within the patience. Both throw DriverError.
  [[nodiscard]] bool queue(const Stream& stream, const Area& area, Place place, Role role,
                           const Inspection& inspection);
  [[nodiscard]] bool probe(const Stream& stream, const snapshot::Kernels& kernels, std::span<const probe::Probe> probes,
                           Probed done);
  // The same for bytes that the host has already.
  void add_known(std::uint64_t address, Bytes bytes, Role role, const Inspection& inspection);
  // Whether something has arrived that must be inspected before the program goes on, since it may abort.
  bool has_urgent();
  // Whether a copy from that memory has yet to be made.
  bool is_reading(AddressSpan memory);
  // Has the journal write all that comes before the first of them that has not arrived.
  void persist();
  // Those that have not arrived become gaps in the log.
  void abandon() { is_abandoned_ = true; }

 private:
  struct Slots {
    std::uint32_t first;
    std::uint32_t count;
    std::uint32_t serial;  // what the stream writes once they are filled
  };

  struct Queued {
    std::uint64_t address;
    Slots slots;
    std::uint64_t items_before;  // in the journal, at least
    std::uint64_t size;
    std::function<bool(ByteView)> is_urgent;
  };

  std::optional<Slots> reserve(std::uint64_t size);
  bool queue_piece(const Stream& stream, capture::Readback piece, Place place, ByteView submitted,
                   const Inspection& inspection);
  void mark(const Stream& stream, Queued queued);
  // False if they never arrive.
  bool await(Slots slots);
  void release(Slots slots);
  std::byte* bytes_of(Slots slots) const;
  void complete(capture::Record& record, Slots slots, const Inspection& inspection);
  void fill_in(capture::Record& record, ByteView bytes, const Inspection& inspection);
  bool store(const capture::Readback& piece, ByteView bytes);
  std::uint32_t& mark_of(Slots slots) const;
  bool has_arrived(Slots slots) const { return std::atomic_ref{mark_of(slots)}.load() == slots.serial; }

  Device& device_;
  Journal& journal_;
  std::chrono::milliseconds patience_;
  CUdeviceptr bounce_;
  PinnedMemory memory_;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<int> urgent_known_ = 0;

  std::mutex mutex_;
  std::condition_variable released_;
  snapshot::SlotAllocator slots_;
  std::uint32_t serial_ = 0;
  std::map<std::uint32_t, Queued> queued_;  // by serial
};

}  // namespace reprise::interpose
