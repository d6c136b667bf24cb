#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "capture/format/tensors.hpp"

namespace reprise::interpose {

// A block, for as long as anything refers to it. Its tensor becomes known only as the operator that allocated it ends,
// which is after the launches that fill it.
class LiveBlock {
 public:
  struct Facts {
    std::uint64_t address;
    std::uint64_t size;
    std::uint64_t next_launch;
    std::optional<std::uint32_t> site{};
    std::optional<const void*> stream{};
    bool is_pooled = false;  // otherwise it has one of the driver's allocations to itself
    bool is_early = false;   // operators were not being followed yet
    bool is_captured = false;
  };

  LiveBlock(std::uint64_t number, Facts given) : id{number}, facts{given} {}

  const std::uint64_t id;
  const Facts facts;
  std::atomic<bool> is_live = true;
  std::atomic<bool> is_logged = false;   // the journal has been told of it, or is about to be
  std::atomic<bool> is_awaited = false;  // its operator has not ended
  std::optional<std::uint32_t> free_site;
  std::atomic<std::uint64_t> freed_before = 0;  // that launch
  std::atomic<bool> is_parameter = false;
  // These are for --on nan.
  std::atomic<bool> is_tested = false;   // for NaNs by the program, since the last checkpoint
  std::atomic<bool> is_handled = false;  // for good: GradScaler checks it, or what it was computed from
  std::atomic<bool> was_finite = false;  // at the last checkpoint
  std::atomic<bool> was_reported = false;

  std::uint64_t end() const { return facts.address + facts.size; }
  bool holds(std::uint64_t pointer) const { return pointer - facts.address < facts.size; }

  std::optional<capture::Tensor> tensor() const {
    const std::lock_guard lock{mutex_};
    return tensor_;
  }
  template <class View>
  bool is(const View& view) const {
    const std::lock_guard lock{mutex_};
    return tensor_ && view.is(*tensor_);
  }
  void set_tensor(std::optional<capture::Tensor> tensor) {
    const std::lock_guard lock{mutex_};
    tensor_ = std::move(tensor);
  }

 private:
  mutable std::mutex mutex_;
  std::optional<capture::Tensor> tensor_;
};

using SharedBlock = std::shared_ptr<LiveBlock>;

}  // namespace reprise::interpose
