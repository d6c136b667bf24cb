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

inline Origin origin_of(const Labels& labels, const Launch& launch) {
  const Site* site = labels.site(launch.site);
  return {launch.ranges, site != nullptr ? *site : Site{},
          launch.graph ? std::optional{launch.graph->launch + 1} : launch.iteration};
}

inline Origin origin_of(const Labels& labels, const Call& copy) {
  const Site* site = labels.site(copy.site);
  return {{}, site != nullptr ? *site : Site{}, copy.iteration};
}

template <class Work>
Origin origin_of(const Process& process, const Work& work) {
  return origin_of(process.labels(), work);
}

}  // namespace reprise::capture
