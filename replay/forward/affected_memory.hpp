#pragma once

#include <boost/icl/interval_set.hpp>

#include "replay/forward/dependencies.hpp"

namespace reprise::replay {

// The bytes that the launches of some origins can have affected, as a pass goes through the log.
class AffectedMemory {
 public:
  using Range = capture::AddressRange;
  // Each with the memory that it writes without being given it.
  using Origins = std::map<Dependencies::Origin, std::vector<Range>>;

  AffectedMemory(std::span<const Dependencies::Operation> operations, const Origins& origins)
      : rest_{operations}, origins_{origins} {}

  // Follows the operations up to that place. Returns the affected bytes that new blocks have taken over meanwhile,
  // which no longer count as affected.
  std::vector<Range> advance(std::uint64_t place);
  bool affects_operation_at(std::uint64_t place) const { return last_affected_ == place; }
  bool overlaps(Range range) const;

 private:
  using Interval = boost::icl::right_open_interval<std::uint64_t>;
  using Set = boost::icl::interval_set<std::uint64_t, std::less, Interval>;

  std::vector<Range> parts_of(Range range) const;
  void spread(const Dependencies::Operation& work);

  std::span<const Dependencies::Operation> rest_;
  const Origins& origins_;
  Set affected_;
  std::optional<std::uint64_t> last_affected_;
};

}  // namespace reprise::replay
