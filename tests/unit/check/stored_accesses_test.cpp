#include <gmock/gmock.h>

#include <fstream>

#include "base/json.hpp"
#include "capture/read/cursor.hpp"
#include "check/checker.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

// As if every byte that a launch read decided all that it wrote.
struct EveryReadMatters final : checking::Experiments {
  ByteSet writes;

  Influence poison(const ByteSet& /*bytes*/, const ByteSet& /*indices*/) override { return {writes}; }
  bool only_moves(const ByteSet& /*bytes*/, const ByteSet& /*changes*/) override { return false; }
  Influence overlap(const ByteSet& /*late*/, const ByteSet& /*stale*/) override { return {writes}; }
  std::vector<std::uint64_t> pointers_in(const ByteSet& /*bytes*/) override { return {}; }
};

TEST(StoredAccesses, GiveTheThreePlantedBugsAndNothingInTheHealthyStep) {
  const capture::Capture stored{test_folder() / "accesses/capture"};
  std::ifstream lines{test_folder() / "accesses/accesses.jsonl"};
  capture::Cursor cursor{stored.processes().front()};
  const analysis::Rules rules{{}};
  results::CheckResult result;
  checking::Checker checker{0, cursor, rules, {}, result};
  EveryReadMatters experiments;
  while (const auto record = cursor.next_record()) {
    checker.follow(*record);
    if (!std::holds_alternative<capture::Launch>(*record)) continue;
    std::string line;
    ASSERT_TRUE(std::getline(lines, line));
    checking::Observation seen;
    decode(Json::parse(line).at("seen"), seen);
    experiments.writes = seen.accesses.writes;
    checker.add_launch(seen, experiments);
  }
  checker.finish(true);

  using results::FindingKind;
  using testing::Pair;
  std::vector<std::pair<FindingKind, std::uint32_t>> found;
  found.reserve(result.findings.size());
  for (const results::Finding& finding : result.findings)
    found.emplace_back(finding.kind, finding.side.work.origin.site.python.value().line);
  EXPECT_THAT(found, testing::UnorderedElementsAre(Pair(FindingKind::out_of_bounds, 18),
                                                   Pair(FindingKind::uninitialised, 22), Pair(FindingKind::race, 27)));
}

}  // namespace
}  // namespace reprise::test
