#include "device/trackers/context_tracker.hpp"

namespace reprise::interpose {

const Context* ContextTracker::use(CUcontext handle) {
  if (handle == nullptr) return nullptr;
  const std::lock_guard lock{mutex_};
  if (const auto green = greens_.find(handle); green != greens_.end()) handle = primaries_[green->second].handle;
  auto found = live_.find(handle);
  if (found == live_.end()) {
    const ScopedContext scope{device_, handle};
    CUdevice gpu = 0;
    // A context that was destroyed or reset can still be current.
    if (device_.cuCtxGetDevice(&gpu) != CUDA_SUCCESS) return nullptr;
    if (std::size_t free = 0, total = 0; device_.cuMemGetInfo_v2(&free, &total) != CUDA_SUCCESS) return nullptr;
    const GpuProperties properties = gpu_properties(device_, gpu);
    const capture::Context record{static_cast<std::uint32_t>(all_.size()),
                                  static_cast<std::uint32_t>(gpu),
                                  properties.name,
                                  properties.architecture,
                                  properties.multiprocessors,
                                  properties.memory,
                                  properties.multiprocessor};
    all_.push_back({record, handle, properties, unsupported_reason(device_, properties)});
    found = live_.emplace(handle, &all_.back()).first;
    observer_.context_opened(all_.back());
  }
  return found->second->unsupported ? nullptr : found->second;
}

const Context* ContextTracker::use_current() {
  CUcontext handle = nullptr;
  return device_.cuCtxGetCurrent(&handle) == CUDA_SUCCESS ? use(handle) : nullptr;
}

const Context* ContextTracker::on_gpu(CUdevice gpu) {
  const auto is_there = [&](const Context* context) {
    return context != nullptr && !context->unsupported && std::cmp_equal(context->record.device, gpu);
  };
  for (const Context* context : {use_current(), primary(gpu)})
    if (is_there(context)) return context;
  const std::lock_guard lock{mutex_};
  for (const auto& [handle, context] : live_)
    if (is_there(context)) return context;
  return nullptr;
}

const Context* ContextTracker::known(CUcontext handle) {
  const std::lock_guard lock{mutex_};
  const auto found = live_.find(handle);
  return found == live_.end() ? nullptr : found->second;
}

void ContextTracker::forget(const Context& context) {
  const std::lock_guard lock{mutex_};
  live_.erase(context.handle);
  limits_.erase(&context);
}

void ContextTracker::retained_primary(CUdevice gpu, CUcontext handle) {
  const std::lock_guard lock{mutex_};
  primaries_[gpu].handle = handle;
  ++primaries_[gpu].references;
}

const Context* ContextTracker::releasing_primary(CUdevice gpu) {
  {
    const std::lock_guard lock{mutex_};
    int& references = primaries_[gpu].references;
    if (references > 0) --references;
    if (references > 0) return nullptr;
  }
  return primary(gpu);
}

const Context* ContextTracker::primary(CUdevice gpu) {
  std::unique_lock lock{mutex_};
  CUcontext handle = primaries_[gpu].handle;
  lock.unlock();
  return known(handle);
}

void ContextTracker::green_created(CUcontext green, CUdevice gpu) {
  // The green context holds a reference of its own, so this release is never the last.
  CUcontext handle = nullptr;
  check(device_, device_.cuDevicePrimaryCtxRetain(&handle, gpu), "find a green context's primary context");
  device_.cuDevicePrimaryCtxRelease_v2(gpu);
  retained_primary(gpu, handle);
  const std::lock_guard lock{mutex_};
  greens_[green] = gpu;
}

std::optional<CUdevice> ContextTracker::green_ending(CUcontext green) {
  const std::lock_guard lock{mutex_};
  const auto node = greens_.extract(green);
  return node.empty() ? std::nullopt : std::optional{node.mapped()};
}

void ContextTracker::set_peer_access(const Context& from, const Context& to, bool enabled) {
  const std::lock_guard lock{mutex_};
  peer_access_.erase({from.record.id, to.record.id});
  if (enabled) peer_access_.emplace(from.record.id, to.record.id);
  note_peers();
}

bool ContextTracker::has_peer_access(const Context& from, std::uint32_t to) {
  const std::lock_guard lock{mutex_};
  return peer_access_.contains({from.record.id, to});
}

void ContextTracker::set_limit(const Context& context, CUlimit limit, std::size_t value) {
  const std::lock_guard lock{mutex_};
  limits_[&context][limit] = value;
}

std::vector<capture::Setting> ContextTracker::limits(const Context& context) {
  const std::lock_guard lock{mutex_};
  std::vector<capture::Setting> settings;
  for (const auto& [limit, value] : limits_[&context]) settings.push_back({limit, static_cast<std::int64_t>(value)});
  return settings;
}

}  // namespace reprise::interpose
