#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "device/trackers/allocation_tracker.hpp"

namespace reprise::interpose {

// Knows which image each module, library, kernel and function handle came from.
class CodeTracker {
 public:
  CodeTracker(Device& device, Observer& observer, AllocationTracker& allocations)
      : device_{device}, observer_{observer}, allocations_{allocations} {}

  // `context` is null for a library, which outlives contexts. Unless `kept`, the bytes are copied.
  void loaded(const void* handle, const Context* context, ByteView bytes, bool kept,
              std::vector<capture::Setting> jit_options);
  // A kernel of a library, the function of a kernel, or the module of a library.
  void derived(const void* handle, const void* from, const Context* context);
  void unloading(const void* handle);
  void context_ended(const Context& context);

  // Starts tracking the module's variables, unless that has been done. `handle` is any handle of its image.
  std::shared_ptr<const Module> use_module(const Context& context, CUmodule module, const void* handle);
  // Launch calls take both CUfunction and CUkernel. Null when the driver knows it as neither.
  std::shared_ptr<const Kernel> use_kernel(const Context& context, CUfunction handle);

  // Stands for a graph that is recorded as one step.
  Kernel new_opaque_graph();
  // One for all the graphs that are only logged, of which a program may make any number.
  const Kernel& whole_graph();

  // Of the cubins in a fatbin, only those for these architectures matter.
  static std::vector<std::uint32_t> cubin_architectures(const Context& context);

 private:
  struct Source {
    std::shared_ptr<const Image> image;
    const Context* context = nullptr;
    std::vector<const void*> derived{};
  };
  using Key = std::pair<const void*, const Context*>;
  struct HashOfHandle {
    std::size_t operator()(const Key& key) const noexcept { return std::hash<const void*>{}(key.first); }
  };

  std::optional<Source> source_of(const void* handle);
  std::vector<std::uint32_t> installed_architectures();
  void find_variables(const Context& context, CUmodule handle, Module& module);
  std::shared_ptr<Kernel> resolve_kernel(const Context& context, CUfunction handle);

  Device& device_;
  Observer& observer_;
  AllocationTracker& allocations_;
  // Held while asking the driver, which may block. Launches of known kernels take only `mutex_`.
  std::recursive_mutex resolving_;
  std::mutex mutex_;
  std::unordered_map<const void*, Source> sources_;
  std::map<Key, std::shared_ptr<const Module>> modules_;                          // by image
  std::unordered_map<Key, std::shared_ptr<const Kernel>, HashOfHandle> kernels_;  // by launch handle
  std::uint32_t next_module_ = 0;
  std::uint32_t next_kernel_ = 0;
  std::once_flag has_whole_graph_;
  Kernel whole_graph_;
};

}  // namespace reprise::interpose
