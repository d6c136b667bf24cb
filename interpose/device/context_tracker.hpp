#pragma once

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
  // Null when it has not been used.
  const Context* known(CUcontext handle);
  void forget(const Context& context);

  void retained_primary(CUdevice gpu, CUcontext handle);
  // Returns the context if this release may be its last.
  const Context* releasing_primary(CUdevice gpu);
  const Context* primary(CUdevice gpu);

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
  std::map<const Context*, std::map<CUlimit, std::size_t>> limits_;
};

}  // namespace reprise::interpose
