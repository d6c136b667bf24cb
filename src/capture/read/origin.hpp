#pragma once

#include "capture/read/capture.hpp"

namespace reprise::capture {

// Where in the program a launch comes from, as far as the capture tells.
struct Origin {
  std::vector<std::string> ranges{};
  Site site{};
  std::optional<std::uint64_t> iteration{};
  REPRISE_FIELDS(ranges, site, iteration)
};

inline Origin origin_of(const Process& process, const Launch& launch) {
  const Site* site = process.site(launch);
  return {launch.ranges, site != nullptr ? *site : Site{},
          launch.graph ? std::optional{launch.graph->launch + 1} : launch.iteration};
}

}  // namespace reprise::capture
