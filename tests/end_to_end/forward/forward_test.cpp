// Recording from checkpoints and a log, and replaying forward.

#include <fmt/core.h>

#include <random>

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

template <class Base>
class WithForwardReplay : public WithPipeline<Base> {
 protected:
  static Words rarely() { return {"--force", "--state", "checkpoint"}; }
  static Words at_every_wait() { return {"--force", "--state", "checkpoint", "--checkpoint-every", "0"}; }

  void expect_exact(const std::string& program, const Words& options) const {
    SCOPED_TRACE(program + " " + options.back());
    const Finished recorded = this->record_unnoticed(words_of(program), options);
    EXPECT_THAT(recorded.err, Not(HasSubstr("put in order")));
    const Finished replayed = this->type("replay capture.reprise");
    EXPECT_EQ(replayed.status, 0) << replayed.out << replayed.err;
    EXPECT_THAT(replayed.out, testing::ContainsRegex("between checkpoints: [0-9]+ exact\n"));
  }
};
using Forward = WithForwardReplay<DriverTest>;
using ForwardOnStandIn = WithForwardReplay<StandInTest>;

TEST_F(Forward, ProgramsOfEveryKindReplayExactly) {
  for (const char* program : {"basic",
                              "arguments",
                              "transfers shapes",
                              "transfers launched",
                              "graphs captured",
                              "graphs alternating",
                              "virtual_memory",
                              "memory_kinds",
                              "variables",
                              "host_writes",
                              "pool",
                              "streams",
                              "capturing",
                              "reuse",
                              "host_copies",
                              "forward_cases share_a_stream",
                              "virtual_memory busy",
                              "serving 6 changes",
                              "textures",
                              "forward_cases collective_in_graph",
                              "forward_cases released_by_host"})
    for (const Words& options : {rarely(), at_every_wait()}) expect_exact(program, options);
}

TEST_F(Forward, AnUploadMayBeLargerThanTheRoomForIt) { expect_exact("host_copies large", rarely()); }

TEST_F(Forward, WorkThatWaitsIsNotHeldUp) {
  for (const char* waits : {"kernels", "value", "callback"})
    EXPECT_THAT(record_unnoticed({"rendezvous", waits}, at_every_wait()).err, Not(HasSubstr("no progress")));
}

TEST_F(Forward, ALaunchStoresNoResult) {
  record({"rounds", "20", "1"}, rarely());
  std::uint64_t size = 0;
  for (const auto& entry : fs::recursive_directory_iterator{scratch / "capture.reprise"})
    size += entry.is_regular_file() ? entry.file_size() : 0;
  EXPECT_LT(size, 2 << 20);
  const Finished replayed = replay();
  EXPECT_EQ(replayed.at("/intervals/0/launches"), "40");
  EXPECT_EQ(replayed.at("/intervals/0/output_bytes"), "81920");
  EXPECT_EQ(replayed.at("/intervals/0/equal_after"), "39");
}

TEST_F(Forward, AGraphIsLoggedOnceAndAnyOfItsLaunchesCanBeHad) {
  record(words_of("serving 40 changes"), rarely());
  const std::string journal{text_of(read_file(scratch / "capture.reprise/process-0/journal.jsonl", 1 << 20))};
  EXPECT_EQ(occurrences(journal, R"({"type":"launch")"), 2 + 2 * 3);
  EXPECT_EQ(show().each("/id").size(), 2 + 40 * 3);
  EXPECT_EQ(show({"120"}).at("/launches/0/graph/launch"), "39");
  EXPECT_THAT(replay({"119-121"}).each("/verdict"), ElementsAre("exact", "exact", "exact"));
}

TEST_F(Forward, TheResultsOfCollectivesAreInputs) {
  expect_exact("forward_cases collectives", rarely());
  EXPECT_THAT(replay({"3-4"}).each("/verdict"), ElementsAre("skipped", "exact"));
}

TEST_F(Forward, ARegeneratedLaunchHasTheBytesOfAFullCapture) {
  for (const auto& [program, launch] : {std::pair{"host_copies", "3"}, {"host_copies", "6"}, {"host_writes", "1"}}) {
    record({program}, {"--force", "-o", "full.reprise"});
    const std::string from_full = fmt::format("{}-{}-full", program, launch);
    ASSERT_EQ(reprise({"export", "full.reprise", launch, "-o", from_full}).status, 0);
    for (const Words& options : {rarely(), at_every_wait()}) {
      record({program}, options);
      ASSERT_EQ(reprise({"extract", "capture.reprise", launch, "-o", "one.reprise", "--force"}).status, 0);
      fs::remove_all(scratch / "regenerated");
      ASSERT_EQ(type("export one.reprise -o regenerated").status, 0);
      for (const char* array : {"argument0-before.npy", "argument1-before.npy", "argument1-after.npy"})
        EXPECT_EQ(read_file(scratch / "regenerated" / array, 1 << 20), read_file(scratch / from_full / array, 1 << 20))
            << program << " " << launch << " " << array;
    }
  }
}

TEST_F(Forward, SelectedLaunchesTakeNewCode) {
  record({"basic"}, at_every_wait());
  EXPECT_THAT(replay({"1-3"}).each("/verdict"), ElementsAre("exact", "exact", "exact"));
  EXPECT_EQ(replay({"--kernel", "add", "--grid", "1"}).status, 1);
  EXPECT_EQ(type("bench capture.reprise 2 --repeat 3").status, 0);
  EXPECT_THAT(type("replay capture.reprise --grid 1").err, HasSubstr("name some, or give --kernel"));
  EXPECT_THAT(type("export capture.reprise 2 -o arrays").err, HasSubstr("'reprise extract capture.reprise 2 -o"));
}

TEST_F(Forward, AnInputThatWasNotLoggedIsDriftAndItsBytesAreWithheld) {
  record({"pointers"}, at_every_wait());
  const Finished replayed = type("replay capture.reprise --allow-skipped");
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.out, testing::ContainsRegex(
                                "drifted  0:3: the checkpoint differs .* no launch that leads there was seen to vary"));
  const Finished selected = replay({"2-3"});
  EXPECT_THAT(selected.each("/verdict"), ElementsAre("exact", "skipped"));
  EXPECT_THAT(selected.at("/launches/1/reason"), HasSubstr("cannot show that its memory is the recorded one"));
  EXPECT_EQ(type("extract capture.reprise 3 -o one.reprise").status, 3);
  EXPECT_FALSE(fs::exists(scratch / "one.reprise"));
}

TEST_F(Forward, OnlyDriftFromRoundingPasses) {
  record({"noisy", "clock"}, rarely());
  Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_EQ(replayed.at("/intervals/0/outcome"), "drifted");
  EXPECT_EQ(replayed.at("/intervals/0/varying_launches/0"), "0");

  // A replay may happen to round as the recording did.
  record({"noisy", "atomics"}, rarely());
  for (int tries = 0; tries < 10 && replayed.at("/intervals/0/outcome") != "rounding"; ++tries) {
    replayed = replay();
    EXPECT_EQ(replayed.status, 0) << replayed.out;
  }
  EXPECT_EQ(replayed.at("/intervals/0/outcome"), "rounding");
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("nondeterministic"));
}

TEST_F(Forward, SumsThatGoToTheHostPassHoweverTheIntervalsFall) {
  for (const Words& options : {rarely(), at_every_wait()}) {
    record({"forward_cases", "sums"}, options);
    const Finished replayed = replay();
    EXPECT_EQ(replayed.status, 0) << replayed.out;
  }
}

TEST_F(Forward, RoundingExcusesOnlyWhatItLeadsTo) {
  for (const auto& [name, reason] : {std::pair{"sums_then_race", "no launch that leads there was seen to vary"},
                                     {"sums_then_clock", "launch 8 varies between replays\n"},
                                     {"wait_for_value", "a stream waited for a value"}}) {
    record({"forward_cases", name}, rarely());
    const Finished replayed = type("replay capture.reprise --allow-skipped");
    EXPECT_EQ(replayed.status, 3) << name;
    EXPECT_THAT(replayed.out, testing::AllOf(testing::StartsWith("drifted"), HasSubstr(reason)));
  }
}

TEST_F(Forward, ALaunchThatNoComparisonFollowsIsNotRegenerated) {
  record({"forward_cases", "free_all"}, rarely());
  EXPECT_THAT(replay().at("/intervals/0/reason"), HasSubstr("no memory is left to compare"));
  EXPECT_THAT(replay({"3"}).each("/verdict"), ElementsAre("skipped"));
  record({"forward_cases", "race_then_fault"}, rarely());
  EXPECT_THAT(replay({"4-5"}).each("/verdict"), ElementsAre("skipped", "fault"));
}

TEST_F(ForwardOnStandIn, AContextAfterAFaultBeginsAnInterval) {
  record_unnoticed({"forward_cases", "fault_then_reset"}, rarely());
  const Finished replayed = replay();
  EXPECT_EQ(replayed.at("/intervals/0/outcome"), "fault");
  EXPECT_EQ(replayed.at("/intervals/1/outcome"), "exact");
  EXPECT_THAT(replay({"failed"}).each("/id"), ElementsAre("0:2"));
}

TEST_F(Forward, LaunchesThatWereWaitedForOutliveTheProgram) {
  EXPECT_THAT(record_unnoticed({"forward_cases", "leave_at_once"}, rarely()).err, HasSubstr("recorded 7 "));
}

TEST_F(Forward, AFaultComesAgainAndCanBeExtracted) {
  for (const auto& [how, launch] : {std::pair{"fault", "0:1"}, {"stale", "0:4"}}) {
    record_unnoticed({"failing", how}, at_every_wait());
    const Finished replayed = replay();
    EXPECT_EQ(replayed.status, 1);
    EXPECT_THAT(replayed.each("/id"), ElementsAre(launch));
    EXPECT_THAT(type("show capture.reprise failed").err, HasSubstr("'reprise extract capture.reprise failed"));
    const Finished extracted = type("extract capture.reprise failed -o bug.reprise --force");
    ASSERT_EQ(extracted.status, 0) << extracted.out << extracted.err;
    EXPECT_THAT(type("replay bug.reprise --json").each("/verdict"), ElementsAre("fault"));
  }
  record({"basic"}, rarely());
  EXPECT_THAT(replay({"failed"}).err + replay({"failed"}).out, HasSubstr("no launch of capture.reprise fails"));
}

TEST_F(Forward, WhatIsNotLoggedIsSkippedWithItsReason) {
  for (const auto& [program, reason] : {std::pair{"graphs pageable", "cannot be replayed"},
                                        {"graphs updated", "its own host function"},
                                        {"host_writes beside", "the host may have written it"},
                                        {"contexts", "one context at a time"},
                                        {"host_copies wide", "the limit is 32"}}) {
    record_unnoticed(words_of(program), rarely());
    const Finished replayed = type("replay capture.reprise");
    EXPECT_EQ(replayed.status, 3) << program;
    EXPECT_THAT(replayed.out, HasSubstr(reason));
  }
}

TEST_F(ForwardOnStandIn, AProgramThatAlwaysHasWorkQueuedGetsCheckpoints) {
  record_unnoticed({"forward_cases", "never_idle"}, at_every_wait());
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 0);
  EXPECT_THAT(replayed.out, testing::ContainsRegex(R"("first_launch":[1-5][0-9],)"));
}

TEST_F(ForwardOnStandIn, TheSizeLimitEndsWhatCanBeReplayed) {
  Words options = at_every_wait();
  options.insert(options.end(), {"--max-size", "2M"});
  record_unnoticed({"rounds", "2", "8"}, options);
  EXPECT_EQ(replay().status, 3);
}

TEST_F(ForwardOnStandIn, AKillLosesNoCheckpointThatWasFinished) {
  std::mt19937 random{21};
  for (int round = 0; round < 5; ++round) {
    const Finished recorded = record({"failing", "killed", std::to_string(random() % 60'000)}, at_every_wait());
    const Finished replayed = type("replay capture.reprise --json --allow-skipped");
    EXPECT_EQ(replayed.status, 0) << replayed.out;
    // Each dot follows a wait, and so a checkpoint.
    for (std::size_t dot = 0; dot < recorded.out.size(); ++dot)
      EXPECT_EQ(replayed.at(fmt::format("/intervals/{}/outcome", dot)), "exact");
    EXPECT_EQ(replay().status, 3);
  }
}

TEST_F(ForwardOnStandIn, ShardsDivideTheIntervals) {
  record({"host_copies"}, at_every_wait());
  const auto launches = [&](const std::string& shard) {
    const std::string out = type("replay capture.reprise --shard " + shard).out;
    return std::stoi(out);
  };
  EXPECT_EQ(launches("1/2") + launches("2/2"), 7);
}

TEST_F(ForwardOnStandIn, OptionsThatWouldLeaveHolesInTheLogAreRefused) {
  for (const char* options : {"--kernel add", "--profiler-range", "--on inf", "--scope reachable"}) {
    const Finished refused = type(fmt::format("record --state checkpoint {} -- true", options));
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(words_of(options)[0]));
  }
  EXPECT_THAT(type("record --checkpoint-every 1s -- true").err, HasSubstr("it serves --state checkpoint"));
}

}  // namespace
}  // namespace reprise::test
