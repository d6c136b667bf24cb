// Kinds of memory, and the ways that kernels reach them.

#include "capture/format/layout.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Memory = DriverTest;
using MemoryOnStandIn = StandInTest;
using Runtime = GpuOnlyTest;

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

TEST_F(Memory, OneLaunchIsReplayedOnWhatItReachesAndThenOnEverything) {
  record({"pointers"});
  for (const char* launch : {"2", "4", "5"}) expect_all_exact(1, {launch});
  record({"strays"}, {"--force"});
  expect_all_exact(1, {"2"});
}

TEST_F(MemoryOnStandIn, OneLaunchReplaysOnAGpuTooSmallForTheRest) {
  record({"strays"});
  environment["STANDIN_MEMORY_MIB"] = "90";
  expect_all_exact(1, {"1"});
  EXPECT_THAT(replay().at("/launches/1/reason"), HasSubstr("the GPU has only"));
}

// The stand-in maps each allocation by itself, and Linux limits the mappings of a process.
TEST_F(Memory, VeryManyAllocationsRecordAndReplay) {
  for (const char* scope : {"all", "reachable"})
    expect_round_trip({"many_allocations", on_real_gpu() ? "100000" : "3000"}, 4, {"--force", "--scope", scope});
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

TEST_F(Memory, TheHostMayFillAPartOfAConstArgumentThatTheLaunchDoesNotRead) {
  record({"host_writes", "unread"});
  expect_all_exact(1);
  EXPECT_EQ(replay({"--with", test_folder() / "images/first.fatbin"}).status, 0);
  EXPECT_EQ(run({command(), "bench", "capture.reprise", "--repeat", "1"}).status, 0);
  EXPECT_EQ(run({command(), "extract", "capture.reprise", "-o", "one"}).status, 0);
  const Finished updated =
      run({command(), "replay", "one", "--with", test_folder() / "images/second.fatbin", "--update"});
  EXPECT_THAT(updated.out, HasSubstr("mismatch"));
  EXPECT_EQ(updated.status, 0) << updated.err;
}

TEST_F(MemoryOnStandIn, AConstTableMayLeadToAnOutputBesideIt) {
  record({"host_writes", "table"}, {"-o", "other"});
  environment["STANDIN_BROKEN"] = "_Z6followPKPf";
  EXPECT_EQ(run({command(), "replay", "other"}).status, 3);
  record({"host_writes", "table"});
  EXPECT_EQ(run({command(), "diff", "other", "capture.reprise"}).status, 3);
}

TEST_F(MemoryOnStandIn, AWriteThroughAConstArgumentInSomeReplaysIsNoPass) {
  record({"host_writes", "cast"});
  const Words verdicts = replay({"--repeat", "40"}).each("/verdict");
  EXPECT_EQ(verdicts.size(), 24);
  EXPECT_EQ(std::ranges::count(verdicts, "exact"), 0);
}

TEST_F(MemoryOnStandIn, AVariableMayLeadToAConstArgument) {
  record({"host_writes", "variable_unread"});
  EXPECT_THAT(replay().at("/launches/0/reason"), HasSubstr("the host may have written"));
}

TEST_F(Memory, AHostWriteThatTheLaunchReadThroughAConstArgumentIsNoPass) {
  record({"host_writes", "read"});
  EXPECT_THAT(replay().at("/launches/0/reason"), HasSubstr("the host may have written"));
}

TEST_F(Memory, AHostWriteBesideTheLaunchsOwnIsNoPass) {
  record({"host_writes", "beside"});
  EXPECT_THAT(replay().at("/launches/0/reason"), HasSubstr("the host may have written"));
}

TEST_F(Memory, EachLaunchSeesTheAllocationOfItsTime) {
  const Finished recorded = record_unnoticed({"reuse"});
  EXPECT_GE(occurrences(recorded.out, "same address 1"), 3);
  expect_all_exact(8);
  EXPECT_EQ(show({"0"}).at("/launches/0/arguments/0/pointers/0/size"), "3145728");
  EXPECT_EQ(show({"2"}).at("/launches/0/arguments/0/pointers/0/size"), "4194304");
}

TEST_F(Runtime, AnAllocationOver4GiBReplays) { expect_round_trip({"interop", "huge"}, 3); }

TEST_F(Memory, ManagedMemoryReplays) { expect_round_trip({"managed"}, 3); }

// On a real GPU, more managed memory than it has free can hang it.
TEST_F(MemoryOnStandIn, ManagedMemoryThatTheGpuHasNoRoomForIsNeverScanned) {
  environment["STANDIN_MEMORY_MIB"] = "128";
  EXPECT_EQ(occurrences(record_unnoticed({"managed", "200"}).err,
                        "not recorded: managed memory that the GPU has no room for"),
            1);
  EXPECT_THAT(show().at("/processes/0/unsupported"), HasSubstr("managed memory"));
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "skipped", "skipped", "exact"));
  EXPECT_THAT(replayed.at("/launches/2/reason"), HasSubstr("managed memory"));
  EXPECT_EQ(replay({"--allow-skipped"}).status, 0);

  environment["STANDIN_MEMORY_MIB"] = "160";
  record_unnoticed({"managed", "60", "60"}, {"--force"});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact", "exact", "skipped", "exact"));
}

TEST_F(Memory, HolesAreNeverReadAndAliasesStayAliases) {
  for (const char* scope : {"all", "reachable"}) {
    expect_round_trip({"virtual_memory"}, 8, {"--force", "--scope", scope});
    for (const char* launch : {"2", "6"}) expect_all_exact(1, {launch});
  }
  // The buffer runs on into the second mapping.
  EXPECT_EQ(show({"0", "--dtype", "u32"}).at("/launches/0/changes/0/values/count"), "20480");
}

TEST_F(Memory, UnusedMemoryCostsNoDisk) {
  expect_round_trip({"virtual_memory", "unused"}, 1);
  EXPECT_LT(capture::stored_size(scratch / "capture.reprise"), 1 << 20);
}

TEST_F(Memory, TexturesAndSurfacesReplayWithTheirHandles) {
  for (const char* scope : {"all", "reachable"}) {
    expect_round_trip({"textures"}, 9, {"--force", "--scope", scope});
    for (const char* launch : {"1", "5", "7"}) expect_all_exact(1, {launch});
  }
}

TEST_F(Memory, WhatASurfaceWritesIsCompared) {
  record({"textures", "1"}, {"-o", "first"});
  record({"textures", "2"}, {"-o", "second"});
  const Finished compared = reprise({"diff", "--json", "first", "second"});
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:3");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/kind"), "array");
}

TEST_F(Memory, WhatAnotherProcessWritesIsInTheBeforeAndNeverAFinding) {
  record_unnoticed({"sharing"});
  const Finished replayed = replay({"--timeout", "1s"});
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "skipped", "exact", "exact"));
  EXPECT_THAT(replayed.at("/launches/2/reason"), HasSubstr("another process"));
  EXPECT_EQ(show({"1:0"}).at("/launches/0/arguments/0/pointers/0/kind"), "imported");
}

TEST_F(Runtime, ExternalMemoryReplays) { expect_round_trip({"interop", "external"}, 3); }

TEST_F(Runtime, OpenGlBuffersAndImagesAreTrackedWhileMapped) {
  if (run({program("interop"), "opengl"}).status == kLacksLibrary) GTEST_SKIP() << "this test needs EGL on the GPU";
  expect_round_trip({"interop", "opengl"}, 7);
  EXPECT_EQ(show({"0"}).at("/launches/0/arguments/0/pointers/0/kind"), "graphics");
}

}  // namespace
}  // namespace reprise::test
