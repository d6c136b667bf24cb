#include "diff/runs/run_reader.hpp"

namespace reprise::diff {

RunReader::Place& RunReader::at(std::uint64_t number) {
  using Result = analysis::Writer::Result;
  constexpr std::size_t kMostPlaces = 32;
  const auto reached = [](const Place& place) { return place.cursor.launch().number; };
  auto best = places_.end();
  for (auto place = places_.begin(); place != places_.end(); ++place)
    if (reached(*place) < number && (best == places_.end() || reached(*place) > reached(*best))) best = place;
  if (best == places_.end()) {
    if (places_.size() == kMostPlaces) places_.pop_back();
    best = places_.emplace(places_.begin(), process_, places_.empty() ? 0 : number);
  }
  places_.splice(places_.begin(), places_, best);
  Place& place = *best;
  do {
    // A launch that this cursor did not compare may have made any difference.
    if (!place.cursor.after().chunks.empty())
      place.writers.add_launch(
          place.cursor,
          place.result.value_or(accepted_.contains(reached(place)) ? Result::accepted : Result::different));
    place.result.reset();
    if (!place.cursor.next())
      fail<capture::Damage>("{} lacks launch {}; record the capture again", process_.files().journal().string(),
                            number);
    place.writers.add_before(place.cursor);
  } while (reached(place) < number);
  return place;
}

}  // namespace reprise::diff
