#include <gmock/gmock.h>

#include <random>

#include "diff/timeline/edit_script.hpp"

namespace reprise::test {
namespace {

using diff::Edit;
using Pairs = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

// The numbers of the entries that are paired.
Pairs aligned(diff::Window first, diff::Window second) {
  for (diff::Window* window : {&first, &second})
    for (diff::Entry& entry : window->entries) entry.build = entry.name;
  Pairs pairs;
  while (!first.entries.empty() || !second.entries.empty()) {
    const bool agree =
        !first.entries.empty() && !second.entries.empty() && first.entries[0].name == second.entries[0].name;
    const std::deque<Edit> edits = agree ? std::deque{Edit::pair} : edits_to_next_match(first, second, true);
    if (edits.empty()) return {};
    for (const Edit edit : edits) {
      if (edit == Edit::pair) pairs.emplace_back(first.entries.at(0).number, second.entries.at(0).number);
      if (edit != Edit::second_only) first.entries.erase(first.entries.begin());
      if (edit != Edit::first_only) second.entries.erase(second.entries.begin());
    }
  }
  return pairs;
}

// The launches of a layer repeat, so a run matches itself at many shifts.
TEST(Alignment, FindsEachLaunchsTwinAmongRepeatedLayers) {
  const capture::Kernel usual{0, {}, {}, {{0, 8}}};
  const capture::Kernel extra{0, {}, {}, {{0, 4}}};
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random{seed};
    diff::Window first;
    diff::Window second;
    Pairs twins;
    for (std::uint32_t number = 0; number < 150; ++number) {
      const diff::Entry entry{number, number, &usual, number % 13};
      const unsigned change = number % 10 == 5 ? random() % 4 : 0;
      first.entries.push_back(entry);
      if (change == 1) continue;
      if (change == 2) second.entries.insert(second.entries.end(), 1 + random() % 20, {999, 0, &extra, 100});
      second.entries.push_back(entry);
      if (change == 3) second.entries.back().name += 200;
      twins.emplace_back(number, number);
    }
    ASSERT_EQ(aligned(first, second), twins) << "seed " << seed;
  }
}

TEST(Alignment, AKernelAmongEqualOnesIsRenamedAndShiftsNone) {
  const capture::Kernel kernel;
  diff::Window first;
  Pairs twins;
  for (std::uint64_t number = 0; number < 30; ++number) {
    first.entries.push_back({number, number, &kernel, 0});
    twins.emplace_back(number, number);
  }
  diff::Window second = first;
  second.entries[10].name = second.entries[11].name = 1;
  EXPECT_EQ(aligned(first, second), twins);
}

}  // namespace
}  // namespace reprise::test
