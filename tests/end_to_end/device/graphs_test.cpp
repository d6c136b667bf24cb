// Graphs, node by node and whole.

#include "support/driver_test.hpp"
#include "support/tamper.hpp"

namespace reprise::test {
namespace {

using Graphs = DriverTest;
using GraphsOnStandIn = StandInTest;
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

TEST_F(Graphs, OneThatLeavesOrFreesMemoryReplaysWhole) {
  for (const char* scope : {"all", "reachable"}) {
    expect_round_trip({"graphs", "allocating"}, 6, {"--force", "--scope", scope});
    EXPECT_THAT(replay().each("/launches_inside"), ElementsAre("3", "null", "3", "null", "2", "null"));

    record({"graphs", "allocating"}, {"--force", "--scope", scope, "-o", "again"});
    record({"graphs", "allocating", "2"}, {"--force", "--scope", scope, "-o", "other"});
    EXPECT_EQ(reprise({"diff", "capture.reprise", "again"}).status, 0);
    EXPECT_EQ(reprise({"diff", "--json", "capture.reprise", "other"}).at("/first_divergence/id"), "0:0");
  }
}

TEST_F(Graphs, ThoseWithScratchMemoryOrBatchesOfValuesComeApart) {
  for (const char* kind : {"scratch", "scratch-copies", "batch"}) {
    expect_round_trip({"graphs", kind}, 4, {"--force"});
    EXPECT_THAT(show().each("/opaque"), testing::Each("null"));
    expect_round_trip({"graphs", kind}, 1, {"--force", "--skip", "3"});
  }
}

TEST_F(Graphs, OneThatCopiesScratchMemoryWhereNoKernelReachesStaysWhole) {
  record_unnoticed({"graphs", "scratch-download"});
  EXPECT_THAT(show().each("/opaque"), testing::AllOf(testing::SizeIs(4), testing::Each(testing::Not("null"))));
}

TEST_F(Graphs, AllKindsReplayForward) {
  for (const char* kind : {"scratch", "batch", "conditional"}) {
    record_unnoticed({"graphs", kind}, {"--force", "--state", "checkpoint"});
    const Finished replayed = reprise({"replay", "capture.reprise"});
    EXPECT_EQ(replayed.status, 0) << kind << replayed.out;
  }
}

TEST_F(Graphs, ConditionalNodesReplayWholeAndTheLaunchesInsideAreCounted) {
  expect_round_trip({"graphs", "conditional"}, 2);
  EXPECT_THAT(replay().each("/launches_inside"), ElementsAre("14", "6"));
  EXPECT_THAT(reprise({"show", "capture.reprise", "0"}).out, HasSubstr("loops_halve, in body 0 of node 4"));
  EXPECT_THAT(reprise({"bench", "capture.reprise", "0"}).out, HasSubstr("whole graph"));

  record({"graphs", "conditional"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "lie", {1, [](Bytes& chunk) { chunk[9] ^= std::byte{1}; }});
  EXPECT_THAT(reprise({"replay", "--json", "lie"}).each("/verdict"), ElementsAre("exact", "mismatch"));
}

TEST_F(Graphs, ABugInAConditionalNodesBodyIsFoundByDiffAndByNewCode) {
  record({"graphs", "conditional"});
  record({"graphs", "conditional"}, {"-o", "again"});
  record({"graphs", "conditional", "2"}, {"-o", "bug"});
  EXPECT_EQ(reprise({"diff", "capture.reprise", "again"}).status, 0);
  const Finished compared = reprise({"diff", "capture.reprise", "bug"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_THAT(compared.out,
              testing::AllOf(HasSubstr("loops_halve, has other code"), Not(HasSubstr("loops_repeat, has other"))));
  record({"graphs", "conditional", "3"}, {"-o", "short"});
  EXPECT_THAT(reprise({"diff", "capture.reprise", "short"}).out, HasSubstr("a copy or a memset, has another size"));
  EXPECT_EQ(replay({"--with", program("images/loops-first.fatbin")}).status, 0);
  EXPECT_THAT(replay({"--with", program("images/loops-second.fatbin")}).each("/verdict"), testing::Each("mismatch"));
}

TEST_F(Graphs, MemoryOfAnUnselectedGraphIsTracked) {
  expect_round_trip({"graphs", "allocating"}, 1, {"--skip", "3", "--count", "1"});
}

TEST_F(Graphs, ACaptureStaysValidAndHoldsNoNodeOfOurs) {
  EXPECT_EQ(occurrences(record_unnoticed({"capturing"}).out, "2 nodes"), 3);
  expect_all_exact(12);
}

TEST_F(Runtime, AConditionalNodeOfTheRuntimeReplaysWhole) {
  record_unnoticed({"device_side", "conditional"});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact"));
  EXPECT_EQ(replay().at("/launches/0/launches_inside"), "5");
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
