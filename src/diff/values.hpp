#pragma once

// The values that one launch was given and wrote.

#include "capture/selection.hpp"
#include "diff/buffers.hpp"
#include "numeric/statistics.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::diff {

// Of the elements that the launch changed. The capture must have bytes.
numeric::Statistics written_statistics(const LaunchBuffers& buffers, const Buffer& buffer);
// Of its first elements before the launch. Nothing says where a buffer ends, so these may include its neighbours.
numeric::Statistics passed_statistics(const LaunchBuffers& buffers, const Buffer& buffer);

// The first element that a launch changed to NaN or an infinity.
struct NonFinite {
  LaunchId id;
  std::string symbol;
  std::vector<std::string> ranges;
  std::optional<std::uint32_t> argument;
  std::string allocation;
  numeric::TypeGuess type;
  std::uint64_t element = 0;
  std::string value;
  std::uint64_t count = 0;
  std::optional<std::uint32_t> tainted_argument{};  // one that led to a NaN or +Inf already
};

struct NanSearch {
  std::optional<NonFinite> first;       // NaN or +Inf, in the process where it comes after the fewest launches
  std::optional<NonFinite> first_mask;  // -Inf alone, which masks and maxima begin with
  std::uint64_t searched = 0;
  std::uint64_t without_bytes = 0;
};

NanSearch find_first_nan(const capture::Capture& capture, const capture::Selection& selection, const Rules& rules,
                         const std::function<void()>& progress);

}  // namespace reprise::diff
