#pragma once

#include "capture/format/records.hpp"
#include "replay/worker/gpu.hpp"

namespace reprise::replay {

// `value` is repeated to fill 8 bytes.
void queue_fill(const Gpu& gpu, std::uint64_t at, const capture::Rows& rows, std::uint64_t value);
// A logged copy or memset, within memory that the replay has.
void queue_copy(const Gpu& gpu, const capture::Call& call);

}  // namespace reprise::replay
