// Under --scope reachable, full scans find the writes that no launch's snapshots cover.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using AuditOnStandIn = StandInTest;

class Audit : public DriverTest {
 protected:
  Finished record_strays(const char* next, const char* state = "full") const {
    return record_unnoticed({"strays", next},
                            {"--force", "--profiler-range", "--scope", "reachable", "--state", state});
  }

  // Audits come by the clock, so the launches named may be fewer than these, but must hold the guilty one.
  void expect_stray(std::uint64_t most_next_launch) const {
    const Finished shown = show();
    EXPECT_EQ(shown.at("/processes/0/strays/0/offset"), "131072");
    EXPECT_EQ(shown.at("/processes/0/strays/0/chunks"), "2");
    EXPECT_THAT(shown.at("/processes/0/strays/0/first_launch"), testing::AnyOf("1", "2"));
    const std::uint64_t next_launch = std::stoul(shown.at("/processes/0/strays/0/next_launch"));
    EXPECT_GE(next_launch, 3);
    EXPECT_LE(next_launch, most_next_launch);
    EXPECT_EQ(occurrences(shown.at("/processes/0/strays"), "offset"), 1);
  }
};

TEST_F(Audit, TheLastScanFindsAStrayWriteAndTheCaptureNoLongerPasses) {
  const Finished recorded = record_strays("");
  EXPECT_THAT(recorded.err, HasSubstr("full scans checked 5 of them"));
  EXPECT_THAT(recorded.err, HasSubstr("changed in the 64 KiB from offset 131072 and beyond during launch"));
  expect_stray(5);
  EXPECT_EQ(replay().status, 3);
  const Finished compared = reprise({"diff", "--json", "capture.reprise", "capture.reprise"});
  EXPECT_EQ(compared.status, 3);
  EXPECT_THAT(compared.at("/not_compared/0"), HasSubstr("--scope all"));
}

TEST_F(Audit, AStrayIsFoundBeforeALaunchAFreeOrUnrecordedWorkCanHideIt) {
  for (const char* next : {"used", "freed", "exported", "unrecorded"}) {
    SCOPED_TRACE(next);
    record_strays(next, "digest");
    expect_stray(4);
  }
}

TEST_F(Audit, ALongRunIsAuditedOnTheWay) {
  record_strays("later");
  expect_stray(4);
}

TEST_F(Audit, ACopyExcusesNothingOnceAnAuditHasSeenIt) {
  record_strays("copied_before");
  expect_stray(5);
}

TEST_F(Audit, WithoutAScanAtTheEndNothingIsClaimed) {
  const Finished recorded = record({"strays", "abrupt"}, {"--scope", "reachable", "--count", "1", "--skip", "3"});
  EXPECT_THAT(recorded.err, HasSubstr("no full scan checked them"));
}

// On a GPU, one context cannot reach another's memory without peer access.
TEST_F(AuditOnStandIn, AnotherContextsLaunchRaisesNoAlarm) {
  const Finished recorded = record({"strays", "neighbour"}, {"--scope", "reachable"});
  EXPECT_THAT(recorded.err, testing::AllOf(HasSubstr("recorded 7"), Not(HasSubstr("changed in"))));
}

TEST_F(Audit, TheLaunchThatMeetsAStrayWriteIsNotBlamedForIt) {
  record_strays("used");
  expect_all_exact(1, {"4"});
}

TEST_F(Audit, ACopyExplainsItsChanges) {
  EXPECT_THAT(record_strays("copy").err,
              HasSubstr("full scans checked 5 of them for writes outside their scope, and found none"));
  EXPECT_EQ(show().at("/processes/0/strays"), "[]");
}

TEST_F(Audit, ItRaisesNoAlarmOnOtherPrograms) {
  const Words programs[] = {{"virtual_memory"}, {"textures"},        {"pool"},     {"variables"}, {"managed"},
                            {"streams"},        {"graphs", "built"}, {"contexts"}, {"reuse"},     {"memory_kinds"}};
  for (const Words& words : programs) {
    SCOPED_TRACE(words[0]);
    EXPECT_THAT(record_unnoticed(words, {"--force", "--scope", "reachable"}).err, HasSubstr("and found none"));
    EXPECT_EQ(replay({"--allow-skipped"}).status, 0);
  }
}

TEST_F(Audit, ItDoesNotStoreWhatItScans) {
  record_strays("");
  EXPECT_LT(fs::file_size(scratch / "capture.reprise/process-0/states.bin"), 2000);
}

}  // namespace
}  // namespace reprise::test
