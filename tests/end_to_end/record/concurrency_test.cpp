// Streams, threads, contexts and GPUs at the same time.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Concurrency = DriverTest;
using ConcurrencyOnStandIn = StandInTest;
using Runtime = GpuOnlyTest;
using testing::AnyOf;

TEST_F(Concurrency, ThreadsAndStreamsEachReplay) { expect_round_trip({"streams"}, 40); }

TEST_F(Concurrency, UnselectedWorkOnOtherStreamsStaysOutOfASnapshot) {
  expect_round_trip({"streams"}, 20, {"--kernel", "add"});
}

TEST_F(Concurrency, SixteenThreadsLaunchAllocateFreeAndFork) {
  const Finished recorded = record({"stress", "2"});
  ASSERT_EQ(recorded.status, 0) << recorded.out << recorded.err;
  expect_all_exact(std::stoul(recorded.out));
}

TEST_F(Concurrency, StateIsKeptByContext) { expect_round_trip({"contexts"}, 12); }

TEST_F(Runtime, AGreenContextSharesItsMemoryWithThePrimaryOne) { expect_round_trip({"interop", "green"}, 4); }

TEST_F(Concurrency, KernelsThatWaitForEachOtherAreFreedOnceAndRecordingGoesOn) {
  for (const char* connections : {"8", "1"}) {
    environment["CUDA_DEVICE_MAX_CONNECTIONS"] = connections;
    const Finished recorded = record({"rendezvous", "kernels"}, {"--force"});
    EXPECT_EQ(occurrences(recorded.err, "now overlap"), 1);
    EXPECT_THAT(recorded.out, HasSubstr(connections + std::string{" connection"}));
    environment.clear();
    EXPECT_THAT(recorded.out, testing::StartsWith(run({program("rendezvous"), "kernels"}).out));

    const Finished replayed = replay();
    EXPECT_EQ(replayed.status, 3);
    EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "skipped", "skipped", "skipped", "exact", "skipped",
                                                       AnyOf("exact", "skipped"), "skipped", "exact", "exact"));
    for (const std::string& reason : replayed.each("/reason"))
      EXPECT_THAT(reason, AnyOf("null", HasSubstr("overlapped")));
  }
}

TEST_F(Concurrency, CollectivesAreLeftUnorderedFromTheStart) {
  EXPECT_THAT(record_unnoticed({"rendezvous", "collectives"}).err, Not(HasSubstr("no progress")));
  const Finished replayed = replay();
  const auto beside = AnyOf("exact", "skipped");
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "skipped", beside, "skipped", "exact", "skipped", beside,
                                                     "skipped", "exact", "exact"));
  EXPECT_THAT(replayed.at("/launches/1/reason"), HasSubstr("collective"));
  EXPECT_THAT(show({"4", "8-9"}).each("/overlapped"), testing::Each("false"));
  EXPECT_THAT(show({"1", "3"}).each("/overlapped"), testing::Each("true"));
  EXPECT_THAT(show({"2", "6"}).each("/overlapped"), testing::Contains("true"));
}

TEST_F(Concurrency, AStreamThatWaitsForTheHostHoldsUpNoOther) {
  for (const char* kind : {"value", "callback"}) {
    EXPECT_EQ(record_unnoticed({"rendezvous", kind}, {"--force", "--timeout", "100s"}).status, 0);
    EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact", "skipped", "skipped", "exact"));
  }
}

TEST_F(Concurrency, TheSummarySaysWhenConcurrentWorkWasOrdered) {
  EXPECT_THAT(record({"rendezvous", "kernels"}).err, HasSubstr("was put in order"));
  EXPECT_EQ(show().at("/processes/0/ordered"), "true");
  EXPECT_THAT(record_unnoticed({"rendezvous", "kernels"}, {"--force", "--state", "none"}).err,
              Not(AnyOf(HasSubstr("in order"), HasSubstr("overlap"))));
}

TEST_F(Concurrency, WorkThatTheProgramOrderedIsNeitherReportedNorFreed) {
  EXPECT_THAT(record_unnoticed({"rendezvous", "ordered"}).err, Not(AnyOf(HasSubstr("in order"), HasSubstr("overlap"))));
  expect_all_exact(5);
}

TEST_F(ConcurrencyOnStandIn, TwoGpusWithPeerAccessReplayOnOne) {
  environment["STANDIN_DEVICES"] = "2";
  record_unnoticed({"devices"});
  EXPECT_EQ(show().at("/processes/0/contexts/1/device"), "1");
  environment["STANDIN_DEVICES"] = "1";
  expect_all_exact(18);
  EXPECT_EQ(replay().each("/id"), show().each("/id"));
  EXPECT_EQ(show({"4"}).at("/launches/0/arguments/1/pointers/0/kind"), "peer");
}

TEST_F(ConcurrencyOnStandIn, AHiddenPointerToAnotherGpuIsSkippedWithThatReason) {
  environment["STANDIN_DEVICES"] = "2";
  record_unnoticed({"devices", "hidden"}, {"--scope", "all"});
  EXPECT_THAT(replay({"18"}).at("/launches/0/verdict"), "skipped");
}

}  // namespace
}  // namespace reprise::test
