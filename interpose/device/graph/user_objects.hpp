#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "device/observer.hpp"

namespace reprise::interpose {

// The driver keeps a graph's user objects until its launches end, but knows nothing of a launch that was taken apart.
// So their destructors come through here, and are put off while such a launch has outlived its graph. Thread-safe.
class UserObjects {
 public:
  explicit UserObjects(Device& device) : device_{device} {}

  CUresult create(CUuserObject* object, CUDA_HOST_NODE_PARAMS destructor, unsigned references, unsigned flags);
  // No destructor that the driver calls from now on runs before the event has happened. It does not wait.
  void keep_until(const Context& context, CUevent event);
  void context_ended(const Context& context);

 private:
  struct Object {
    UserObjects* owner;
    CUDA_HOST_NODE_PARAMS destructor;
  };
  // The last hold to let go of an object runs its destructor.
  struct Hold {
    UserObjects* owner;
    const Context* context;  // null once it has ended
    std::vector<std::shared_ptr<Object>> objects{};
  };

  static void released(void* object);
  static void happened(void* hold);

  Device& device_;
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::list<Hold> holds_;
};

}  // namespace reprise::interpose
