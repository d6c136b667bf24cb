#pragma once

#include <atomic>

#include "base/bytes.hpp"
#include "driver/support.hpp"
#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

// The host's end of the pinned ring through which snapshots leave the GPU. After construction it makes no CUDA call
// and takes no lock.
class Ring {
 public:
  Ring(Device& device, bool with_bytes);

  void describe(Tables& tables) const;
  std::uint32_t capacity() const { return capacity_; }
  bool has_bytes() const { return buffers_ != nullptr; }

  // Null until the GPU has published it.
  const RingEntry* entry(std::uint64_t position) const;
  // For one that entry() has given.
  const RingEntry& published(std::uint64_t position) const { return entries_[position % capacity_]; }
  ByteView bytes(std::uint64_t position) const;
  // Hands every position below this one back to the GPU.
  void consume_up_to(std::uint64_t position) { std::atomic_ref{marks_->consumed}.store(position); }

  std::uint64_t consumed() const { return std::atomic_ref{marks_->consumed}.load(); }
  std::uint32_t started() const {
    return std::atomic_ref{marks_->declined}.load() != 0 ? finished() : std::atomic_ref{marks_->started}.load();
  }
  std::uint32_t finished() const { return std::atomic_ref{marks_->finished}.load(); }
  bool grows() const { return std::atomic_ref{marks_->grows}.load() != 0; }
  bool is_scanning() const { return started() != finished(); }

  // The word that a stream waits on to follow a snapshot, and the way to free such a stream.
  CUdeviceptr passed_word() const { return memory_.on_device(&marks_->passed); }
  void pass(std::uint32_t snapshot) { std::atomic_ref{marks_->passed}.store(snapshot); }

  // From now on, snapshot kernels that have not started read and report nothing.
  void abandon() { std::atomic_ref{marks_->abandoned}.store(1); }
  bool abandoned() const { return std::atomic_ref{marks_->abandoned}.load() != 0; }
  // Once this has been true, no snapshot reads the program's memory until resume().
  bool has_stopped() const { return abandoned() && !is_scanning(); }

  // Undoes that, once none is queued any more. Drops what is in the ring, and goes on as if `last` had finished.
  void resume(std::uint32_t last);

 private:
  std::uint32_t capacity_;
  PinnedMemory memory_;
  Marks* marks_;
  RingEntry* entries_;
  std::byte* buffers_;
};

}  // namespace reprise::snapshot
