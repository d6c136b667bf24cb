#pragma once

// The NaNs and infinities that launches write.

#include "capture/selection.hpp"
#include "diff/buffers.hpp"
#include "numeric/nonfinite.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::diff {

// The first element of a buffer that a launch changed to NaN or an infinity.
struct NonFinite {
  LaunchId id{};
  std::string symbol;
  std::vector<std::string> ranges;
  std::optional<std::uint32_t> argument;
  std::string allocation;
  numeric::TypeGuess type;
  std::uint64_t element = 0;
  std::string value;
  bool is_nan = false;
  std::uint64_t count = 0;
  std::optional<std::uint32_t> tainted_argument{};  // one that led to such a value already
};

// Gives the float types in which a chunk may hold what is looked for. It spares reading the others.
using ChunkFilter = std::function<numeric::TypeSet(Hash)>;

// In the first buffer that has any. The launch must have bytes on both sides. It leaves the process of `id` at 0.
std::optional<NonFinite> find_nonfinite(const Buffers& buffers, numeric::NonFiniteKinds kinds,
                                        const ChunkFilter& filter = {});

struct NanSearch {
  std::optional<NonFinite> first;       // NaN or +Inf, in the process where it comes after the fewest launches
  std::optional<NonFinite> first_mask;  // -Inf alone, which masks and maxima begin with
  std::uint64_t searched = 0;
  std::uint64_t without_bytes = 0;
};

NanSearch find_first_nan(const capture::Capture& capture, const capture::Selection& selection, const Rules& rules,
                         const std::function<void()>& progress);

}  // namespace reprise::diff
