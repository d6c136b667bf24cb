// Replay's checks can fail, and say how.

#include <csignal>

#include "support/driver_test.hpp"
#include "support/tamper.hpp"

namespace reprise::test {
namespace {

using Verdicts = DriverTest;
using VerdictsOnStandIn = StandInTest;

TEST_F(Verdicts, OneChangedBitIsAMismatchAtItsOffset) {
  record({"basic"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise",
                {3, [](Bytes& chunk) { chunk[49380] ^= std::byte{0x10}; }});
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "exact", "mismatch", "exact"));
  EXPECT_GE(std::stoi(replayed.at("/launches/3/replays")), 8);
  EXPECT_THAT(
      replayed.at("/launches/3/differences"),
      testing::StartsWith(
          R"([{"argument":0,"argument_offset":49380,"allocation":1,"kind":"device","offset":49380,"count":1,)"));
  EXPECT_THAT(reprise({"replay", "capture.reprise"}).out,
              HasSubstr("argument 0, element 12345 (u32, from the signature): recorded "));
}

TEST_F(Verdicts, AKernelThatWritesTheClockIsNeverExact) {
  record({"noisy", "clock"});
  const Finished replayed = replay();
  EXPECT_NE(replayed.status, 0);
  EXPECT_THAT(replayed.at("/launches/0/verdict"), testing::AnyOf("nondeterministic", "mismatch"));
}

TEST_F(Verdicts, FloatAtomicsPassTheirOwnReplay) {
  // Now and then a replay adds in an order that gives the recorded bits.
  std::string verdict = "exact";
  for (int attempt = 0; attempt < 10 && verdict == "exact"; ++attempt) {
    record({"noisy", "atomics"}, {"--force"});
    const Finished replayed = replay();
    ASSERT_EQ(replayed.status, 0) << replayed.out;
    verdict = replayed.at("/launches/0/verdict");
  }
  EXPECT_EQ(verdict, "nondeterministic");
}

TEST_F(Verdicts, FloatAtomicsWithTheSumDoubledAreAMismatch) {
  record({"noisy", "atomics"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise",
                {0, [](Bytes& chunk) { store(chunk, 0, 2 * load<float>(chunk)); }});
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 1);
  EXPECT_EQ(replayed.at("/launches/0/verdict"), "mismatch");
}

TEST_F(Verdicts, ALaunchThatFaultedFaultsAgain) {
  EXPECT_EQ(record_unnoticed({"failing", "fault"}).status, -SIGABRT);
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "fault"));
  EXPECT_EQ(replayed.at("/launches/1/phase"), "launch");
  EXPECT_EQ(replayed.at("/launches/1/argument"), "1");
}

TEST_F(Verdicts, ALaunchThatNeverEndedHangsAgain) {
  const Finished recorded = record({"failing", "hang"}, {"--timeout", "1s"});
  EXPECT_EQ(recorded.status, 0);
  EXPECT_THAT(recorded.err, HasSubstr("raise --timeout"));
  const Finished replayed = replay({"--timeout", "1s"});
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "hang"));
}

TEST_F(Verdicts, LaunchesAfterAFaultAreStillReplayed) {
  record({"basic"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise",
                {1, {}, [](capture::Launch& launch) { store(launch.arguments, 0, std::uint64_t{0}); }});
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "fault", "exact", "exact", "exact"));
}

TEST_F(Verdicts, ALaunchThatTheDriverRefusesNamesItsPhase) {
  record({"basic"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise",
                {1, {}, [](capture::Launch& launch) { launch.block[0] = 4096; }});
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "skipped", "exact", "exact", "exact"));
  EXPECT_EQ(
      replayed.at("/launches/1/reason"),
      "launch: cannot launch the kernel: CUDA_ERROR_INVALID_VALUE: the block's x is 4096, and the GPU allows 1024");
}

TEST_F(VerdictsOnStandIn, LaunchesAfterAHangAreStillReplayed) {
  record({"basic"});
  environment["STANDIN_HANG"] = "stamp_build";
  const Finished replayed = replay({"--timeout", "1s"});
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "skipped", "exact", "exact"));
  // It may only be slow.
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.at("/launches/2/reason"), HasSubstr("finished when it was recorded; raise --timeout"));
}

TEST_F(VerdictsOnStandIn, TakenAddressesAreTriedAgainInANewProcess) {
  record({"basic"});
  environment["STANDIN_TAKEN_ADDRESSES"] = scratch / "refused-once";
  expect_all_exact(5);
  EXPECT_TRUE(fs::exists(scratch / "refused-once"));
}

TEST_F(VerdictsOnStandIn, AddressesThatCannotBeHadNameThePhaseAndTheArgument) {
  record({"basic"});
  environment["STANDIN_TAKEN_ADDRESSES"] = "always";
  const Finished replayed = replay({"1"});
  EXPECT_EQ(replayed.status, 3);
  EXPECT_EQ(replayed.at("/launches/0/verdict"), "skipped");
  EXPECT_THAT(replayed.at("/launches/0/reason"),
              testing::StartsWith("reserve: argument 0: allocation 0 (80.0 KiB) cannot be placed"));
}

TEST_F(VerdictsOnStandIn, TooLittleMemoryIsSkippedWithWhatItNeeds) {
  record({"rounds", "1", "48"}, {"--kernel", "add"});
  environment["STANDIN_MEMORY_MIB"] = "64";
  EXPECT_THAT(replay().at("/launches/0/reason"), HasSubstr("(48.0 MiB) cannot be placed: the GPU is out of memory"));
}

TEST_F(VerdictsOnStandIn, CodeForAnotherArchitectureNamesTheLoadPhase) {
  record({"basic", "first-lz4.fatbin"});
  environment["STANDIN_ARCHITECTURE"] = "120";
  EXPECT_THAT(replay().at("/launches/0/reason"), testing::StartsWith("load: it has no code for sm_120"));
}

TEST_F(VerdictsOnStandIn, AnotherArchitectureRunsThePtxAndSaysSo) {
  record({"basic"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise", {3, [](Bytes& chunk) { chunk[0] ^= std::byte{1}; }});
  environment["STANDIN_ARCHITECTURE"] = "120";
  const Finished replayed = replay();
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "exact", "skipped", "exact"));
  EXPECT_THAT(replayed.each("/from_ptx"), testing::Each("true"));
  EXPECT_THAT(reprise({"replay", "capture.reprise"}).out, HasSubstr("5 launches ran code compiled from PTX"));
}

TEST_F(VerdictsOnStandIn, ReplayWithoutAGpuIsAnError) {
  record({"basic"});
  environment["STANDIN_DEVICES"] = "0";
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 2);
  EXPECT_THAT(replayed.err, HasSubstr("no GPU"));
}

}  // namespace
}  // namespace reprise::test
