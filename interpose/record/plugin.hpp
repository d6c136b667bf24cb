#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>

#include "device/observer.hpp"
#include "options/observer_file.hpp"
#include "record/tensors/tensors.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::interpose {

// The user's observer, and the table of allocations that it may ask about. Thread-safe, and no lock is held while the
// observer runs.
class Plugin {
 public:
  // Throws an Error if the observer does not start. It must never be destroyed, since an exit handler refers to it.
  // `tensors` may be null.
  Plugin(options::ObserverFactory create, Tensors* tensors);
  Plugin(Plugin&&) = delete;

  void allocated(const capture::Allocation& allocation);
  void released(const capture::Allocation& allocation);
  void surround(const Launch& launch, LaunchId id, const std::function<CUresult()>& run);
  // Whether this thread is in one of the observer's callbacks, and so holds no lock that ending the capture needs.
  static bool is_running_here();

 private:
  // Contexts that share memory each have an allocation for it, so the id is part of the key.
  using Table = std::map<std::pair<std::uint64_t, std::uint32_t>, capture::Allocation>;
  using Query = const capture::Allocation* (Plugin::*)(std::uint64_t) const;

  template <Query kQuery>
  static int answer(void* self, std::uint64_t address, RepriseAllocation* found);
  static int block(void* self, std::uint64_t address, RepriseAllocation* found);
  static int is_valid(void* self, std::uint64_t address, std::uint64_t size);
  const capture::Allocation* holding(std::uint64_t address) const;
  const capture::Allocation* below(std::uint64_t address) const;
  const capture::Allocation* above(std::uint64_t address) const;

  void renew_exit_handler();
  static void finish(void* self);

  Tensors* tensors_;
  pid_t pid_ = getpid();
  std::atomic<bool> is_finished_ = false;
  std::mutex mutex_;
  Table allocations_;
  RepriseMemory memory_;
  RepriseObserver observer_{};
};

}  // namespace reprise::interpose
