// Graphs, node by node and whole.

#include "support/driver_test.hpp"
#include "support/tamper.hpp"

namespace reprise::test {
namespace {

using Graphs = DriverTest;
using Runtime = GpuOnlyTest;

TEST_F(Graphs, EachNodeOfEachLaunchIsALaunchThatNamesItsPlace) {
  expect_round_trip({"graphs", "captured"}, 7);
  EXPECT_THAT(show().each("/graph"),
              ElementsAre("null", R"({"graph":0,"launch":0,"node":0})", R"({"graph":0,"launch":0,"node":1})",
                          R"({"graph":0,"launch":0,"node":2})", R"({"graph":0,"launch":1,"node":0})",
                          R"({"graph":0,"launch":1,"node":1})", R"({"graph":0,"launch":1,"node":2})"));
  EXPECT_THAT(reprise({"show", "capture.reprise", "5"}).out, HasSubstr("graph 0, launch 1, node 1"));
  expect_all_exact(1, {"5"});
}

TEST_F(Graphs, OneNodeCanBeSelected) {
  expect_round_trip({"graphs", "captured"}, 1, {"--kernel", "add", "--skip", "1"});
  EXPECT_EQ(show().at("/summary/seen"), "7");
  EXPECT_THAT(show().each("/id"), ElementsAre("0:6"));
}

TEST_F(Graphs, AChangedBitInANodeIsAMismatch) {
  record({"graphs", "captured"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise", {5, [](Bytes& chunk) { chunk[9] ^= std::byte{1}; }});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact", "exact", "exact", "exact", "mismatch", "exact"));
}

TEST_F(Graphs, CopiesMemsetsHostFunctionsEventsAndChildrenKeepTheirMeaning) {
  expect_round_trip({"graphs", "built"}, 12);
  EXPECT_THAT(show({"0-4"}).each("/graph/node"), ElementsAre("0", "5", "6", "8", "10"));
}

TEST_F(Graphs, ACopyOfPageableMemoryThatAHostNodeWritesKeepsTheGraphWhole) {
  record_unnoticed({"graphs", "pageable"});
  EXPECT_THAT(show().at("/launches/0/opaque"), HasSubstr("pageable"));
}

TEST_F(Graphs, LaunchesOfOneGraphOnTwoStreamsFollowEachOther) {
  EXPECT_THAT(record_unnoticed({"graphs", "alternating"}).err, Not(HasSubstr("in order")));
  expect_all_exact(6);
}

TEST_F(Graphs, AnArrayThatAnOpaqueGraphWritesIsSeenToChange) {
  record_unnoticed({"textures", "1", "graph"});
  EXPECT_EQ(show({"5"}).at("/launches/0/changes/0/kind"), "array");
  EXPECT_EQ(replay({"6"}).at("/launches/0/verdict"), "exact");
}

TEST_F(Graphs, DiffNamesTheNodeWhereRunsPart) {
  record({"graphs", "built", "1"}, {"-o", "first"});
  record({"graphs", "built", "1"}, {"-o", "again"});
  record({"graphs", "built", "2"}, {"-o", "second"});
  EXPECT_EQ(reprise({"diff", "first", "again"}).status, 0);
  EXPECT_EQ(reprise({"diff", "--json", "first", "second"}).at("/first_divergence/id"), "0:0");
}

TEST_F(Graphs, UpdatesAndSwitchesGiveTheParametersThatReallyRan) {
  expect_round_trip({"graphs", "updated"}, 15);
  const auto scale = HasSubstr("scale");
  EXPECT_THAT(show().each("/short_name"), ElementsAre("fill", scale, "add", "add", scale, scale, "add", "add", "fill",
                                                      scale, "add", "fill", scale, "add", "add"));
  EXPECT_EQ(show({"11"}).at("/launches/0/grid"), "[3,1,1]");
}

// Taken apart, its branches would be put in order, and the summary would say so.
TEST_F(Graphs, ALaunchWithNoSelectedNodeRunsUntouched) {
  EXPECT_THAT(record({"graphs", "branches"}, {"--kernel", "fill"}).err, Not(HasSubstr("overlap")));
  EXPECT_EQ(show().at("/summary/seen"), "2");
  expect_round_trip({"graphs", "captured"}, 1, {"--force", "--kernel", "fill"});
}

TEST_F(Graphs, WithoutStateGraphsStayWholeAndTheirNodesAreLogged) {
  const Finished recorded = record_unnoticed({"graphs", "branches"}, {"--state", "none"});
  EXPECT_THAT(recorded.err, Not(testing::AnyOf(HasSubstr("overlap"), HasSubstr("in order"))));
  EXPECT_THAT(show().each("/graph/node"), ElementsAre("0", "1"));
}

TEST_F(Graphs, BranchesThatWaitForEachOtherDoNotDeadlock) {
  EXPECT_THAT(record_unnoticed({"graphs", "branches"}).err, HasSubstr("now overlap"));
  EXPECT_THAT(replay().each("/reason"), testing::Each(HasSubstr("overlapped")));
}

TEST_F(Graphs, OneThatAllocatesIsAnOpaqueStepAndWhatItLeavesIsTracked) {
  for (const char* scope : {"all", "reachable"}) {
    EXPECT_THAT(record_unnoticed({"graphs", "allocating"}, {"--force", "--scope", scope}).err,
                HasSubstr("3 graph launches could not be taken apart"));
    const Finished replayed = replay();
    EXPECT_EQ(replayed.status, 3);
    EXPECT_THAT(replayed.each("/verdict"), ElementsAre("skipped", "exact", "skipped", "exact", "skipped", "exact"));
    EXPECT_THAT(replayed.at("/launches/0/reason"), HasSubstr("allocates"));

    record({"graphs", "allocating"}, {"--force", "--scope", scope, "-o", "again"});
    record({"graphs", "allocating", "2"}, {"--force", "--scope", scope, "-o", "other"});
    EXPECT_EQ(reprise({"diff", "capture.reprise", "again"}).status, 0);
    EXPECT_EQ(reprise({"diff", "--json", "capture.reprise", "other"}).at("/first_divergence/id"), "0:0");
  }
}

TEST_F(Graphs, MemoryOfAnUnselectedGraphIsTracked) {
  expect_round_trip({"graphs", "allocating"}, 1, {"--skip", "3", "--count", "1"});
}

TEST_F(Graphs, ACaptureStaysValidAndHoldsNoNodeOfOurs) {
  EXPECT_EQ(occurrences(record_unnoticed({"capturing"}).out, "2 nodes"), 3);
  expect_all_exact(12);
}

TEST_F(Runtime, AConditionalNodeMakesAnOpaqueStepThatDiffCompares) {
  record_unnoticed({"device_side", "conditional"});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("skipped", "exact"));
  EXPECT_THAT(show().at("/launches/0/opaque"), HasSubstr("conditional"));
  record({"device_side", "conditional", "6"}, {"-o", "other"});
  EXPECT_EQ(reprise({"diff", "--json", "capture.reprise", "other"}).at("/first_divergence/id"), "0:0");
}

TEST_F(Runtime, AGraphThatLaunchesAGraphIsAnOpaqueStep) {
  record_unnoticed({"device_side", "graph"});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("skipped", "exact"));
}

TEST_F(Runtime, LaunchesFromTheDeviceAndItsMallocAreNeverAFinding) {
  for (const char* kind : {"launch", "malloc"}) {
    ASSERT_EQ(record_unnoticed({"device_side", kind}, {"--force"}).status, 0);
    for (const Words& launches : {Words{}, {"1"}}) {
      const Finished replayed = replay(launches);
      EXPECT_THAT(replayed.each("/verdict"), testing::Each(testing::AnyOf("exact", "skipped"))) << replayed.out;
    }
    EXPECT_EQ(replay().each("/verdict").back(), "exact");
  }
}

}  // namespace
}  // namespace reprise::test
