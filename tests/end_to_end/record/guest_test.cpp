// Living in another process.

#include <csignal>
#include <sstream>

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Guest = DriverTest;
using GuestOnStandIn = StandInTest;

TEST_F(Guest, SymbolLookupsGetTheAnswersTheyGetWithoutReprise) {
  environment["LD_PRELOAD"] = program("libother_preload.so");
  const Finished recorded = record_unnoticed({"lookups"});
  EXPECT_THAT(recorded.out, HasSubstr("abs 42"));
  EXPECT_THAT(recorded.out, HasSubstr("no driver cuLaunchKernel: found 0, error 1"));
  EXPECT_THAT(recorded.out, HasSubstr("decoy answers 1234"));
  environment.clear();
  expect_all_exact(1);
}

TEST_F(Guest, AnInterposerAfterOursKeepsItsOwnRtldNext) {
  environment["LD_PRELOAD"] = preload_library() + ":" + program("libother_preload.so");
  EXPECT_THAT(run({program("lookups")}).out, HasSubstr("abs 42"));
}

TEST_F(Guest, TheProgramsOwnLibrariesAreNeverCalled) { expect_round_trip({"own_libraries"}, 2); }

TEST_F(GuestOnStandIn, OnlyTheHooksAreExported) {
  std::istringstream symbols{run({"nm", "-D", "--defined-only", "-j", preload_library()}).out};
  std::size_t count = 0;
  for (std::string symbol; symbols >> symbol; ++count)
    EXPECT_THAT(symbol, testing::MatchesRegex(
                            "cu[A-Z].*|dlsym|kokkosp_.*|reprise_program_.*|InitializeInjectionNvtx(2|Extension)"));
  EXPECT_GT(count, 100);
}

#ifndef SANITIZER_RUNTIME
TEST_F(GuestOnStandIn, OnlyThePublicPartOfGlibcIsNeeded) {
  for (const std::string& binary : {preload_library(), command()}) {
    const std::string headers = run({"objdump", "-p", binary}).out;
    EXPECT_THAT(headers, Not(HasSubstr("GLIBC_PRIVATE")));
    EXPECT_THAT(headers, HasSubstr("libc.so.6"));
    std::istringstream words{headers};
    for (std::string word, library; words >> word;) {
      if (word != "NEEDED") continue;
      words >> library;
      EXPECT_THAT(library, testing::MatchesRegex("(libc|libm|libdl|libpthread|librt|ld-linux-.*)\\.so.*"));
    }
  }
}
#endif

TEST_F(Guest, AChildThatNeverUsesCudaIsLeftAlone) {
  environment["LD_PRELOAD"] = preload_library();
  const Finished finished = run({"sh", "-c", "grep Threads /proc/self/status; cat /proc/self/maps"});
  EXPECT_THAT(finished.out, HasSubstr("Threads:\t1\n"));
  EXPECT_THAT(finished.out, HasSubstr("libreprise-preload"));
  EXPECT_THAT(finished.out, Not(HasSubstr("libcuda")));
  EXPECT_EQ(finished.err, "");
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_F(Guest, ChildrenForkedAfterCudaStartsLeaveTheCaptureAlone) {
  expect_round_trip({"forks", "after"}, 2);
  EXPECT_THAT(show().each("/id"), ElementsAre("0:0", "0:1"));
  EXPECT_EQ(show({"--verify"}).status, 0);
}

TEST_F(Guest, AChildForkedBeforeCudaStartsIsItsOwnProcess) {
  expect_round_trip({"forks", "before"}, 3);
  EXPECT_THAT(show().each("/id"), ElementsAre("0:0", "1:0", "1:1"));
}

TEST_F(Guest, AChildThatExecsIsItsOwnProcess) {
  expect_round_trip({"forks", "exec"}, 3);
  EXPECT_THAT(show().each("/id"), ElementsAre("0:0", "0:1", "1:0"));
  EXPECT_THAT(replay({"1:0"}).each("/id"), ElementsAre("1:0"));
}

TEST_F(Guest, CallsFromAStaticDestructorAreForwarded) {
  EXPECT_THAT(record_unnoticed({"endings", "static"}).out, HasSubstr("late release"));
  expect_all_exact(2, {"0-1"});
  EXPECT_EQ(show().at("/complete"), "true");
}

TEST_F(Guest, ALaunchFromAnExitHandlerIsRecorded) { expect_round_trip({"endings", "atexit"}, 3); }

TEST_F(Guest, LaunchesThatTheProgramNeverWaitsForAreRecorded) { expect_round_trip({"endings", "unwaited"}, 2); }

TEST_F(Guest, FinishedLaunchesOutliveAnAbruptEnd) {
  for (const auto& [how, status] :
       {std::pair{"_exit", 0}, {"abort", -SIGABRT}, {"term", -SIGTERM}, {"kill", -SIGKILL}}) {
    SCOPED_TRACE(how);
    const Finished recorded = record({"endings", how}, {"--force"});
    EXPECT_EQ(recorded.status, status);
    EXPECT_THAT(recorded.err, HasSubstr("incomplete"));
    EXPECT_EQ(show().at("/complete"), "false");
    expect_all_exact(2, {"0-1"});
  }
  EXPECT_EQ(replay().status, 3);
  EXPECT_EQ(replay({"0-4"}).status, 3);
  EXPECT_EQ(replay({"--allow-skipped"}).status, 0);
  EXPECT_EQ(show({"--verify"}).status, 3);
}

TEST_F(Guest, AWaitCoversEveryLoggedLaunchEvenOnASlowDisk) {
  environment["LD_PRELOAD"] = program("libslow_writes.so");
  EXPECT_EQ(record({"endings", "kill-after-many"}, {"--state", "none"}).status, -SIGKILL);
  environment.clear();
  EXPECT_EQ(show().each("/id").size(), 1002);
}

TEST_F(GuestOnStandIn, ExitFromASignalHandlerInsideAHookDoesNotDeadlock) {
  for (int attempt = 0; attempt < 15; ++attempt)
    ASSERT_EQ(record({"endings", "exit-in-handler"}, {"--force"}).status, 0);
  expect_all_exact(2, {"0-1"});
}

TEST_F(Guest, NothingIsWrittenToADescriptorThatTheProgramTookOver) {
  const Finished recorded = record({"endings", "close-all"});
  EXPECT_EQ(recorded.out, run({program("endings"), "close-all"}).out);
  EXPECT_EQ(recorded.status, 2);
  EXPECT_THAT(recorded.err, HasSubstr("the program closed its descriptor"));
  expect_all_exact(2, {"0-1"});
}

TEST_F(GuestOnStandIn, AClosedStandardOutputDoesNotBecomeTheJournal) {
  EXPECT_EQ(run({"sh", "-c", "exec \"$@\" >&- 2>&-", "sh", command(), "record", "--", program("basic")}).status, 0);
  expect_all_exact(5);
}

TEST_F(GuestOnStandIn, AProcessThatRanUnrecordedKeepsTheCaptureFromPassing) {
  const Finished recorded =
      reprise({"record", "--", "sh", "-c", R"("$0"; STANDIN_DRIVER_VERSION=12020 "$0")", program("basic")});
  EXPECT_THAT(recorded.err, HasSubstr("1 process ran unrecorded"));
  EXPECT_THAT(show().at("/unrecorded/0"), HasSubstr("upgrade the driver"));
  EXPECT_EQ(replay().status, 3);
}

using Runtime = GpuOnlyTest;

TEST_F(Runtime, AProfilerAndTheRecorderBothWork) {
  if (run({program("interop"), "profiler"}).status == kLacksLibrary) GTEST_SKIP() << "this test needs CUPTI";
  EXPECT_THAT(record_unnoticed({"interop", "profiler"}).out, testing::StartsWith("0\nthe profiler saw both"));
  expect_all_exact(3);
}

TEST_F(Guest, TheLauncherPassesOnSignalsAndTheStatus) {
  const Finished signalled = record({"endings", "term-parent"});
  EXPECT_EQ(signalled.status, -SIGTERM);
  EXPECT_THAT(signalled.err, HasSubstr("recorded 2"));
  EXPECT_EQ(record({"endings", "fail"}, {"--force"}).status, 42);
}

TEST_F(Guest, GetProcAddressGivesTheMatchingVersion) {
  expect_round_trip({"proc_address"}, 2);
  EXPECT_THAT(show().each("/stream"), ElementsAre("0", "1"));
}

TEST_F(Guest, RefusedCallsKeepTheirErrorsAndAreNotTracked) {
  expect_round_trip({"invalid_calls"}, 2);
  EXPECT_EQ(show().at("/summary/seen"), "2");
  const std::string journal = read_text(scratch / "capture.reprise/process-0/journal.jsonl");
  EXPECT_THAT(journal, HasSubstr(R"("name":"cuMemAlloc_v2","result":2,)"));
  EXPECT_THAT(journal, HasSubstr(R"("name":"cuLaunchKernel","result":1,)"));
  // The one allocation, and the same again after the driver refused to free it.
  EXPECT_EQ(occurrences(journal, R"("kind":"device")"), 2);
}

TEST_F(Guest, ARefusedLaunchDoesNotUseUpTheCount) {
  record_unnoticed({"invalid_calls"}, {"--skip", "1", "--count", "1"});
  EXPECT_THAT(show().each("/id"), ElementsAre("0:1"));
  expect_all_exact(1);
}

TEST_F(GuestOnStandIn, AnOldGpuRunsUnrecorded) {
  environment["STANDIN_ARCHITECTURE"] = "70";
  const Finished recorded = record({"idle"});
  EXPECT_EQ(recorded.status, 3);
  EXPECT_EQ(occurrences(recorded.err, "is sm_70, and reprise needs sm_75 or later"), 1);
}

TEST_F(GuestOnStandIn, AnOldDriverRunsUnrecorded) {
  const Finished bare = run({program("basic")});
  environment["STANDIN_DRIVER_VERSION"] = "12020";
  const Finished recorded = record({"basic"});
  EXPECT_EQ(recorded.status, 3);
  EXPECT_EQ(recorded.out, bare.out);
  EXPECT_EQ(occurrences(recorded.err, "supports CUDA 12.2, and reprise needs 12.4"), 1);
}

TEST_F(GuestOnStandIn, WithoutGpuMemoryForTheRecorderTheProgramRunsOn) {
  environment["STANDIN_MEMORY_MIB"] = "8";
  const Finished recorded = record({"basic"});
  EXPECT_EQ(recorded.out, run({program("basic")}).out);
  EXPECT_EQ(recorded.status, 3);
  EXPECT_EQ(occurrences(recorded.err, "CUDA_ERROR_OUT_OF_MEMORY"), 1);
  EXPECT_EQ(show().at("/summary/recorded"), "5");
}

TEST_F(Guest, WhenWritesFailTheProgramRunsOnAndWhatWasStoredReplays) {
  const Finished recorded = run(
      {"sh", "-c", "ulimit -f 1000; exec \"$@\"", "sh", command(), "record", "--", program("rounds"), "100", "waits"});
  EXPECT_EQ(recorded.out, run({program("rounds"), "100"}).out);
  EXPECT_EQ(recorded.status, 2);
  EXPECT_EQ(occurrences(recorded.err, "File too large"), 1) << recorded.err;
  expect_all_exact(2, {"0-1"});
  EXPECT_EQ(replay().status, 3);
}

TEST_F(Guest, AFolderThatCannotBeWrittenLeavesTheProgramRunning) {
  const Finished recorded = record({"basic"}, {"-o", "/proc/no/such/place"});
  EXPECT_EQ(recorded.out, run({program("basic")}).out);
  EXPECT_EQ(recorded.status, 2);
  EXPECT_EQ(occurrences(recorded.err, "cannot create /proc/no/such/place"), 1);
}

}  // namespace
}  // namespace reprise::test
