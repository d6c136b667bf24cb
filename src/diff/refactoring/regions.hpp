#pragma once

// The parts of two runs in which they launch different kernels, and the calls of modules around those.

#include "diff/timeline/work_diff.hpp"

namespace reprise::diff {

// Work in each run, between two pieces that both have.
struct Region {
  std::array<std::uint32_t, 2> begin{};
  std::array<std::uint32_t, 2> end{};
  std::optional<std::string> module{};  // the innermost that has all its launches

  bool holds(std::size_t run, std::uint32_t work) const { return begin.at(run) <= work && work < end.at(run); }
  auto operator<=>(const Region&) const = default;
};

class Regions {
 public:
  // There are none unless both runs have blocks, and their launches in one order.
  Regions(const Timelines& runs, const Alignment& alignment);

  // The smallest, in order: no launch in one is in both runs.
  const std::vector<Region>& changed() const { return changed_; }
  const Region* changed_at(std::size_t run, std::uint32_t work) const;
  // The whole call of that module, which is the region's or one around it.
  Region call_around(const Region& region, const std::string& module) const;
  // Its parts for each module right inside its own, if both runs call the same ones in turn.
  std::vector<Region> by_module(const Region& region) const;
  // Whether both runs have it, as the same build of a kernel or as a copy to the host.
  bool is_common(std::size_t run, std::uint32_t work) const { return is_common_.at(run)[work]; }

 private:
  void add_changed(const Region& region);
  // Sets its module, and says whether it has any launch.
  bool find_module(Region& region) const;
  // Divides it where the key of a launch changes, if both runs have the same keys in turn.
  std::vector<Region> divide(const Region& region, const std::function<std::string(const Work&)>& key_of) const;

  Timelines runs_;
  std::array<std::vector<bool>, 2> is_common_;
  std::vector<std::array<std::uint32_t, 2>> common_;
  std::vector<Region> changed_;
};

// "blocks.0" for "blocks.0.attention". The outermost, whose path is empty, has none.
std::optional<std::string> parent_module(const std::string& module);

}  // namespace reprise::diff
