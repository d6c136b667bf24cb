#pragma once

#include <string_view>

#include "base/bytes.hpp"

namespace reprise::image {

// The instructions in a kernel that tell what a trace of its accesses may lack, and how it is ordered.
struct Instructions {
  bool copies_async = false;
  bool loads_by_tma = false;
  bool stores_by_tma = false;
  bool reduces_by_tma = false;
  bool reads_textures = false;  // or surfaces
  bool writes_surfaces = false;
  bool releases_dependents = false;  // it lets a dependent launch start before it has ended
  bool waits_first = false;          // for the launch that it depends on, before it does so
  bool orders_blocks = false;        // it has a fence, a volatile load or a cluster's barrier, so it may
  bool has_atomics = false;
};

// With those of every function that the kernel may call.
Instructions instructions_of(ByteView cubin, std::string_view symbol);

}  // namespace reprise::image
