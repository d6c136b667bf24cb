// The commands that read a capture: on damaged ones, on one from a real GPU, and as people call them.

#include <random>

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class Reading : public StandInTest {
 protected:
  // Whatever was done to the file, no command may crash or pass.
  void expect_noticed(const fs::path& file) const {
    for (const Finished& finished :
         {show({"--verify"}), replay(), reprise({"diff", "capture.reprise", "capture.reprise"})}) {
      EXPECT_THAT(finished.status, testing::AnyOf(2, 3)) << file << finished.out << finished.err;
      EXPECT_THAT(finished.err, HasSubstr(finished.status == 2 ? file.filename().string() : ""));
    }
  }
};

TEST_F(Reading, ACutAFlippedBitOrAMissingFileNeverPasses) {
  record({"basic"});
  std::mt19937 random{29};
  for (const fs::path& file : files_under(scratch / "capture.reprise")) {
    const std::string whole = read_text(file);
    write_text(file, whole.substr(0, random() % whole.size()));
    expect_noticed(file);
    std::string flipped = whole;
    flipped[random() % whole.size()] ^= 1;
    write_text(file, flipped);
    expect_noticed(file);
    fs::remove(file);
    expect_noticed(file);
    write_text(file, whole);
  }
  expect_all_exact(5);
}

TEST_F(Reading, TheLaunchesBeforeACutAreStillReplayed) {
  record({"basic"});
  const fs::path journal = scratch / "capture.reprise/process-0/journal.jsonl";
  fs::resize_file(journal, read_text(journal).find(R"("number":3)"));
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 2);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "exact"));
  EXPECT_EQ(show().at("/complete"), "false");
}

TEST_F(Reading, TheLossOfTheLastProcessIsNoticed) {
  record({"forks", "exec"});
  for (const char* name : {"process-1", "process-1.json"}) fs::remove_all(scratch / "capture.reprise" / name);
  expect_noticed("process-1.json");
}

TEST_F(Reading, AReportThatCannotBeWrittenIsAnError) {
  record({"basic"});
  EXPECT_EQ(run({"sh", "-c", R"("$0" replay --json capture.reprise >/dev/full)", command()}).status, 2);
}

TEST_F(Reading, ANewerFormatAsksForANewerReprise) {
  fs::create_directory(scratch / "capture.reprise");
  write_text(scratch / "capture.reprise/manifest.json", "{\"format\":3}\n");
  EXPECT_EQ(show().status, 2);
  EXPECT_THAT(show().err, HasSubstr("manifest.json is of format 3, and this reprise reads formats up to 2; upgrade"));
}

// Its hashes were computed by the GPU, and its results are the GPU's.
TEST_F(Reading, ACaptureOfFormat1FromARealGpuOpensWholeAndReplays) {
  fs::copy(test_folder() / "captures/format-1.reprise", scratch / "capture.reprise", fs::copy_options::recursive);
  const Finished shown = show({"--verify"});
  EXPECT_EQ(shown.status, 0);
  EXPECT_THAT(shown.at("/processes/0/contexts/0/name"), testing::StartsWith("NVIDIA H"));
  EXPECT_THAT(shown.each("/kernel"), ElementsAre("use_variables", "use_variables", "bump_through", "use_variables"));
  environment["STANDIN_ARCHITECTURE"] = "90";
  expect_all_exact(4);
}

TEST_F(Reading, AnExtractedFileOfFormat1OpensWholeAndReplays) {
  fs::copy(test_folder() / "captures/format-1-file.reprise", scratch / "capture.reprise");
  const Finished shown = show({"--verify"});
  EXPECT_EQ(shown.status, 0);
  EXPECT_THAT(shown.each("/kernel"), ElementsAre("bump_through"));
  environment["STANDIN_ARCHITECTURE"] = "90";
  expect_all_exact(1);
}

TEST_F(Reading, ACaughtFaultOfFormat1OpensWholeAndReplays) {
  fs::copy(test_folder() / "captures/format-1-flight.reprise", scratch / "capture.reprise",
           fs::copy_options::recursive);
  EXPECT_EQ(show({"--verify"}).status, 0);
  EXPECT_THAT(reprise({"show", "capture.reprise", "failed"}).out, HasSubstr("freed by cuMemFree_v2 2 launches ago"));
  environment["STANDIN_ARCHITECTURE"] = "90";
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact", "exact", "exact", "fault"));
}

TEST_F(Reading, APyTorchCaptureOfFormat1OpensWithItsTensors) {
  fs::copy(test_folder() / "captures/format-1-tensors.reprise", scratch / "capture.reprise",
           fs::copy_options::recursive);
  EXPECT_EQ(show({"--verify"}).status, 0);
  const std::string shown = reprise({"show", "capture.reprise", "1"}).out;
  EXPECT_THAT(shown, HasSubstr("train.py:12, in 0, iteration 2"));
  EXPECT_THAT(shown, HasSubstr("wrote       f32[4, 8], allocated at train.py:11"));
  EXPECT_THAT(shown, HasSubstr("0.weight f32[8]"));
  EXPECT_EQ(reprise({"diff", "capture.reprise", "capture.reprise"}).status, 0);
}

TEST_F(Reading, CheckpointsOfFormat2OpenWholeAndReplayForward) {
  fs::copy(test_folder() / "captures/format-2.reprise", scratch / "capture.reprise", fs::copy_options::recursive);
  EXPECT_EQ(show({"--verify"}).status, 0);
  environment["STANDIN_ARCHITECTURE"] = "90";
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 0);
  EXPECT_EQ(replayed.at("/intervals/2/outcome"), "exact");
}

TEST_F(Reading, RepeatsOfFormat2FromARealGpuOpenWholeAndReplayForward) {
  fs::copy(test_folder() / "captures/format-2-graph.reprise", scratch / "capture.reprise", fs::copy_options::recursive);
  const Finished shown = show({"--verify"});
  EXPECT_EQ(shown.status, 0);
  EXPECT_EQ(shown.each("/id").size(), 20);
  environment["STANDIN_ARCHITECTURE"] = "90";
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 0);
  EXPECT_EQ(replayed.at("/intervals/0/output_bytes"), "81944");
}

TEST_F(Reading, ShowPrintsATableAndOneLaunchInFull) {
  record({"basic"});
  EXPECT_THAT(reprise({"show", "capture.reprise"}).out,
              testing::ContainsRegex("0:3 +160 +128 +0 +tests::scale<unsigned int>\n"));
  const std::string one = reprise({"show", "capture.reprise", "2"}).out;
  EXPECT_THAT(one, HasSubstr("-> allocation 1 (80.0 KiB) + 0"));
  EXPECT_THAT(one, HasSubstr("argument 0, element 400 (u8, guessed from the values): before 188, after 189"));
}

TEST_F(Reading, BadUsageExits2WithTheCause) {
  record({"basic"});
  const std::pair<Words, std::string> cases[] = {{{"show", "capture.reprise", "5"}, "that process made 5 launches"},
                                                 {{"replay", "capture.reprise", "1:0"}, "there is no process 1"},
                                                 {{"replay", "capture.reprise", "3-1"}, "runs backwards"},
                                                 {{"replay", "capture.reprise", "first"}, "is not a launch"},
                                                 {{"replay", "capture.reprise", "--timeout", "soon"}, "is not a time"},
                                                 {{"replay", "nowhere"}, "nowhere does not exist"},
                                                 {{"show", "."}, "is not a capture"},
                                                 {{"diff", "capture.reprise"}, "SECOND is required"},
                                                 {{"record"}, "no program was named"},
                                                 {{"rewind"}, "no command 'rewind'"}};
  for (const auto& [words, message] : cases) {
    const Finished refused = reprise(words);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
}

TEST_F(Reading, EveryCommandHasHelpWithExamples) {
  for (const std::string verb : {"record", "show", "replay", "diff"}) {
    EXPECT_THAT(reprise({"--help"}).out, HasSubstr("\n  " + verb));
    EXPECT_THAT(reprise({verb, "--help"}).out, HasSubstr("Examples:\n  reprise " + verb));
  }
}

TEST_F(Reading, TheProgressBarAppearsOnlyOnATerminal) {
  record({"basic"});
  EXPECT_EQ(replay().err, "");
  environment["COMMAND"] = command();
  EXPECT_THAT(run({"script", "-qec", "\"$COMMAND\" replay capture.reprise", "/dev/null"}).out,
              HasSubstr("\rreplaying [======  "));
}

TEST_F(Reading, TextInACaptureStaysText) {
  reprise({"record", "--", program("basic"), "first.fatbin", "\x1b[2J'$(x)\xff"});
  EXPECT_THAT(reprise({"show", "capture.reprise"}).out, HasSubstr(R"( '?[2J'\''$(x))"));
  EXPECT_EQ(show().at("/command/2"), "\x1b[2J'$(x)\xef\xbf\xbd");
}

}  // namespace
}  // namespace reprise::test
