#include "diff/timeline/edit_script.hpp"

#include <algorithm>
#include <unordered_map>

namespace reprise::diff {
namespace {

using Entries = std::span<const Entry>;

constexpr std::size_t kRunLength = 4;
constexpr std::size_t kLargestTable = 1 << 22;
constexpr std::size_t kBlindStretch = 128;

std::uint64_t key_of(const Entry& entry) { return (std::uint64_t{entry.module} << 32 | entry.build) + 1; }

// A hash of the names from each place on. The end of a run counts as a name.
std::vector<std::uint64_t> runs_in(const Window& window) {
  const std::size_t size = window.entries.size();
  std::vector<std::uint64_t> runs(window.beyond == 0 ? size + 1 : size - std::min(size, kRunLength - 1));
  for (std::size_t at = 0; at < runs.size(); ++at)
    for (std::size_t i = at; i < at + kRunLength; ++i)
      runs[at] = (runs[at] + (i < size ? key_of(window.entries[i]) : 0)) * 0x9e3779b97f4a7c15;
  return runs;
}

using Match = std::pair<std::size_t, std::size_t>;  // how many entries of each window lie before it

// Layers repeat, so the runs agree at many shifts. The best match passes over the fewest launches, with a small
// preference for one that leaves as many in both runs: that tells a renamed kernel from an added one.
std::optional<Match> nearest_match(const Window& first, const Window& second) {
  constexpr std::int64_t kMostPreference = 4;
  const std::array runs{runs_in(first), runs_in(second)};
  const auto excess =
      static_cast<std::int64_t>(first.entries.size() + first.beyond - second.entries.size() - second.beyond);
  std::optional<Match> best;
  std::int64_t least_cost = INT64_MAX;
  const auto consider = [&](std::int64_t ours, std::int64_t theirs) {
    const std::int64_t imbalance = std::abs(excess - ours + theirs) - std::abs(excess);
    const std::int64_t cost = 8 * (ours + theirs) + 9 * std::clamp(imbalance, -kMostPreference, kMostPreference);
    if (cost < least_cost) std::tie(least_cost, best) = std::pair{cost, Match(ours, theirs)};
  };
  std::array<std::unordered_map<std::uint64_t, std::vector<std::int64_t>>, 2> places;
  for (std::int64_t reach = 0;
       reach < std::max(std::ssize(runs[0]), std::ssize(runs[1])) && 8 * reach - 9 * kMostPreference < least_cost;
       ++reach) {
    for (const std::size_t side : {0, 1}) {
      if (reach >= std::ssize(runs.at(side))) continue;
      const std::uint64_t run = runs.at(side)[reach];
      if (auto& own = places.at(side)[run]; std::ssize(own) <= kMostPreference) own.push_back(reach);
      for (const std::int64_t other : places.at(1 - side)[run])
        side == 0 ? consider(reach, other) : consider(other, reach);
    }
  }
  return best;
}

// 0 if they are not to be paired. A kernel that stands where another stood has been renamed.
int worth_of_pair(const Entry& ours, const Entry& theirs, bool fill_equal_gaps) {
  // The layers of a model launch the same kernels.
  if (ours.module != theirs.module && ours.module != 0 && theirs.module != 0) return 0;
  if (ours.name == theirs.name) return (ours.shape == theirs.shape ? 12 : 8) + (ours.build == theirs.build ? 4 : 0);
  const auto size = &capture::Parameter::size;
  if (std::ranges::equal(ours.kernel->parameters, theirs.kernel->parameters, {}, size, size))
    return ours.shape == theirs.shape ? 4 : 2;
  return fill_equal_gaps ? 1 : 0;
}

std::deque<Edit> best_edits(Entries ours, Entries theirs) {
  const std::size_t width = theirs.size() + 1;
  const bool are_equally_long = ours.size() == theirs.size();
  std::deque<Edit> edits;
  if ((ours.size() + 1) * width > kLargestTable) {
    edits.assign(ours.size(), are_equally_long ? Edit::pair : Edit::first_only);
    if (!are_equally_long) edits.insert(edits.end(), theirs.size(), Edit::second_only);
    return edits;
  }
  // The most that pairs from each two places on can be worth.
  std::vector<int> best((ours.size() + 1) * width);
  const auto by_pairing = [&](std::size_t i, std::size_t j) {
    const int worth = worth_of_pair(ours[i], theirs[j], are_equally_long);
    return worth == 0 ? -1 : worth + best[(i + 1) * width + j + 1];
  };
  for (std::size_t i = ours.size(); i-- > 0;)
    for (std::size_t j = theirs.size(); j-- > 0;)
      best[i * width + j] = std::max({by_pairing(i, j), best[(i + 1) * width + j], best[i * width + j + 1]});
  for (std::size_t i = 0, j = 0; i < ours.size() || j < theirs.size();) {
    const int here = best[i * width + j];
    const Edit edit = i < ours.size() && j < theirs.size() && by_pairing(i, j) == here ? Edit::pair
                      : i < ours.size() && best[(i + 1) * width + j] == here           ? Edit::first_only
                                                                                       : Edit::second_only;
    edits.push_back(edit);
    i += edit != Edit::second_only;
    j += edit != Edit::first_only;
  }
  return edits;
}

}  // namespace

std::deque<Edit> edits_to_next_match(const Window& first, const Window& second, bool is_last_try) {
  const Entries ours{first.entries};
  const Entries theirs{second.entries};
  if (const auto match = nearest_match(first, second)) {
    auto [our_gap, their_gap] = *match;
    // Of the same launch many times over, as in an autotuner's trials, the first ones stand for each other.
    const auto repeats = [](Entries run, std::size_t at) {
      return at > 1 && at < run.size() && key_of(run[at - 1]) == key_of(run[at]) && run[at - 1].shape == run[at].shape;
    };
    while (their_gap == 0 && repeats(ours, our_gap)) --our_gap;
    while (our_gap == 0 && repeats(theirs, their_gap)) --their_gap;
    std::deque<Edit> edits = best_edits(ours.first(our_gap), theirs.first(their_gap));
    if (our_gap < ours.size()) edits.push_back(Edit::pair);
    return edits;
  }
  if (!is_last_try) return {};
  // The later half is left open, since the tables were cut at no good place.
  std::deque<Edit> edits = best_edits(ours.first(std::min(kBlindStretch, ours.size())),
                                      theirs.first(std::min(kBlindStretch, theirs.size())));
  edits.resize((edits.size() + 1) / 2);
  return edits;
}

}  // namespace reprise::diff
