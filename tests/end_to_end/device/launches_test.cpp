// Every way to load code, launch it and pass it arguments.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Launches = DriverTest;
using Runtime = GpuOnlyTest;

TEST_F(Launches, APlainProgramIsRecordedAndReplayed) {
  expect_round_trip({"basic"}, 5);
  const Finished shown = show();
  EXPECT_EQ(shown.at("/format"), "2");
  EXPECT_EQ(shown.at("/complete"), "true");
  EXPECT_EQ(shown.at("/summary"), R"({"seen":5,"recorded":5})");
  EXPECT_THAT(shown.each("/short_name"),
              ElementsAre("fill", "add", "stamp_build", "tests::scale<unsigned int>", "add"));
  EXPECT_EQ(shown.at("/launches/3/kernel"), "void tests::scale<unsigned int>(unsigned int*, unsigned int)");
  EXPECT_EQ(shown.at("/launches/3/grid"), "[160,1,1]");
  EXPECT_EQ(shown.at("/launches/3/block"), "[128,1,1]");
  expect_all_exact(2, {"4", "2"});
}

TEST_F(Launches, EveryLaunchCallIsSeenWithItsAttributes) {
  expect_round_trip({"launch_calls"}, 7);
  EXPECT_EQ(show({"1"}).at("/launches/0/call"), "cuLaunchCooperativeKernel");
  EXPECT_EQ(show({"2"}).at("/launches/0/settings/cooperative"), "1");
  EXPECT_EQ(show({"3"}).at("/launches/0/settings/cluster"), "2");
  EXPECT_EQ(show({"4"}).at("/launches/0/settings/programmatic dependent launch"), "1");
  EXPECT_EQ(show({"6"}).at("/launches/0/call"), "cuLaunchGrid");
}

TEST_F(Launches, FunctionAttributesAndLimitsAreRestored) {
  expect_round_trip({"attributes"}, 3);
  EXPECT_EQ(show({"0"}).at("/launches/0/settings/shared memory carve-out"), "75");
  EXPECT_EQ(show({"1"}).at("/launches/0/settings/max dynamic shared memory"), "62464");
  EXPECT_EQ(show({"2"}).at("/launches/0/settings/stack size"), "8192");
}

TEST_F(Launches, ArgumentsKeepTheirExactBytes) {
  expect_round_trip({"arguments"}, 4);
  EXPECT_EQ(show({"0"}).at("/launches/0/arguments"), "[]");
  const Finished odd = show({"1"});
  EXPECT_EQ(odd.at("/launches/0/arguments/0/bytes"), "61");
  EXPECT_THAT(odd.at("/launches/0/arguments/2/bytes"), testing::StartsWith("040000000500000006000000"));
  EXPECT_EQ(odd.at("/launches/0/arguments/4/bytes"), "7a");
  EXPECT_THAT(show({"2"}).at("/launches/0/arguments/0/bytes"),
              testing::AllOf(testing::SizeIs(12000), testing::EndsWith("dc050000")));
  EXPECT_EQ(show({"3"}).at("/launches/0/arguments/1/bytes"), "05030201");
}

TEST_F(Launches, EveryLoaderGivesTheRightImage) { expect_round_trip({"loaders"}, 17); }

TEST_F(Launches, ModuleVariablesAreRestoredAtTheirAddresses) {
  expect_round_trip({"variables"}, 4);
  // Alone, a launch cannot lean on what earlier ones left in the worker.
  expect_all_exact(1, {"3"});
  EXPECT_EQ(show({"2"}).at("/launches/0/arguments/0/pointers/0/kind"), "global");
}

TEST_F(Launches, ModuleVariablesOfPtxAreRestored) { expect_round_trip({"variables", "-", "first.ptx"}, 4); }

TEST_F(Launches, ModuleVariablesAreReachable) { expect_round_trip({"variables"}, 4, {"--scope", "reachable"}); }

TEST_F(Launches, AStoredAddressOfAConstantIsSkippedWithThatReason) {
  record({"variables", "leak"});
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_EQ(replayed.at("/launches/0/verdict"), "skipped");
  EXPECT_THAT(replayed.at("/launches/0/reason"), HasSubstr("address of a __constant__"));
}

TEST_F(Runtime, IndirectCallsReplayInAPlainBuild) { expect_round_trip({"indirect_calls"}, 6); }
TEST_F(Runtime, IndirectCallsReplayUnderRdc) { expect_round_trip({"indirect_calls_rdc"}, 6); }
TEST_F(Runtime, IndirectCallsReplayInADebugBuild) { expect_round_trip({"indirect_calls_debug"}, 6); }
TEST_F(Runtime, IndirectCallsReplayFromPtx) { expect_round_trip({"indirect_calls_ptx"}, 6); }
TEST_F(Runtime, TheSharedRuntimeIsSeen) { expect_round_trip({"indirect_calls_shared"}, 6); }
TEST_F(Runtime, APointerInATensorMapReplays) { expect_round_trip({"tensor_map"}, 2); }
TEST_F(Runtime, APointerInATensorMapIsReachable) { expect_round_trip({"tensor_map"}, 2, {"--scope", "reachable"}); }

}  // namespace
}  // namespace reprise::test
