// The options of record, under the launcher and with a bare LD_PRELOAD.

#include "capture/format/layout.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Options = DriverTest;
using OptionsOnStandIn = StandInTest;

TEST_F(Options, SkipAndCountApplyToTheLaunchesThatMatch) {
  expect_round_trip({"rounds", "6"}, 2, {"--kernel", "^ad+$", "--skip", "1", "--count", "2"});
  EXPECT_THAT(show().each("/id"), ElementsAre("0:3", "0:5"));
  EXPECT_EQ(show().at("/summary"), R"({"seen":12,"recorded":2})");
  EXPECT_EQ(replay({"3", "4"}).status, 3);
  EXPECT_EQ(replay({"3-5"}).status, 3);
  EXPECT_EQ(replay({"3-5", "--kernel", "add"}).status, 0);
}

TEST_F(Options, TheProfilerRangeSelects) {
  expect_round_trip({"rounds", "6"}, 4, {"--profiler-range"});
  EXPECT_THAT(show().each("/id"), ElementsAre("0:4", "0:5", "0:6", "0:7"));
}

TEST_F(Options, DigestsAndLogsAreNotReplayed) {
  for (const std::string state : {"digest", "none"}) {
    EXPECT_EQ(record_unnoticed({"basic"}, {"--force", "--state", state}).status, 0);
    const Finished replayed = replay({"--allow-skipped"});
    EXPECT_EQ(replayed.status, 3);
    EXPECT_EQ(replayed.each("/reason"),
              Words(5, "it was recorded with --state " + state + "; replay needs --state full"));
  }
}

TEST_F(Options, PastMaxSizeLaunchesAreOnlyLogged) {
  const Finished recorded = record_unnoticed({"rounds", "10", "1"}, {"--max-size", "3.5M"});
  EXPECT_EQ(occurrences(recorded.err, "reached --max-size 3.5 MiB"), 1);
  EXPECT_LT(capture::stored_size(scratch / "capture.reprise"), 3.6 * (1 << 20));
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_EQ(replayed.at("/summary/launches"), "20");
  EXPECT_GE(std::stoi(replayed.at("/summary/exact")), 2);
  EXPECT_THAT(replayed.at("/launches/19/reason"), HasSubstr("--max-size"));
  EXPECT_EQ(show({"--verify"}).status, 0);
}

TEST_F(Options, AFilterThatMatchesNothingExits3WithTheNames) {
  const Finished recorded = record({"basic"}, {"--kernel", "gemm"});
  EXPECT_EQ(recorded.status, 3);
  EXPECT_THAT(recorded.err, HasSubstr("--kernel gemm selects none of the 5 launches seen"));
  EXPECT_THAT(recorded.err, HasSubstr("  add\n  fill\n  stamp_build\n  tests::scale<unsigned int>\n"));
  record({"basic"}, {"--force"});
  for (const Finished& finished : {show({"--kernel", "gemm"}), replay({"--kernel", "gemm"}),
                                   reprise({"diff", "capture.reprise", "capture.reprise", "--kernel", "gemm"})}) {
    EXPECT_EQ(finished.status, 3);
    EXPECT_THAT(finished.err, HasSubstr("stamp_build"));
  }
}

TEST_F(Options, AProgramThatLaunchesNothingExits3) {
  const Finished recorded = record({"idle"});
  EXPECT_EQ(recorded.status, 3);
  EXPECT_THAT(recorded.err, HasSubstr("no kernel launch"));
  EXPECT_EQ(replay().status, 3);
  EXPECT_EQ(reprise({"record", "--force", "--", "true"}).status, 3);
  EXPECT_EQ(replay({"--allow-skipped"}).status, 3);
}

TEST_F(OptionsOnStandIn, AnExistingCaptureIsRefusedBeforeTheProgramStarts) {
  EXPECT_THAT(record({"basic"}).err, HasSubstr("next: reprise replay capture.reprise\n"));
  const Finished refused = record({"rounds", "1"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_EQ(refused.out, "");
  EXPECT_THAT(refused.err, HasSubstr("--force"));
  EXPECT_EQ(reprise({"record", "--force", "--", "./no-such-program"}).status, 2);
  EXPECT_EQ(show().at("/summary/recorded"), "5");
  record({"rounds", "1"}, {"--force"});
  EXPECT_EQ(show().at("/summary/recorded"), "2");
}

TEST_F(OptionsOnStandIn, ForceDeletesNothingThatIsNotACapture) {
  fs::create_directory(scratch / "site");
  write_text(scratch / "site/manifest.json", "{}");
  record({"basic"});
  write_text(scratch / "capture.reprise/process-results.py", "mine");
  for (const char* folder : {"site", "site/manifest.json", "capture.reprise"})
    EXPECT_EQ(record({"basic"}, {"--force", "-o", folder}).status, 2);
  EXPECT_EQ(read_text(scratch / "site/manifest.json"), "{}");
  EXPECT_EQ(read_text(scratch / "capture.reprise/process-results.py"), "mine");
}

TEST_F(OptionsOnStandIn, TheOutputNameIsExpandedOnceAndQuoted) {
  environment["JOB"] = "a b%h";
  EXPECT_THAT(record({"basic"}, {"-o", "out/%q{JOB}"}).err, HasSubstr("next: reprise replay 'out/a b%h'\n"));
  EXPECT_EQ(reprise({"replay", "out/a b%h"}).status, 0);
}

TEST_F(OptionsOnStandIn, BadUsageNamesTheCauseAndRunsNothing) {
  const std::pair<Words, std::string> cases[] = {{{"--state", "most"}, "one of full, digest, checkpoint, none"},
                                                 {{"--max-size", "2 bananas"}, "such as 2G"},
                                                 {{"--count", "-1"}, "--count"},
                                                 {{"--kernel", "gemm("}, "not a regular expression"},
                                                 {{"--kernel", ""}, "empty"},
                                                 {{"-o", "run-%x"}, "stray %"},
                                                 {{"--frobnicate"}, "no option --frobnicate"}};
  for (const auto& [options, message] : cases) {
    const Finished refused = record({"basic"}, options);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
    EXPECT_TRUE(fs::is_empty(scratch.path()));
  }
}

TEST_F(OptionsOnStandIn, OnlyListedVariablesAreStored) {
  environment = {{"API_TOKEN", "hunter2"}, {"CUDA_MODULE_LOADING", "EAGER"}};
  record({"basic"});
  EXPECT_EQ(show().at("/processes/0/environment/CUDA_MODULE_LOADING"), "EAGER");
  for (const fs::path& file : files_under(scratch.path())) EXPECT_EQ(occurrences(read_text(file), "hunter2"), 0);
}

TEST_F(OptionsOnStandIn, TheTwoFoldersWorkFromAnywhere) {
  for (const fs::path file : {command(), preload_library()}) {
    const fs::path folder = scratch / "my tools" / file.parent_path().filename();
    fs::create_directories(folder);
    fs::copy(file, folder);
  }
  EXPECT_EQ(run({"my tools/bin/reprise", "record", program("basic")}).status, 0);
  EXPECT_EQ(run({"my tools/bin/reprise", "replay", "capture.reprise"}).status, 0);
}

TEST_F(Options, ABarePreloadNeverOverwritesAnEarlierRun) {
  environment = {{"LD_PRELOAD", preload_library()}, {"REPRISE_FORCE", "1"}};
  EXPECT_THAT(run({program("forks"), "exec"}).err, HasSubstr("next: reprise replay capture.reprise\n"));
  environment["REPRISE_COUNT"] = "1";
  EXPECT_THAT(run({program("basic")}).err, HasSubstr("recorded 1 in capture-1.reprise"));
  environment.clear();
  EXPECT_THAT(show().each("/id"), ElementsAre("0:0", "0:1", "1:0"));
  expect_all_exact(3);
}

TEST_F(OptionsOnStandIn, ABarePreloadNeverStopsTheProgram) {
  const Finished bare = run({program("basic")});
  for (const auto& [variable, value] :
       {std::pair{"REPRISE_STATE", "most"}, {"REPRISE_OUTPUT", "/proc/no/such/place"}}) {
    environment = {{"LD_PRELOAD", preload_library()}, {variable, value}};
    const Finished finished = run({program("basic")});
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.out, bare.out);
    EXPECT_EQ(occurrences(finished.err, "\n"), 1);
    EXPECT_THAT(finished.err, HasSubstr(variable));
  }
}

using DebugLog = DriverTest;

TEST_F(DebugLog, SaysWhatWasHookedTrackedAndSkipped) {
  EXPECT_THAT(record({"basic"}, {"-o", "quiet"}).err, Not(HasSubstr("debug")));
  environment["REPRISE_LOG"] = "debug";
  const std::string log = record_unnoticed({"basic"}, {"--skip", "1", "--count", "1"}).err;
  for (const char* line :
       {"hooked the first CUDA call", "tracking context 0", "tracking device allocation", "found kernel 0, fill",
        "skipped a launch of kernel 0: --skip or --count leaves it out", "launch 1, of kernel"})
    EXPECT_THAT(log, HasSubstr(line));
  environment["REPRISE_LOG"] = "loud";
  EXPECT_THAT(record_unnoticed({"basic"}, {"--force"}).err, HasSubstr("set it to debug, or unset it"));
}

}  // namespace
}  // namespace reprise::test
