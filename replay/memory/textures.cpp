#include "replay/memory/textures.hpp"

#include <algorithm>

namespace reprise::replay {

using capture::Texture;

namespace {

constexpr std::uint64_t kMostHandles = 1 << 20;
// The driver does not always give the lowest that is free.
constexpr std::size_t kMostMisses = 1024;

}  // namespace

// A program may keep an object whose memory it has freed, as long as no kernel uses it.
bool Textures::is_usable(const Texture& texture) const {
  const auto resource = load<CUDA_RESOURCE_DESC>(texture.resource);
  const CUdeviceptr address =
      resource.resType == CU_RESOURCE_TYPE_LINEAR ? resource.res.linear.devPtr : resource.res.pitch2D.devPtr;
  const capture::Allocation* memory =
      texture.array ? cursor_.memory().find(*texture.array) : cursor_.memory().holding(address);
  return texture.context == cursor_.launch().context && memory != nullptr && cursor_.in_scope(*memory);
}

void Textures::destroy_object(const Texture& texture, std::uint64_t handle) const {
  texture.surface ? gpu_.device.cuSurfObjectDestroy(handle) : gpu_.device.cuTexObjectDestroy(handle);
}

void Textures::drop_freed() {
  std::erase_if(objects_, [&](const auto& entry) {
    const bool is_gone = !cursor_.memory().textures().contains(entry.first) || !is_usable(entry.second);
    if (is_gone) destroy_object(entry.second, entry.second.handle);
    return is_gone;
  });
  std::erase_if(arrays_, [&](const auto& entry) {
    const auto& [id, array] = entry;
    if (cursor_.memory().find(id) != nullptr) return false;
    array.mipmapped != nullptr ? gpu_.device.cuMipmappedArrayDestroy(array.mipmapped)
                               : gpu_.device.cuArrayDestroy(array.levels.handle(0));
    return true;
  });
}

const Textures::Array& Textures::array_of(const Texture& texture) {
  const capture::Allocation& copy = *cursor_.memory().find(texture.array.value());
  if (const auto found = arrays_.find(copy.id); found != arrays_.end()) return found->second;
  if (!copy.array) fail("texture {} is over an allocation that is no array", texture.handle);
  const capture::ArrayShape& recorded = *copy.array;
  const CUDA_ARRAY3D_DESCRIPTOR shape = array_descriptor(recorded);

  CUarray plain = nullptr;
  CUmipmappedArray mipmapped = nullptr;
  gpu_.check(recorded.levels ? gpu_.device.cuMipmappedArrayCreate(&mipmapped, &shape, *recorded.levels)
                             : gpu_.device.cuArray3DCreate_v2(&plain, &shape),
             "create an array");
  Array array{mipmapped, recorded.levels ? ArrayLevels{gpu_.device, mipmapped} : ArrayLevels{gpu_.device, plain}};
  if (array.levels.linear_size() != copy.size) fail("an array is not of the size that was recorded");
  return arrays_.emplace(copy.id, std::move(array)).first->second;
}

std::uint64_t Textures::create_object(const Texture& texture) {
  auto resource = load<CUDA_RESOURCE_DESC>(texture.resource);
  if (resource.resType == CU_RESOURCE_TYPE_ARRAY || resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) {
    if (!texture.array) fail("texture {} has no array", texture.handle);
    const Array& array = array_of(texture);
    if (texture.level >= array.levels.count()) fail("texture {} is over a level that its array lacks", texture.handle);
    if (resource.resType == CU_RESOURCE_TYPE_ARRAY)
      resource.res.array.hArray = array.levels.handle(texture.level.value_or(0));
    if (resource.resType != CU_RESOURCE_TYPE_ARRAY) resource.res.mipmap.hMipmappedArray = array.mipmapped;
  }
  unsigned long long handle = 0;
  if (texture.surface) {
    gpu_.check(gpu_.device.cuSurfObjectCreate(&handle, &resource), "create a surface object");
    return handle;
  }
  const auto sampling = load<CUDA_TEXTURE_DESC>(texture.sampling);
  const auto view = texture.view.empty() ? CUDA_RESOURCE_VIEW_DESC{} : load<CUDA_RESOURCE_VIEW_DESC>(texture.view);
  gpu_.check(gpu_.device.cuTexObjectCreate(&handle, &resource, &sampling, texture.view.empty() ? nullptr : &view),
             "create a texture object");
  return handle;
}

std::uint64_t Textures::create_placeholder() {
  constexpr std::size_t kSize = 1024;
  if (placeholder_memory_ == 0) placeholder_memory_ = gpu_.allocate(kSize);
  CUDA_RESOURCE_DESC resource{};
  resource.resType = CU_RESOURCE_TYPE_LINEAR;
  resource.res.linear = {placeholder_memory_, CU_AD_FORMAT_FLOAT, 1, kSize};
  const CUDA_TEXTURE_DESC sampling{};
  CUtexObject handle = 0;
  gpu_.check(gpu_.device.cuTexObjectCreate(&handle, &resource, &sampling, nullptr), "create a texture object");
  return handle;
}

void Textures::hold_free_handles() {
  if (!highest_handle_) {
    highest_handle_ = 0;
    for (capture::JournalReader journal = cursor_.process().journal(); const auto record = journal.next();)
      if (const auto* texture = std::get_if<Texture>(&*record); texture != nullptr && texture->handle < kMostHandles)
        highest_handle_ = std::max(*highest_handle_, texture->handle);
  }
  await_freed_handles();
  std::vector<std::uint64_t> beyond;
  while (placeholders_.size() + objects_.size() < *highest_handle_ && beyond.size() < kMostMisses) {
    const std::uint64_t handle = create_placeholder();
    if (handle <= *highest_handle_) placeholders_.insert(handle);
    if (handle > *highest_handle_) beyond.push_back(handle);
  }
  for (const std::uint64_t handle : beyond) gpu_.device.cuTexObjectDestroy(handle);
}

// The driver keeps a freed handle back while work that was queued before might use it.
void Textures::await_freed_handles() const { gpu_.check(gpu_.device.cuCtxSynchronize(), "create a texture object"); }

void Textures::create_at_its_handle(const Texture& texture) {
  if (texture.array) array_of(texture);
  await_freed_handles();
  if (placeholders_.erase(texture.handle) != 0) gpu_.device.cuTexObjectDestroy(texture.handle);
  std::vector<std::uint64_t> misses;
  std::uint64_t handle = 0;
  while (misses.size() < kMostMisses && (handle = create_object(texture)) != texture.handle) {
    misses.push_back(handle);
    await_freed_handles();
  }
  for (const std::uint64_t miss : misses) destroy_object(texture, miss);
  if (handle != texture.handle)
    fail("the driver does not give out the texture or surface handle {} again", texture.handle);
  objects_[texture.id] = texture;
}

// Handles sit in arguments and memory, so no other will do. They are small numbers from one sequence, of which the
// driver takes some for itself, as when it first copies an array. So placeholders hold every one that the process used.
void Textures::create() {
  const std::size_t known = objects_.size();
  drop_freed();
  if (objects_.size() != known || (!highest_handle_ && !cursor_.memory().textures().empty())) hold_free_handles();
  for (const auto& [id, texture] : cursor_.memory().textures())
    if (!objects_.contains(id) && is_usable(texture)) create_at_its_handle(texture);
}

void Textures::enter() const {
  for (const auto& [id, array] : arrays_)
    if (const capture::Allocation* copy = cursor_.memory().find(id); cursor_.in_scope(*copy))
      array.levels.copy(ArrayLevels::Direction::from_linear, copy->address, gpu_.stream);
}

void Textures::leave() const {
  std::set<std::uint32_t> writable;
  for (const auto& [id, texture] : objects_)
    if (texture.surface && texture.array) writable.insert(*texture.array);
  for (const std::uint32_t id : writable)
    if (const auto array = arrays_.find(id); array != arrays_.end())
      array->second.levels.copy(ArrayLevels::Direction::to_linear, cursor_.memory().find(id)->address, gpu_.stream);
}

}  // namespace reprise::replay
