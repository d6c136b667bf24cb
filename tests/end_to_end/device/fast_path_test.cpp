// Launches that are not selected go straight to the driver, until something has to be seen again.

#include <regex>

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class FastPath : public DriverTest {
 protected:
  void expect_recorded(const Words& ids, const std::string& seen) const {
    EXPECT_EQ(show().each("/id"), ids);
    EXPECT_EQ(show().at("/summary/seen"), seen);
    expect_all_exact(ids.size());
  }
};
using FastPathOnStandIn = StandInTest;

TEST_F(FastPathOnStandIn, FewOfItsLaunchesAndCopiesGoTheLongWay) {
  const auto long_ways = [&](const char* option, const char* value) {
    return std::stoul(record({"idling", "long_ways"}, {"--force", option, value}).out);
  };
  EXPECT_EQ(long_ways("--state", "none"), 93);
  EXPECT_LE(long_ways("--kernel", "add"), 9);
  EXPECT_LE(long_ways("--count", "1"), 9);
}

TEST_F(FastPathOnStandIn, ALaunchThatIsUnderWayAsItEndsIsStillWaitedFor) {
  EXPECT_THAT(record({"idling", "overtaking"}, {"--kernel", "add"}).out, HasSubstr("waited"));
}

TEST_F(FastPath, AWantedKernelIsRecordedEachTime) {
  record_unnoticed({"idling", "kernels"}, {"--kernel", "add"});
  expect_recorded({"0:10", "0:21", "0:32"}, "33");
}

TEST_F(FastPath, LaunchesAreCountedBeforeAndAfterTheSelectedOnes) {
  record_unnoticed({"idling", "kernels"}, {"--skip", "8", "--count", "2"});
  expect_recorded({"0:8", "0:9"}, "33");
}

TEST_F(FastPath, CallsAreLoggedInTheirPlaceAmongTheLaunches) {
  record_unnoticed({"idling", "kernels"}, {"--kernel", "add"});
  const std::string journal = read_text(scratch / "capture.reprise/process-0/journal.jsonl");
  const std::regex wanted{R"re("cuMemsetD32Async".*"size":(\d+)|"type":"launch")re"};
  Words found;
  for (std::sregex_iterator at{journal.begin(), journal.end(), wanted}, end; at != end; ++at) found.push_back((*at)[1]);
  Words expected;
  for (int words = 1; words <= 60; ++words) {
    expected.push_back(std::to_string(4 * words));
    if (words % 20 == 0) expected.emplace_back();
  }
  EXPECT_EQ(found, expected);
}

TEST_F(FastPath, EndsWithEachProfilerRange) {
  record_unnoticed({"idling", "ranges"}, {"--profiler-range"});
  expect_recorded({"0:10", "0:21", "0:32"}, "33");
}

TEST_F(FastPath, EndsWithTheTrigger) {
  environment["TRIGGERING"] = command();
  EXPECT_EQ(record({"idling", "trigger"}, {"--paused"}).status, 0);
  expect_recorded({"0:10"}, "11");
}

TEST_F(FastPath, WhatIsCapturedIntoAGraphIsNoLaunch) {
  record_unnoticed({"idling", "capture"}, {"--kernel", "add"});
  expect_recorded({"0:10"}, "11");
}

TEST_F(FastPath, ARefusedLaunchIsExplainedAndNotCounted) {
  EXPECT_THAT(record_unnoticed({"idling", "refusal"}, {"--kernel", "add"}).err, HasSubstr("refused a launch of fill"));
  expect_recorded({"0:10"}, "11");
}

TEST_F(FastPath, AHandleThatIsGivenOutAgainIsLookedUpAgain) {
  expect_round_trip({"idling", "unloads"}, 20, {"--kernel", "add"});
}

TEST_F(FastPath, OtherThreadsNeverRunIntoASelectedLaunch) {
  const Finished recorded = record({"idling", "threads"}, {"--kernel", "add"});
  ASSERT_EQ(recorded.status, 0) << recorded.err;
  EXPECT_EQ(show().at("/summary/seen"), std::to_string(std::stoul(recorded.out)));
  expect_all_exact(40);
}

}  // namespace
}  // namespace reprise::test
