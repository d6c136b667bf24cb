#pragma once

#include <map>
#include <set>

#include "capture/read/cursor.hpp"
#include "replay/memory/texture_references.hpp"

namespace reprise::replay {

// The recorded arrays, and the texture and surface objects with the handles that they had.
class Textures {
 public:
  Textures(const Gpu& gpu, const capture::Cursor& cursor) : gpu_{gpu}, cursor_{cursor} {}

  // Makes the objects that are live at the cursor's launch. Their memory must have been reserved.
  void create();
  // Fills the arrays from their restored linear copies, and afterwards copies back those that may have changed.
  void enter() const;
  void leave() const;

 private:
  struct Array {
    CUmipmappedArray mipmapped = nullptr;
    ArrayLevels levels;
  };

  bool is_usable(const capture::Texture& texture) const;
  void drop_freed();
  const Array& array_of(const capture::Texture& texture);
  std::uint64_t create_object(const capture::Texture& texture);
  std::uint64_t create_placeholder();
  void await_freed_handles() const;
  void hold_free_handles();
  void create_at_its_handle(const capture::Texture& texture);
  void destroy_object(const capture::Texture& texture, std::uint64_t handle) const;

  const Gpu& gpu_;
  const capture::Cursor& cursor_;
  std::map<std::uint32_t, Array> arrays_;
  std::map<std::uint32_t, capture::Texture> objects_;
  std::set<std::uint64_t> placeholders_;
  std::optional<std::uint64_t> highest_handle_;
  CUdeviceptr placeholder_memory_ = 0;
};

}  // namespace reprise::replay
