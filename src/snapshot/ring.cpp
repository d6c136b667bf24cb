#include "snapshot/ring.hpp"

namespace reprise::snapshot {
namespace {

constexpr std::uint32_t kEntriesWithBytes = 4096;  // 256 MiB
constexpr std::uint32_t kEntriesWithoutBytes = 65536;

constexpr std::size_t header_size(std::uint32_t capacity) {
  return round_up(sizeof(Marks) + capacity * sizeof(RingEntry), kChunkSize);
}

}  // namespace

Ring::Ring(Device& device, bool with_bytes)
    : capacity_{with_bytes ? kEntriesWithBytes : kEntriesWithoutBytes},
      memory_{device, header_size(capacity_) + (with_bytes ? std::size_t{capacity_} * kChunkSize : 0)},
      marks_{reinterpret_cast<Marks*>(memory_.host())},
      entries_{reinterpret_cast<RingEntry*>(memory_.host() + sizeof(Marks))},
      buffers_{with_bytes ? memory_.host() + header_size(capacity_) : nullptr} {}

void Ring::describe(Tables& tables) const {
  tables.ring_capacity = capacity_;
  tables.marks = reinterpret_cast<Marks*>(memory_.on_device(marks_));
  tables.entries = reinterpret_cast<RingEntry*>(memory_.on_device(entries_));
  tables.buffers = buffers_ ? reinterpret_cast<Word*>(memory_.on_device(buffers_)) : nullptr;
}

const RingEntry* Ring::entry(std::uint64_t position) const {
  RingEntry& entry = entries_[position % capacity_];
  if (std::atomic_ref{entry.turn}.load(std::memory_order_acquire) != static_cast<std::uint32_t>(position + 1))
    return nullptr;
  return std::atomic_ref{entry.check}.load(std::memory_order_acquire) == check_of(entry) ? &entry : nullptr;
}

void Ring::resume(std::uint32_t last) {
  while (entry(consumed()) != nullptr) consume_up_to(consumed() + 1);
  for (std::uint32_t* mark : {&marks_->started, &marks_->finished, &marks_->passed}) std::atomic_ref{*mark}.store(last);
  std::atomic_ref{marks_->declined}.store(0);
  std::atomic_ref{marks_->abandoned}.store(0);
}

ByteView Ring::bytes(std::uint64_t position) const {
  return {buffers_ + position % capacity_ * kChunkSize, entries_[position % capacity_].size};
}

}  // namespace reprise::snapshot
