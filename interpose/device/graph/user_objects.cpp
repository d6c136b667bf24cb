#include "device/graph/user_objects.hpp"

namespace reprise::interpose {

CUresult UserObjects::create(CUuserObject* object, CUDA_HOST_NODE_PARAMS destructor, unsigned references,
                             unsigned flags) {
  Object* const wrapped = destructor.fn != nullptr ? new (std::nothrow) Object{this, destructor} : nullptr;
  if (wrapped == nullptr)
    return device_.cuUserObjectCreate(object, destructor.userData, destructor.fn, references, flags);
  any_ = true;
  const CUresult result = device_.cuUserObjectCreate(object, wrapped, &released, references, flags);
  if (result != CUDA_SUCCESS) delete wrapped;
  return result;
}

void UserObjects::released(void* object) {
  const std::shared_ptr<Object> shared{static_cast<Object*>(object), [](Object* last) {
                                         last->destructor.fn(last->destructor.userData);
                                         delete last;
                                       }};
  const std::lock_guard lock{shared->owner->mutex_};
  for (Hold& hold : shared->owner->holds_)
    if (hold.context != nullptr) hold.objects.push_back(shared);
}

// A stream of its own waits for the event, since the program may have destroyed the launch's.
void UserObjects::keep_until(const Context& context, CUevent event) {
  if (!any_) return;
  const ScopedContext scope{device_, context.handle};
  if (device_.cuEventQuery(event) != CUDA_ERROR_NOT_READY) return;
  std::unique_lock lock{mutex_};
  Hold& hold = holds_.emplace_back(Hold{this, &context});
  lock.unlock();
  CUstream stream = create_stream(device_);
  if (device_.cuStreamWaitEvent(stream, event, 0) == CUDA_SUCCESS) device_.cuLaunchHostFunc(stream, &happened, &hold);
  device_.cuStreamDestroy_v2(stream);
}

void UserObjects::happened(void* hold) {
  UserObjects& owner = *static_cast<Hold*>(hold)->owner;
  std::list<Hold> over;  // destroyed after the lock is released
  const std::lock_guard lock{owner.mutex_};
  over.splice(over.end(), owner.holds_,
              std::ranges::find_if(owner.holds_, [&](const Hold& one) { return &one == hold; }));
}

// After a fault, the driver calls no host function.
void UserObjects::context_ended(const Context& context) {
  std::vector<std::shared_ptr<Object>> over;
  const std::lock_guard lock{mutex_};
  for (Hold& hold : holds_) {
    if (hold.context != &context) continue;
    hold.context = nullptr;
    std::ranges::move(hold.objects, std::back_inserter(over));
  }
}

}  // namespace reprise::interpose
