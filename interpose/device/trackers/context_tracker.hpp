#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "device/observer.hpp"

namespace reprise::interpose {

// Contexts are found by use rather than by the call that made them, since there are many such calls.
class ContextTracker {
 public:
  ContextTracker(Device& device, Observer& observer) : device_{device}, observer_{observer} {}

  // Null for no context, or one that reprise cannot work with.
  const Context* use(CUcontext handle);
  const Context* use_current();
  // The current context if it is on this GPU, or else any that is in use there.
  const Context* on_gpu(CUdevice gpu);
  // Null when it has not been used.
  const Context* known(CUcontext handle);
  void forget(const Context& context);

  void retained_primary(CUdevice gpu, CUcontext handle);
  // Returns the context if this release may be its last.
  const Context* releasing_primary(CUdevice gpu);
  const Context* primary(CUdevice gpu);

  // A green context shares its memory and modules with the primary one, so it counts as that.
  void green_created(CUcontext green, CUdevice gpu);
  // Returns its GPU.
  std::optional<CUdevice> green_ending(CUcontext green);

  void set_peer_access(const Context& from, const Context& to, bool enabled);
  bool has_peer_access(const Context& from, std::uint32_t to);
  // Memory has been opened to a second GPU or context, in any of the ways that there are.
  void note_peers() { any_peers_ = true; }
  bool any_peers() const { return any_peers_; }

  void set_limit(const Context& context, CUlimit limit, std::size_t value);
  std::vector<capture::Setting> limits(const Context& context);

 private:
  struct Primary {
    CUcontext handle = nullptr;
    int references = 0;
  };

  Device& device_;
  Observer& observer_;
  std::mutex mutex_;
  std::deque<Context> all_;
  std::map<CUcontext, const Context*> live_;
  std::map<CUdevice, Primary> primaries_;
  std::map<CUcontext, CUdevice> greens_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> peer_access_;
  std::atomic<bool> any_peers_ = false;
  std::map<const Context*, std::map<CUlimit, std::size_t>> limits_;
};

}  // namespace reprise::interpose
