#pragma once

#include "device/trackers/allocation_tracker.hpp"
#include "driver/arrays.hpp"

namespace reprise::interpose {

// Texture and surface objects, and the arrays behind them. A scan cannot read an array, so each that has had an object
// gets a linear copy on the GPU, which is tracked like any allocation.
class TextureTracker {
 public:
  TextureTracker(Device& device, Observer& observer, AllocationTracker& allocations)
      : device_{device}, observer_{observer}, allocations_{allocations} {}

  // A surface has no `sampling`.
  void created(const Context& context, std::uint64_t handle, const CUDA_RESOURCE_DESC& resource,
               const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view);
  void destroying(const Context* context, std::uint64_t handle);

  void is_level(CUarray array, CUmipmappedArray whole, unsigned level);
  void belongs_to(const void* array, CUgraphicsResource resource);
  void set_mapped(CUgraphicsResource resource, bool mapped);
  // An array, a mipmapped array or a graphics resource, with all that is part of it.
  void destroying(const void* handle);
  void context_ended(const Context& context);
  // Frees the linear copies on that context's GPU, if that may make room for `wanted` bytes. Their arrays are then not
  // recorded.
  bool give_up_copies(const Context* context, std::uint64_t wanted);

  // A handle is a small number that any argument or word of memory may hold, so every launch may use every object.
  void attach(LaunchDetails& launch, const Stream& stream);

 private:
  struct Array {
    const Context* context;
    ArrayLevels levels;
    CUdeviceptr copy = 0;
    std::uint32_t allocation = 0;
    int surfaces = 0;
    bool mapped = true;
    bool stale = true;
  };
  struct Object {
    std::uint32_t id = 0;
    bool surface = false;
    const void* array = nullptr;
    std::uint64_t address = 0;
  };
  struct Part {
    const void* whole;
    std::optional<unsigned> level;  // none: `whole` is a graphics resource
  };
  using Objects = std::map<std::pair<const Context*, std::uint64_t>, Object>;

  bool use_array(const Context& context, const void* handle, bool mipmapped);
  // Releases the lock, which is on `mutex_`.
  void free_copies(std::span<const void* const> handles, std::unique_lock<std::mutex>& lock);
  // With `mutex_` held.
  std::vector<const void*> parts_of(const void* whole) const;
  Objects::iterator drop(Objects::iterator object);
  bool copy_arrays(const Stream& stream, const std::function<bool(const Array&)>& wanted);

  Device& device_;
  Observer& observer_;
  AllocationTracker& allocations_;
  // Held while a copy is made, which may wait for a launch. Launches take only `mutex_`.
  std::mutex creating_;
  std::mutex mutex_;
  std::map<const void*, Array> arrays_;
  std::map<const void*, Part> parts_;
  Objects objects_;
};

}  // namespace reprise::interpose
