#pragma once

#include <boost/icl/interval_set.hpp>

#include "replay/forward/dependencies.hpp"

namespace reprise::replay {

// The bytes that the launches of some kernels can have affected, as a pass goes through the log.
class AffectedMemory {
 public:
  using Range = capture::AddressRange;
  // Each with the memory that it writes without being given it.
  using Kernels = std::map<std::uint32_t, std::vector<Range>>;

  AffectedMemory(std::span<const Dependencies::Operation> operations, const Kernels& kernels)
      : rest_{operations}, kernels_{kernels} {}

  // Follows the operations up to that place. Returns the affected bytes that new blocks have taken over meanwhile.
  std::vector<Range> advance(std::uint64_t place);
  bool affects_operation_at(std::uint64_t place) const { return last_affected_ == place; }
  bool overlaps(Range range) const;
  // Those that a new block has taken over. They do not count as affected, although it may not have written them.
  std::vector<Range> leftovers_in(Range range) const;

 private:
  using Interval = boost::icl::right_open_interval<std::uint64_t>;
  using Set = boost::icl::interval_set<std::uint64_t, std::less, Interval>;

  static std::vector<Range> parts_of(const Set& set, Range range);
  void spread(const Dependencies::Operation& work);

  std::span<const Dependencies::Operation> rest_;
  const Kernels& kernels_;
  Set affected_;
  Set leftovers_;
  std::optional<std::uint64_t> last_affected_;
};

}  // namespace reprise::replay
