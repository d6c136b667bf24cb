// Faults in new code that are easy to miss, and changes that only look like one.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class Regressions : public DriverTest {
 protected:
  static std::string build(const std::string& name) {
    return test_folder() / "images" / ("regressions-" + name + ".cubin");
  }
  void record_steps(const std::string& steps, const std::string& capture = "capture.reprise") const {
    ASSERT_EQ(record(words_of("regressions " + steps), {"--force", "-o", capture}).status, 0);
  }
  Finished replay_new(Words options = {}) const {
    options.insert(options.end(), {"--with", build("second")});
    return replay(options);
  }
  void expect_new(const std::string& steps, int status, const std::string& reason) const {
    SCOPED_TRACE(steps);
    record_steps("first " + steps);
    EXPECT_EQ(replay({"--with", build("first")}).status, 0);
    const Finished replayed = replay_new();
    EXPECT_EQ(replayed.status, status) << replayed.out << replayed.err;
    EXPECT_THAT(replayed.out, HasSubstr(reason));
  }
};
using RegressionsOnGpu = GpuOnlyTest;

TEST_F(Regressions, NoiseExcusesNeitherALostUpdateNorAWrongSign) {
  for (const char* steps : {"add_steps", "all_signs", "one_sign"}) expect_new(steps, 1, "mismatch");
}

TEST_F(Regressions, CodeThatBeginsToVaryFailsWithoutATolerance) {
  expect_new("sum_in_order", 1, "those of the recorded code do not");
  EXPECT_EQ(replay_new({"--rtol", "1e-4"}).status, 0);
}

TEST_F(Regressions, CodeThatVariesAsItDidPasses) { expect_new("sum_columns no_sign", 0, "by float rounding"); }

TEST_F(Regressions, NoiseInGoodRunsExcusesNoWrongSignEither) {
  for (const std::string steps : {"all_signs", "one_sign", "add_steps"}) {
    SCOPED_TRACE(steps);
    for (const char* good : {"a", "b", "c", "d", "e"}) record_steps("first " + steps, good);
    record_steps("second " + steps, "new");
    EXPECT_EQ(reprise(words_of("diff a new --noise b --noise c --noise d")).status, 1);
    EXPECT_EQ(reprise(words_of("diff a e --noise b --noise c --noise d")).status, 0);
  }
}

TEST_F(Regressions, AStoreIsMissedEvenWhereTheOldBytesWereRight) {
  for (const char* steps :
       {"rectify", "check_range", "double_into_zeros", "reset_variable", "reset_by_table", "reset_padding"})
    expect_new(steps, 1, "overwrites a pattern");
}

TEST_F(Regressions, APatternThatTheRecordedCodeReadsOrWaitsOnIsNoFinding) {
  record_steps("first halve halve");
  EXPECT_THAT(replay_new().each("/verdict"), ElementsAre("exact", "exact"));
}

TEST_F(Regressions, AGoldenFileKeepsItsOutputsOldContents) {
  record_steps("first double_into_used");
  ASSERT_EQ(reprise(words_of("extract capture.reprise --each-kernel -o golden")).status, 0);
  const Finished replayed = reprise({"replay", "golden", "--with", build("second")});
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.out, HasSubstr("replays agree with one another, and not with the recording"));
}

TEST_F(Regressions, ADroppedStoreThatMayBeToPaddingIsUndecided) { expect_new("tag", 3, "skipped"); }

TEST_F(Regressions, ADroppedStoreCanBeAccepted) {
  record_steps("first rectify");
  ASSERT_EQ(reprise(words_of("extract capture.reprise --each-kernel -o golden")).status, 0);
  EXPECT_EQ(reprise({"replay", "golden", "--with", build("second"), "--update"}).status, 0);
  EXPECT_EQ(reprise({"replay", "golden", "--with", build("second")}).status, 0);
}

TEST_F(Regressions, AVariableTakesItsNewInitialValueUnlessTheProgramSetIt) {
  expect_new("add_bias", 1, "mismatch");
  expect_new("apply_gain", 1, "mismatch");
  expect_new("set_bias add_bias", 0, "exact");
  expect_new("set_other_gain apply_gain", 3, "initialises variable gains otherwise");
}

TEST_F(Regressions, AnotherInstantiationIsNotLeftOut) { expect_new("halve tiled", 3, "the new code has tiled<8>"); }

TEST_F(Regressions, ChangedCodeInADependentLaunchIsUndecided) { expect_new("dependent", 3, "dependent launch"); }

TEST_F(Regressions, NewCodeHangsOnlyIfTheRecordedCodeIsMuchQuicker) {
  record_steps("first stuck");
  EXPECT_THAT(replay_new({"--timeout", "1s"}).each("/verdict"), ElementsAre("hang"));
  record_steps("first slow");
  EXPECT_EQ(replay_new({"--timeout", "50ms"}).status, 3);
}

TEST_F(Regressions, TimeDuringWhichReplayIsStoppedDoesNotCount) {
  record_steps("first slow slow slow slow slow slow slow slow");
  const Finished replayed = run({"bash", "-c", R"(setsid "$0" replay capture.reprise --timeout 1500ms & sleep 1.2
      kill -STOP -$!; sleep 2; kill -CONT -$!; wait $!)",
                                 command()});
  EXPECT_THAT(replayed.out, HasSubstr("8 exact"));
}

TEST_F(RegressionsOnGpu, TheSameSourceBuiltElsewhereIsExact) {
  record({"local_names"});
  EXPECT_THAT(replay({"--with", test_folder() / "images" / "local_names.cubin"}).each("/verdict"),
              ElementsAre("exact"));
}

TEST_F(RegressionsOnGpu, AnExtractKeepsTheTextOfAnAssert) {
  record({"local_names", "fail"});
  ASSERT_EQ(reprise(words_of("extract capture.reprise 0 -o bug")).status, 0);
  EXPECT_THAT(reprise({"replay", "bug"}).err, HasSubstr("the step is too large"));
}

}  // namespace
}  // namespace reprise::test
