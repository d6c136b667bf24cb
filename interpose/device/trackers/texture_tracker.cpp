#include "device/trackers/texture_tracker.hpp"

namespace reprise::interpose {
namespace {

constexpr const char* kNoRoomForCopy = "an array that the GPU has no room to copy";

// Programs leave the rest of the union as they found it.
Bytes without_handles(const CUDA_RESOURCE_DESC& resource) {
  CUDA_RESOURCE_DESC kept;
  std::memset(&kept, 0, sizeof kept);
  kept.resType = resource.resType;
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) kept.res.linear = resource.res.linear;
  if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) kept.res.pitch2D = resource.res.pitch2D;
  return copy_of(object_bytes(kept));
}

}  // namespace

bool TextureTracker::use_array(const Context& context, const void* handle, bool mipmapped) {
  const std::lock_guard creating{creating_};
  if (const std::lock_guard lock{mutex_}; arrays_.contains(handle)) return true;
  const ScopedContext scope{device_, context.handle};
  void* const name = const_cast<void*>(handle);
  Array array{&context, mipmapped ? ArrayLevels{device_, static_cast<CUmipmappedArray>(name)}
                                  : ArrayLevels{device_, static_cast<CUarray>(name)}};
  const auto size = array.levels.linear_size();
  if (!size || device_.cuMemAlloc_v2(&array.copy, *size) != CUDA_SUCCESS) {
    observer_.unsupported(size ? kNoRoomForCopy : "an array that is sparse, or of a compressed or video format");
    return false;
  }
  const CUDA_ARRAY3D_DESCRIPTOR& shape = array.levels.shape();
  capture::Allocation allocation{0, context.record.id, capture::MemoryKind::array, array.copy, *size};
  allocation.array = {shape.Width, shape.Height, shape.Depth, shape.Format, shape.NumChannels, shape.Flags};
  if (mipmapped) allocation.array->levels = array.levels.count();
  array.allocation = allocations_.add(array.copy, std::move(allocation));
  const std::lock_guard lock{mutex_};
  arrays_.emplace(handle, std::move(array));
  return true;
}

void TextureTracker::created(const Context& context, std::uint64_t handle, const CUDA_RESOURCE_DESC& resource,
                             const CUDA_TEXTURE_DESC* sampling, const CUDA_RESOURCE_VIEW_DESC* view) {
  if (!observer_.takes_snapshots()) return;
  capture::Texture texture{0, context.record.id, handle, sampling == nullptr};
  texture.resource = without_handles(resource);
  if (sampling != nullptr) texture.sampling = copy_of(object_bytes(*sampling));
  if (view != nullptr) texture.view = copy_of(object_bytes(*view));

  Object object{0, texture.surface};
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) object.address = resource.res.linear.devPtr;
  if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) object.address = resource.res.pitch2D.devPtr;
  if (resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) object.array = resource.res.mipmap.hMipmappedArray;
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    const std::lock_guard lock{mutex_};
    const auto part = parts_.find(resource.res.array.hArray);
    if (part != parts_.end()) texture.level = part->second.level;
    object.array = texture.level ? part->second.whole : resource.res.array.hArray;
  }
  const bool mipmapped = texture.level || resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  if (object.array != nullptr && !use_array(context, object.array, mipmapped)) return;

  const std::lock_guard lock{mutex_};
  if (object.array != nullptr) {
    Array& array = arrays_.at(object.array);
    array.surfaces += object.surface;
    texture.array = array.allocation;
    object.address = array.copy;
  }
  object.id = texture.id = allocations_.new_id();
  objects_[{&context, handle}] = object;
  observer_.texture_created(texture);
}

TextureTracker::Objects::iterator TextureTracker::drop(Objects::iterator object) {
  if (const auto array = arrays_.find(object->second.array); array != arrays_.end())
    array->second.surfaces -= object->second.surface;
  observer_.texture_destroyed(object->second.id);
  return objects_.erase(object);
}

void TextureTracker::destroying(const Context* context, std::uint64_t handle) {
  const std::lock_guard lock{mutex_};
  if (const auto object = objects_.find({context, handle}); object != objects_.end()) drop(object);
}

void TextureTracker::is_level(CUarray array, CUmipmappedArray whole, unsigned level) {
  const std::lock_guard lock{mutex_};
  parts_[array] = {whole, level};
}

void TextureTracker::belongs_to(const void* array, CUgraphicsResource resource) {
  const std::lock_guard lock{mutex_};
  parts_.try_emplace(array, Part{resource, std::nullopt});
}

// Itself, its parts, and theirs.
std::vector<const void*> TextureTracker::parts_of(const void* whole) const {
  std::vector<const void*> all{whole};
  for (std::size_t i = 0; i < all.size(); ++i)
    for (const auto& [handle, part] : parts_)
      if (part.whole == all[i] && handle != whole) all.push_back(handle);
  return all;
}

void TextureTracker::set_mapped(CUgraphicsResource resource, bool mapped) {
  const std::lock_guard lock{mutex_};
  for (const void* handle : parts_of(resource)) {
    const auto array = arrays_.find(handle);
    if (array != arrays_.end()) array->second.mapped = array->second.stale = mapped;
  }
}

void TextureTracker::destroying(const void* handle) {
  std::unique_lock lock{mutex_};
  const std::vector<const void*> parts = parts_of(handle);
  for (const void* part : parts) parts_.erase(part);
  free_copies(parts, lock);
}

void TextureTracker::free_copies(std::span<const void* const> handles, std::unique_lock<std::mutex>& lock) {
  std::vector<Array> gone;
  for (const void* handle : handles) {
    auto array = arrays_.extract(handle);
    if (array.empty()) continue;
    gone.push_back(std::move(array.mapped()));
    for (auto object = objects_.begin(); object != objects_.end();)
      object = object->second.array == handle ? drop(object) : std::next(object);
  }
  lock.unlock();
  for (const Array& array : gone) {
    allocations_.release({array.copy, 1});
    const ScopedContext scope{device_, array.context->handle};
    device_.cuMemFree_v2(array.copy);
  }
}

bool TextureTracker::give_up_copies(const Context* context, std::uint64_t wanted) {
  constexpr std::uint64_t kPage = 2 << 20;
  const std::lock_guard creating{creating_};
  std::size_t room = 0;
  std::size_t total = 0;
  device_.cuMemGetInfo_v2(&room, &total);
  std::unique_lock lock{mutex_};
  std::vector<const void*> handles;
  for (const auto& [handle, array] : arrays_) {
    if (context != nullptr && array.context->record.device != context->record.device) continue;
    handles.push_back(handle);
    room += round_up(*array.levels.linear_size(), kPage);
  }
  if (handles.empty() || room < wanted) return false;
  observer_.unsupported(kNoRoomForCopy);
  free_copies(handles, lock);
  return true;
}

void TextureTracker::context_ended(const Context& context) {
  const std::lock_guard lock{mutex_};
  for (auto object = objects_.lower_bound({&context, 0}); object != objects_.end() && object->first.first == &context;)
    object = drop(object);
  std::erase_if(parts_, [&](const auto& entry) {
    const auto whole = arrays_.find(entry.second.whole);
    return whole != arrays_.end() && whole->second.context == &context;
  });
  std::erase_if(arrays_, [&](const auto& entry) { return entry.second.context == &context; });
}

bool TextureTracker::copy_arrays(const Stream& stream, const std::function<bool(const Array&)>& wanted) {
  const std::lock_guard lock{mutex_};
  bool copied = false;
  for (auto& [handle, array] : arrays_) {
    if (array.context != stream.context || !array.mapped || !wanted(array)) continue;
    array.levels.copy(ArrayLevels::Direction::to_linear, array.copy, stream.handle);
    array.stale = false;
    copied = true;
  }
  return copied;
}

void TextureTracker::attach(LaunchDetails& launch, const Stream& stream) {
  const std::lock_guard lock{mutex_};
  for (const auto& [key, object] : objects_)
    if (key.first == stream.context) launch.roots.push_back(object.address);
  launch.copy_arrays = [this, stream](bool all) {
    return copy_arrays(stream, [&](const Array& array) { return all || array.stale; });
  };
  launch.finish = [this, stream] {
    copy_arrays(stream, [](const Array& array) { return array.surfaces != 0; });
    return std::vector<capture::Allocation>{};
  };
}

}  // namespace reprise::interpose
