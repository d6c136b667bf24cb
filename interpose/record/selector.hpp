#pragma once

#include <atomic>
#include <vector>

#include "device/fast_path.hpp"
#include "image/kernel_name.hpp"
#include "options/record_options.hpp"
#include "record/annotations/open_ranges.hpp"

namespace reprise::interpose {

// Decides which launches are recorded: --profiler-range, the filter and --nvtx match, then --skip and --count cut.
class Selector {
 public:
  explicit Selector(const options::RecordOptions& options)
      : pattern_{options.filter.kernel},
        range_pattern_{options.nvtx},
        needs_nvtx_{!options.nvtx.empty()},
        skip_{options.skip},
        count_{options.count},
        needs_range_{options.profiler_range},
        is_paused_{options.paused},
        has_wanted_kernel_{options.filter.kernel.empty()} {}

  bool matches(const capture::Kernel& kernel) {
    const bool is_wanted = pattern_.matches(kernel.symbol);
    if (is_wanted) has_wanted_kernel_ = true;
    return is_wanted;
  }
  bool may_select_soon() const { return has_wanted_kernel_ && !selects_nothing(); }

  void set_inside_range(bool inside) { inside_range_ = inside; }
  // Once the program has said so, it outweighs --paused and --profiler-range.
  static void set_by_program(bool inside) { by_program = inside ? ByProgram::inside : ByProgram::outside; }
  bool is_paused() const { return is_paused_ && by_program != ByProgram::inside; }
  // Returns whether it was paused.
  bool resume() {
    const FastPath::Suspension suspension;
    return is_paused_.exchange(false);
  }
  bool selects_nothing() const { return is_outside() || (count_ && matched_ >= skip_ && matched_ - skip_ >= *count_); }

  enum class Choice { no_match, passed_over, selected };
  // A graph that is one step matches if any kernel that it contains does.
  template <class IsAtSite>
  Choice choose(const Kernel& kernel, std::span<const Kernel* const> contains, const IsAtSite& is_at_site) {
    if (is_outside()) return Choice::no_match;
    if (!kernel.is_wanted && std::ranges::none_of(contains, &Kernel::is_wanted)) return Choice::no_match;
    if (needs_nvtx_ && !OpenRanges::any_matches(range_pattern_)) return Choice::no_match;
    if (!is_at_site()) return Choice::no_match;
    const std::uint64_t place = matched_++;
    return place >= skip_ && (!count_ || place - skip_ < *count_) ? Choice::selected : Choice::passed_over;
  }

  // A launch that the driver refused is no launch.
  void take_back(Choice choice) { matched_ -= choice != Choice::no_match; }

 private:
  enum class ByProgram { unsaid, inside, outside };
  static constinit inline std::atomic<ByProgram> by_program = ByProgram::unsaid;

  bool is_outside() const {
    if (const ByProgram said = by_program; said != ByProgram::unsaid) return said == ByProgram::outside;
    return is_paused_ || (needs_range_ && !inside_range_);
  }

  KernelPattern pattern_;
  KernelPattern range_pattern_;
  bool needs_nvtx_;
  std::uint64_t skip_;
  std::optional<std::uint64_t> count_;
  bool needs_range_;
  std::atomic<bool> is_paused_;
  std::atomic<bool> has_wanted_kernel_;
  std::atomic<bool> inside_range_ = false;
  std::atomic<std::uint64_t> matched_ = 0;
};

}  // namespace reprise::interpose
