// record --on, from checkpoints and a log.

#include <csignal>
#include <random>

#include "capture/read/capture.hpp"
#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

template <class Base>
class WithSpool : public WithPipeline<Base> {
 protected:
  void SetUp() override {
    Base::SetUp();
    fs::create_directory(this->scratch / "temporary");
    this->environment["TMPDIR"] = this->scratch / "temporary";
  }
  void TearDown() override { EXPECT_TRUE(fs::is_empty(this->scratch / "temporary")); }

  Finished watch(std::string_view words, const std::string& options) const {
    return this->record(words_of(words), words_of("--force " + options));
  }
  void expect_intact() const {
    EXPECT_THAT(this->type("show capture.reprise --verify").err, HasSubstr("every stored byte is intact"));
  }
  void expect_failure(const Finished& recorded, const std::string& headline, const std::string& verdict) const {
    EXPECT_EQ(recorded.status, 1);
    EXPECT_THAT(recorded.err, HasSubstr("reprise: caught " + headline + "\n"));
    EXPECT_THAT(recorded.err, HasSubstr("holds it with its inputs"));
    expect_intact();
    EXPECT_THAT(this->replay({"failed", "--timeout", "500ms"}).each("/verdict"), ElementsAre(verdict));
  }
  std::uint64_t stored_bytes() const {
    std::uint64_t size = 0;
    for (const auto& entry : fs::recursive_directory_iterator{this->scratch / "capture.reprise"})
      size += entry.is_regular_file() ? entry.file_size() : 0;
    return size;
  }
  // Runs the shell's commands while the server waits, and then lets it end.
  Finished while_serving(const std::string& options, const std::string& commands) const {
    return this->run(
        {"sh", "-c",
         fmt::format("{} record {} -- {} 3 waits & until [ -e ready ]; do sleep 0.02; done; {}; touch stop; wait $!",
                     this->command(), options, this->program("serving"), commands)});
  }
};
using Spool = WithSpool<DriverTest>;
using SpoolOnStandIn = WithSpool<StandInTest>;

TEST_F(Spool, AFaultInAGraphEndsWithItsNodeAndOnlyTheMemoryThatItReaches) {
  for (const char* every : {"0", "100s"}) {
    const Finished recorded = watch("serving 20 fault", std::string{"--on fault,hang --checkpoint-every "} + every);
    expect_failure(recorded, "a fault in launch 0:63, of through_table", "fault");
    EXPECT_EQ(show({"failed"}).at("/launches/0/graph/node"), "2");
    EXPECT_THAT(recorded.err, Not(HasSubstr("may not be the program's")));
    EXPECT_LT(stored_bytes(), 1 << 20);
  }
  ASSERT_EQ(type("extract capture.reprise failed -o bug.reprise").status, 0);
  EXPECT_THAT(type("replay bug.reprise --json").each("/verdict"), ElementsAre("fault"));
}

TEST_F(SpoolOnStandIn, AFaultAmongQueuedLaunchesHasItsInputs) {
  expect_failure(watch("long_run fault", "--on fault --checkpoint-every 0"),
                 "a fault in launch 0:100, of write_at_offset", "fault");
  environment["CUDA_LAUNCH_BLOCKING"] = "1";
  expect_failure(watch("long_run fault", "--on fault"), "a fault in launch 0:100, of write_at_offset", "fault");
}

TEST_F(Spool, AHangHasItsInputs) {
  expect_failure(watch("long_run hang", "--on hang --timeout 500ms"), "a hang in launch 0:100, of spin", "hang");
}

TEST_F(SpoolOnStandIn, InputsThatFollowADriftAreNotCalledTheProgramsOwn) {
  const Finished recorded = watch("serving 5 drifting", "--on fault");
  expect_failure(recorded, "a fault in launch 0:18, of through_table", "fault");
  EXPECT_THAT(recorded.err, HasSubstr("may not be the program's: what went to the host from allocation"));
}

TEST_F(Spool, AFaultThatDoesNotComeAgainLeavesTheCheckpointAndTheLog) {
  const Finished recorded = watch("serving 20 race", "--on fault --checkpoint-every 0");
  EXPECT_EQ(recorded.status, 1);
  EXPECT_THAT(recorded.err, HasSubstr("reprise: caught a fault in launch 0:63, of through_table\n"));
  EXPECT_THAT(recorded.err, HasSubstr("the program's CUDA_ERROR_ILLEGAL_ADDRESS did not come again"));
  EXPECT_THAT(recorded.err, HasSubstr("holds the log of the last"));
  expect_intact();
  EXPECT_EQ(replay().status, 3);
}

TEST_F(SpoolOnStandIn, AFaultThatFailsAReadbackLeavesTheLogWhole) {
  environment["STANDIN_AT_ONCE"] = "through_table";
  EXPECT_THAT(watch("serving 2 race", "--on fault --checkpoint-every 0").err, HasSubstr("did not come again"));
}

TEST_F(SpoolOnStandIn, ALaunchThatFailsOnlyInTheReplayIsNotBlamed) {
  const Finished recorded = watch("forward_cases host_then_hang", "--on hang --timeout 300ms");
  EXPECT_THAT(recorded.err, HasSubstr("reprise: caught a hang in launch 0:3, of spin\n"));
  EXPECT_THAT(recorded.err, HasSubstr("did not get there: launch 2 was still running after 0.3 s; it may wait"));
  EXPECT_EQ(replay({"--timeout", "300ms"}).status, 3);

  record(words_of("forward_cases value_then_fault"), words_of("--force --state checkpoint"));
  EXPECT_THAT(replay().at("/intervals/0/reason"),
              HasSubstr("launch 2 fails with CUDA_ERROR_ILLEGAL_ADDRESS, which the recording does not"));
}

TEST_F(SpoolOnStandIn, ACopyThatAnotherStreamNeverMadeDoesNotStopTheReplay) {
  const Finished recorded = watch("forward_cases fault_beside_copy", "--on fault");
  expect_failure(recorded, "a fault in launch 0:2, of add", "fault");
  EXPECT_THAT(recorded.err, HasSubstr("may not be the program's: a stream did not get as far as a copy"));
}

TEST_F(SpoolOnStandIn, ProcessesThatHaveEndedMakeWayForNewOnes) {
  const Finished recorded = run({"sh", "-c",
                                 fmt::format("ulimit -n 400; {0} record --on fault,error --checkpoint-every 0 -- sh -c "
                                             "'for i in $(seq 10); do {1} 1 well; sleep 0.2; done; {1} 1 fault'",
                                             command(), program("serving"))});
  EXPECT_THAT(recorded.err, HasSubstr("holds it with its inputs"));
}

TEST_F(SpoolOnStandIn, ATriggerSaysIfNothingCouldBeWritten) {
  const Finished finished = while_serving("--on fault --state checkpoint --checkpoint-every 0 --max-size 1M",
                                          command() + " trigger capture.reprise; echo trigger $?");
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.out, HasSubstr("written for 0 of 1 process.\ntrigger 3"));
}

TEST_F(SpoolOnStandIn, AnErrorKeepsTheLastIntervalsAndTheProgramsStatus) {
  const Finished recorded = record(words_of("serving 30 error"), words_of("--on error --checkpoint-every 0"));
  EXPECT_EQ(recorded.status, 5);
  EXPECT_THAT(recorded.err, HasSubstr("reprise: the program ended with status 5\n"));
  expect_intact();
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 0) << replayed.out;
  EXPECT_GT(std::stoi(replayed.at("/intervals/0/first_launch")), 60);
  EXPECT_EQ(type("extract capture.reprise 90 -o one.reprise").status, 0);
}

TEST_F(SpoolOnStandIn, OptionsThatAskForSnapshotsGetThem) {
  for (const auto& [options, replays] : {std::pair{"", true},
                                         {"--kernel add", true},
                                         {"--keep 2", false},
                                         {"--scope all", false},
                                         {"--split-graphs", false}}) {
    const Finished recorded = watch("long_run fault", std::string{"--on fault "} + options);
    EXPECT_EQ(occurrences(recorded.err, "forward from its last checkpoint"), replays ? 1 : 0) << options;
    EXPECT_THAT(recorded.err, HasSubstr("holds it with its inputs"));
  }
}

TEST_F(SpoolOnStandIn, AHealthyRunKeepsNothing) {
  const Finished recorded = record_unnoticed(words_of("serving 30 well"), words_of("--on fault,hang,error"));
  EXPECT_THAT(recorded.err, HasSubstr("watched 92 of 92 launches, and caught no fault or hang\n"));
  EXPECT_LT(stored_bytes(), 16 << 10);
}

TEST_F(SpoolOnStandIn, TheSpoolStaysLevel) {
  const Finished recorded = watch("serving 100 room", "--on fault --checkpoint-every 0");
  ASSERT_EQ(recorded.status, 0) << recorded.err;
  const double first = std::stod(recorded.out);
  EXPECT_GT(first, 4 << 20);
  EXPECT_LT(std::stod(recorded.out.substr(recorded.out.find('\n'))), first + (256 << 10));
}

TEST_F(SpoolOnStandIn, WithoutRoomForACheckpointItWatchesWithoutInputs) {
  const Finished recorded = watch("long_run fault", "--on fault --max-memory 300K --checkpoint-every 0");
  EXPECT_EQ(recorded.status, 1);
  EXPECT_THAT(recorded.err, HasSubstr("need more than --max-memory"));
  EXPECT_THAT(recorded.err, HasSubstr("reprise: caught a fault in launch 0:100, of write_at_offset\n"));
  EXPECT_THAT(recorded.err, HasSubstr("does not hold its inputs"));

  const Finished failed = watch("serving 9 error", "--on error --max-size 1M --checkpoint-every 0");
  EXPECT_EQ(failed.status, 5);
  EXPECT_THAT(failed.err, testing::ContainsRegex("cannot be kept: they take more than --max-size"));
}

TEST_F(SpoolOnStandIn, AKillLosesNoCheckpointThatWasFinished) {
  std::mt19937 random{21};
  const char* rounds = std::getenv("REPRISE_TEST_KILLS");
  for (int round = 0; round < std::stoi(rounds != nullptr ? rounds : "5"); ++round) {
    const Finished recorded =
        watch(fmt::format("serving {} killed", 20'000 + random() % 200'000), "--on error --checkpoint-every 0");
    EXPECT_EQ(recorded.status, -SIGKILL);
    expect_intact();
    const Finished replayed = replay();
    EXPECT_THAT(replayed.out, Not(HasSubstr("drifted")));
    // Each line follows a wait, and so a checkpoint.
    const capture::Process process{scratch / "capture.reprise", 0};
    const capture::Index& index = process.index();
    const auto& places = index.checkpoints.empty() ? index.keyframes : index.checkpoints;
    EXPECT_GE(places.at(places.size() - 1).next_launch, 2 + 3 * occurrences(recorded.out, "\n"));
  }
}

TEST_F(SpoolOnStandIn, ATriggerWritesWhatIsKeptWhileTheProgramGoesOn) {
  for (const char* state : {"checkpoint", "full"}) {
    for (const char* file : {"ready", "stop", "capture.reprise"}) fs::remove_all(scratch / file);
    const Finished finished = while_serving(
        std::string{"--on fault --state "} + state,
        fmt::format("{0} trigger capture.reprise; {0} replay capture.reprise --allow-skipped; echo replay $?",
                    command()));
    EXPECT_EQ(finished.status, 0) << finished.err;
    EXPECT_THAT(finished.out, testing::AllOf(HasSubstr("has been written for 1 of 1 process."), HasSubstr(" exact"),
                                             HasSubstr("replay 0")));
    EXPECT_THAT(finished.err, HasSubstr("a trigger ended the watch of process 0\n"));
  }
}

}  // namespace
}  // namespace reprise::test
