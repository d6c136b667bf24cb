// record --on, and --stacks.

#include <csignal>

#include <dlfcn.h>
#include "base/hash.hpp"

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using testing::ContainsRegex;

template <class Base>
class WithFlight : public WithPipeline<Base> {
 protected:
  Finished fly(std::string_view words, const std::string& options) const {
    return this->record(
        words_of(words),
        words_of((options.find("--state") == std::string::npos ? "--force --state full " : "--force ") + options));
  }
  void expect_caught(const Finished& recorded, const std::string& headline) const {
    EXPECT_EQ(recorded.status, 1);
    EXPECT_THAT(recorded.err, HasSubstr("reprise: caught " + headline + "\n"));
    EXPECT_THAT(this->type("show capture.reprise --verify").err, HasSubstr("every stored byte is intact"));
  }
};

using Flight = WithFlight<DriverTest>;
using FlightOnStandIn = WithFlight<StandInTest>;

TEST_F(Flight, AFaultLeavesTheLastLaunchesWithTheirInputs) {
  for (const char* scope : {"all", "reachable"}) {
    const Finished recorded = fly("long_run fault", std::string{"--on fault --keep 4 --scope "} + scope);
    expect_caught(recorded, "a fault in launch 0:100, of write_at_offset");
    EXPECT_THAT(recorded.err,
                ContainsRegex("geometry    grid 1, block 1.*next: reprise extract capture.reprise 0:100"));
    const Finished replayed = replay();
    EXPECT_THAT(replayed.each("/id"), ElementsAre("0:97", "0:98", "0:99", "0:100"));
    EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "exact", "fault"));
  }
}

TEST_F(Flight, AFaultInAGraphNamesItsNode) {
  expect_caught(fly("long_run graph", "--on fault"), "a fault in launch 0:101, of write_at_offset");
  EXPECT_EQ(show({"failed"}).at("/launches/0/graph/node"), "1");
  EXPECT_EQ(replay({"failed"}).at("/launches/0/verdict"), "fault");
  const Finished whole = fly("long_run graph", "--on fault --state none");
  expect_caught(whole, "a fault in launch 0:100, of graph 0");
  EXPECT_THAT(whole.err, ContainsRegex("the graph ran whole.*--on fault --state none --split-graphs -- "));
  expect_caught(fly("long_run graph", "--on fault --state none --split-graphs"),
                "a fault in launch 0:101, of write_at_offset");
}

TEST_F(Flight, WithoutSnapshotsItNamesTheLaunchAndTheCommandThatFetchesIt) {
  const Finished logged = fly("long_run fault", "--on fault --state none --keep 2 --no-aslr");
  expect_caught(logged, "a fault in launch 0:100, of write_at_offset");
  EXPECT_THAT(show().each("/id"), ElementsAre("0:99", "0:100"));
  const std::string next = logged.err.substr(logged.err.find("next: reprise") + std::strlen("next: reprise"));
  EXPECT_THAT(next, HasSubstr("--on fault --kernel '^write_at_offset$' --scope reachable --no-aslr -- "));
  EXPECT_EQ(run({"sh", "-c", "\"$0\"" + next, command()}).status, 1);
  EXPECT_EQ(type("replay capture-inputs.reprise failed --json").at("/launches/0/verdict"), "fault");
}

TEST_F(Flight, AFaultOutsideTheSelectionIsStillNamed) {
  const Finished recorded = fly("long_run fault", "--on fault --kernel ^add --scope reachable --keep 2");
  expect_caught(recorded, "a fault in launch 0:100, of write_at_offset");
  EXPECT_THAT(recorded.err, HasSubstr("does not hold its inputs"));
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact", "skipped"));
}

TEST_F(Flight, ALaunchThatRanBesideTheFaultIsNamedToo) {
  const Finished recorded = fly("long_run beside", "--on fault --state none");
  expect_caught(recorded, "a fault in launch 0:101, of write_at_offset");
  EXPECT_THAT(recorded.err, HasSubstr("launch 100, of spin, was running too"));
}

TEST_F(Flight, AHangIsWrittenWhileTheKernelIsStuck) {
  for (const char* state : {"none", "full"}) {
    const Finished recorded = fly("long_run hang", std::string{"--on hang --timeout 1s --state "} + state);
    expect_caught(recorded, "a hang in launch 0:100, of spin");
    EXPECT_EQ(recorded.out, "written while stuck\n");
  }
  EXPECT_EQ(replay({"failed", "--timeout", "1s"}).at("/launches/0/verdict"), "hang");
}

TEST_F(Flight, AHungLaunchKeepsItsInputsHoweverBusyTheHostIs) {
  const Finished recorded = fly("long_run busy", "--on hang --timeout 2s --hold 100ms --keep 2");
  expect_caught(recorded, "a hang in launch 0:100, of spin");
  EXPECT_THAT(recorded.err, HasSubstr("-o bug.reprise --timeout 2000ms"));
  EXPECT_EQ(replay({"failed", "--timeout", "500ms"}).at("/launches/0/verdict"), "hang");
}

TEST_F(Flight, LaunchesThatBlockAreCaughtToo) {
  environment["CUDA_LAUNCH_BLOCKING"] = "1";
  for (const std::string state : {"none", "full"}) {
    expect_caught(fly("long_run fault", "--on fault --state " + state), "a fault in launch 0:100, of write_at_offset");
    expect_caught(fly("long_run hang", "--on hang --timeout 1s --state " + state), "a hang in launch 0:100, of spin");
  }
}

TEST_F(Flight, AHangThatTheProgramDoesNotWaitForIsCaught) {
  expect_caught(fly("failing hang", "--on hang --timeout 500ms --state none"), "a hang in launch 0:1, of spin");
}

TEST_F(Flight, WaitingForTheHostIsNoHang) {
  const Finished recorded = fly("pipeline first upload axpy pause=700 copy", "--on hang --timeout 200ms --state none");
  EXPECT_EQ(recorded.status, 0);
  EXPECT_THAT(recorded.err, HasSubstr("watched 2 of 2 launches, and caught no hang"));
}

TEST_F(Flight, KernelsThatWaitForEachOtherAreNotHeldUpByTheWatch) {
  environment["CUDA_DEVICE_MAX_CONNECTIONS"] = "1";
  const Finished recorded = fly("rendezvous collectives", "--on hang --state none --timeout 3s");
  EXPECT_EQ(recorded.status, 0) << recorded.err;
}

TEST_F(Flight, TheFirstNanIsCaughtAndTheProgramGoesOn) {
  const Finished recorded = fly("pipeline first upload axpy mask nan copy shell=true", "--on nan --keep 2");
  expect_caught(recorded, "a NaN in launch 0:2, of divide");
  EXPECT_EQ(recorded.out, "0\n");
  EXPECT_THAT(recorded.err, ContainsRegex("argument 0, element 12345 \\(f32.*its inputs held none"));
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact"));
  ASSERT_EQ(type("extract capture.reprise failed -o bug").status, 0);
  EXPECT_EQ(type("show bug failed --first-nan --json").at("/first_nan/element"), "12345");
}

TEST_F(Flight, RulesExcuseKernels) {
  const std::string steps = "pipeline first upload axpy mask nan copy";
  expect_caught(fly(steps, "--on nan,inf"), "an infinity in launch 0:1, of mask");
  write_rules(R"({"kernel": "mask|divide", "ignore": true}, {"kernel": "typo", "ignore": true})");
  const Finished recorded = fly(steps, "--on nan,inf --rules rules.json");
  expect_caught(recorded, "a NaN in launch 0:3, of copy");
  EXPECT_THAT(recorded.err, ContainsRegex("matches no kernel.*already, [0-9]+ bytes? past where argument 0 points"));
}

TEST_F(Flight, AStalePointerIsExplainedAfterItsFreeHasLeftTheWindow) {
  EXPECT_THAT(fly("failing stale", "--on fault --keep 1 --stacks").err,
              ContainsRegex("STALE: it lay in .* freed by cuMemFree.* 2 launches ago\n.*freed from\n.* main "));
}

TEST_F(Flight, RoomStaysBoundedAndNothingIsLeftWhenNothingHappens) {
  const Finished recorded = fly("long_run quiet", "--on fault,nan,hang --keep 4");
  EXPECT_EQ(recorded.status, 0);
  EXPECT_THAT(recorded.err, HasSubstr("watched 400 of 400 launches, and caught no fault or nan or hang"));
  // 800 chunks are stored in all, and about 14 are needed at a time.
  const Words sizes = words_of(recorded.out);
  EXPECT_GT(std::stoul(sizes.at(0)), 0);
  EXPECT_LT(std::stoul(sizes.at(1)), 24 * kChunkSize);
  EXPECT_EQ(show().at("/summary/recorded"), "0");
  EXPECT_FALSE(fs::exists(scratch / "capture.reprise/process-0/pack-0.bin"));
}

TEST_F(FlightOnStandIn, AWatchThatProvesNothingExits3) {
  EXPECT_EQ(fly("idle", "--on fault").status, 3);
  EXPECT_EQ(fly("basic", "--on fault --paused").status, 3);
  EXPECT_EQ(fly("basic", "--on fault,nan --kernel typo").status, 3);
  EXPECT_EQ(fly("rounds 20 1", "--on nan --max-size 2M").status, 3);
  EXPECT_EQ(fly("rendezvous kernels", "--on nan --hold 100ms").status, 3);
  EXPECT_EQ(fly("failing hang", "--on fault --state none --timeout 200ms").status, 3);
  EXPECT_EQ(fly("long_run vanish", "--on fault --state none").status, 3);
  EXPECT_THAT(fly("long_run fault", "--on fault --paused").err, HasSubstr("nothing was watched"));
  const Finished other_event = fly("long_run fault", "--on hang");
  EXPECT_EQ(other_event.status, -SIGABRT);
  EXPECT_THAT(other_event.err, HasSubstr("cut short"));
}

TEST_F(FlightOnStandIn, BadOptionsAreRefusedBeforeTheProgramStarts) {
  for (const char* options : {"--on crash", "--on fault,", "--on nan --state digest", "--keep 3", "--on fault --keep 0",
                              "--on fault --rules r", "--on nan --split-graphs", "--on nan --rules missing.json"}) {
    EXPECT_EQ(fly("basic", options).status, 2) << options;
    EXPECT_FALSE(fs::exists(scratch / "capture.reprise")) << options;
  }
}

TEST_F(FlightOnStandIn, WithoutTheLauncherTheReportComesBeforeTheAbort) {
  environment["REPRISE_ON"] = "fault";
  const Finished finished =
      run({"sh", "-c", R"(LD_PRELOAD="$LD_PRELOAD:$0" exec "$1" fault)", preload_library(), program("long_run")});
  EXPECT_EQ(finished.status, -SIGABRT);
  EXPECT_THAT(finished.err, ContainsRegex("caught a fault in launch 0:100.*next: reprise extract"));
}

TEST_F(Flight, StacksSayWhereLaunchesAndAllocationsCameFrom) {
  expect_round_trip({"basic"}, 5, {"--stacks"});
  const Finished shown = show({"0"});
  EXPECT_THAT(shown.at("/launches/0/stack"), HasSubstr(R"("function":"main")"));
  EXPECT_THAT(shown.at("/launches/0/arguments/0/pointers/0/stack/0/function"), testing::StartsWith("allocate("));
  EXPECT_THAT(shown.out, Not(HasSubstr("libreprise-preload")));
  if (dlopen("libdw.so.1", RTLD_LAZY) != nullptr) {
    EXPECT_THAT(shown.at("/launches/0/stack"), ContainsRegex("programs/basic.cpp:[0-9]+"));
  }
  ASSERT_EQ(type("extract capture.reprise 0 -o one").status, 0);
  EXPECT_THAT(type("show one 0").out, ContainsRegex("launched from\n.* main  basic\\+0x.* was made from"));
  record({"basic"}, {"--force"});
  EXPECT_EQ(show({"0"}).at("/launches/0/stack"), "null");
}

}  // namespace
}  // namespace reprise::test
