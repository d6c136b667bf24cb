// Kinds of memory, and the ways that kernels reach them.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Memory = DriverTest;

TEST_F(Memory, PitchedPinnedRegisteredAndOddSizesReplay) { expect_round_trip({"memory_kinds"}, 9); }

TEST_F(Memory, PoolMemoryIsScannedOnlyWhileItsStreamHasIt) { expect_round_trip({"pool"}, 18); }

TEST_F(Memory, PoolMemoryOfUnselectedWorkIsScannedOnlyWhileItsStreamHasIt) {
  expect_round_trip({"pool"}, 6, {"--kernel", "scale"});
}

TEST_F(Memory, FreeingPoolMemoryDoesNotWaitForAKernelThatWaitsForTheHost) {
  EXPECT_EQ(record_unnoticed({"pool", "waiting"}).out, "the kernel saw 42\n");
}

TEST_F(Memory, HiddenPointersReplayUnderTheDefaultScope) {
  expect_round_trip({"pointers"}, 6);
  expect_all_exact(1, {"4"});
}

TEST_F(Memory, TheReachableScopeFollowsPointersAndOwnsUpToOffsets) {
  record_unnoticed({"pointers"}, {"--scope", "reachable"});
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "exact", "exact", "exact", "skipped"));
  EXPECT_THAT(replayed.at("/launches/5/reason"), HasSubstr("--scope all"));
  EXPECT_EQ(replay({"5"}).at("/launches/0/verdict"), "skipped");
}

TEST_F(Memory, TheReachableScopeStoresOnlyWhatIsReached) {
  record({"rounds", "1", "8"}, {"--kernel", "fill", "--scope", "reachable"});
  expect_all_exact(1);
  record({"pointers"}, {"-o", "all", "--kernel", "base_and_offset"});
  record({"pointers"}, {"-o", "reached", "--kernel", "base_and_offset", "--scope", "reachable"});
  EXPECT_LT(fs::file_size(scratch / "reached/process-0/chunks.idx") * 2,
            fs::file_size(scratch / "all/process-0/chunks.idx"));
}

TEST_F(Memory, HostWritesBetweenLaunchesAreInTheBefore) { expect_round_trip({"host_writes"}, 3); }

TEST_F(Memory, AHostWriteDuringALaunchIsNeverAFinding) {
  record_unnoticed({"host_writes", "during"});
  // Given time, the kernel gives up waiting and differs; without, it seems to hang.
  for (const char* timeout : {"30s", "150ms"}) {
    const Finished replayed = replay({"--timeout", timeout});
    EXPECT_EQ(replayed.status, 3);
    EXPECT_EQ(replayed.at("/launches/0/verdict"), "skipped");
    EXPECT_THAT(replayed.at("/launches/0/reason"), HasSubstr("the host may have written"));
  }
}

TEST_F(Memory, EachLaunchSeesTheAllocationOfItsTime) {
  const Finished recorded = record_unnoticed({"reuse"});
  EXPECT_GE(occurrences(recorded.out, "same address 1"), 3);
  expect_all_exact(8);
  EXPECT_EQ(show({"0"}).at("/launches/0/arguments/0/pointers/0/size"), "3145728");
  EXPECT_EQ(show({"2"}).at("/launches/0/arguments/0/pointers/0/size"), "4194304");
}

TEST_F(Memory, MemoryThatIsNotRecordedGivesSkippedAndNoFinding) {
  EXPECT_THAT(record_unnoticed({"unrecorded", "managed"}).err, HasSubstr("not recorded: cuMemAllocManaged"));
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "skipped", "skipped", "exact"));
  EXPECT_THAT(replayed.at("/launches/1/reason"), HasSubstr("managed memory"));
}

}  // namespace
}  // namespace reprise::test
