// What the log says of copies and memsets, calls that are newer than reprise, and what recording leaves the program.

#include "capture/read/capture.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class Transfers : public DriverTest {
 protected:
  // The launches, and the transfers between the first and the last. Addresses count from the two allocations.
  Words logged() const {
    const capture::Process process{scratch / "capture.reprise", 0};
    std::vector<std::uint64_t> bases;
    const auto place = [&](std::uint64_t address, const std::optional<capture::Rows>& rows) {
      const bool is_first = address - bases.at(0) < 80 << 10;
      return fmt::format(
          "{}+{}{}", is_first ? "values" : "other", address - bases.at(is_first ? 0 : 1),
          rows ? fmt::format(" in {} rows of {}, {} apart", rows->height, rows->width, rows->pitch) : "");
    };
    Words lines;
    for (capture::JournalReader journal = process.journal(); const auto record = journal.next();) {
      if (std::holds_alternative<capture::Launch>(*record)) lines.emplace_back("launch");
      const auto* call = std::get_if<capture::Call>(&*record);
      if (call != nullptr && call->name == "cuMemAlloc_v2") bases.push_back(*call->address);
      if (call != nullptr && call->name == "cuStreamCreate") {
        EXPECT_EQ(call->flags, 1);
      }
      if (call == nullptr || !call->size || lines.empty() || call->name == "cuMemcpyDtoH_v2") continue;
      lines.push_back(
          fmt::format("{}: {} bytes at {} = {}", call->name, *call->size, place(*call->address, call->rows),
                      call->value ? fmt::format("{:x}", *call->value) : place(*call->source, call->source_rows)));
    }
    return lines;
  }
};

TEST_F(Transfers, EachIsLoggedWithWhatItReadAndWrote) {
  expect_round_trip({"transfers", "shapes"}, 2);
  EXPECT_THAT(logged(), ElementsAre("launch", "cuMemsetD16Async: 6 bytes at values+2 = abcdabcdabcdabcd",
                                    "cuMemsetD2D32Async: 1040 bytes at values+0 in 3 rows of 16, 512 apart = 700000007",
                                    "cuMemcpy2DAsync_v2: 64 bytes at values+0 = other+256 in 2 rows of 32, 256 apart",
                                    "cuMemcpyBatchAsync_v2: 8 bytes at values+1024 = other+0",
                                    "cuMemcpyBatchAsync_v2: 24 bytes at values+2048 = other+8",
                                    "cuStreamWriteValue32_v2: 4 bytes at values+4096 = 900000009", "launch"));
}

TEST_F(Transfers, OneThatWasOnlyCapturedIsNotLogged) {
  expect_round_trip({"transfers", "never_launched"}, 2);
  EXPECT_THAT(logged(), ElementsAre("launch", "launch"));
}

TEST_F(Transfers, NodesAreLoggedInTheirPlacesWhetherOrNotTheGraphIsTakenApart) {
  const std::string set = "cuMemset (a graph's memset or write node): 100 bytes at values+16 = 505050505050505";
  const std::string copy = "cuMemcpy (a graph's copy node): 64 bytes at values+512 = other+0";
  expect_round_trip({"transfers", "launched"}, 3);
  EXPECT_THAT(logged(), ElementsAre("launch", set, "launch", copy, "launch"));
  EXPECT_THAT(reprise({"show", "capture.reprise", "1", "--history", "0"}).out, HasSubstr("memset or write node"));
  record({"transfers", "launched"}, {"--force", "--state", "none"});
  EXPECT_THAT(logged(), ElementsAre("launch", set, "launch", copy, "launch"));
  record({"transfers", "launched"}, {"--force", "--kernel", "fill"});
  EXPECT_THAT(logged(), ElementsAre("launch", set, copy));
}

using NewerCallsOnStandIn = StandInTest;

TEST_F(NewerCallsOnStandIn, OneThatIsOnlyLookedUpOrLinkedChangesNothing) {
  expect_round_trip({"newer_calls"}, 2);
  EXPECT_EQ(replay().status, 0);
}

TEST_F(NewerCallsOnStandIn, ThoseOfLaterToolkitsAreRecorded) {
  expect_round_trip({"newer_calls", "known"}, 2);
  EXPECT_EQ(replay().status, 0);
  EXPECT_THAT(reprise({"show", "capture.reprise", "1", "--history", "0"}).out,
              HasSubstr("cuMemcpyWithAttributesAsync"));
}

TEST_F(NewerCallsOnStandIn, AnUnknownOneIsReportedWhenItIsMadeAndWhatItWroteIsSeen) {
  for (const char* binding : {"", "1"}) {
    environment["LD_BIND_NOW"] = binding;
    for (const char* way : {"linked", "proc_address", "dlsym"}) {
      EXPECT_THAT(record_unnoticed({"newer_calls", way}, {"--force"}).err, HasSubstr("cuFutureFill")) << way;
      const Finished replayed = replay();
      EXPECT_EQ(replayed.status, 3) << way;
      EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact")) << way;
    }
  }
}

TEST_F(NewerCallsOnStandIn, NoSnapshotReadsWhatAnUnknownOneFrees) {
  EXPECT_THAT(record_unnoticed({"newer_calls", "free"}).err, HasSubstr("cuFutureFree"));
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "skipped"));
}

TEST_F(NewerCallsOnStandIn, OnlyAnUnknownLaunchAttributeIsReported) {
  record_unnoticed({"newer_calls", "attribute", "18"});
  EXPECT_EQ(replay().status, 0);
  EXPECT_THAT(reprise({"show", "capture.reprise", "1"}).out, HasSubstr("shared memory mode"));
  EXPECT_THAT(record_unnoticed({"newer_calls", "attribute", "29"}, {"--force"}).err, HasSubstr("launch attribute 29"));
  EXPECT_EQ(replay().status, 3);
}

// Other tests share a real GPU's memory.
using FreeMemoryOnStandIn = StandInTest;

TEST_F(FreeMemoryOnStandIn, WhatTheDriverReportsCanBeAllocated) {
  environment["STANDIN_MEMORY_MIB"] = "200";
  expect_round_trip({"free_memory"}, 2);
}

TEST_F(FreeMemoryOnStandIn, TheCopyOfAnArrayGivesWayToTheProgram) {
  environment["STANDIN_MEMORY_MIB"] = "200";
  EXPECT_THAT(record_unnoticed({"free_memory", "array"}).err, HasSubstr("no room to copy"));
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "exact"));
}

using Profilers = StandInTest;

TEST_F(Profilers, TheSummarySaysThatNsightComputeTookTheCalls) {
  environment["NV_COMPUTE_PROFILER_PERFWORKS_DIR"] = "set by ncu";
  const Finished recorded = reprise({"record", "--", "python3", "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"});
  EXPECT_EQ(recorded.status, 3);
  EXPECT_THAT(recorded.err, testing::ContainsRegex("Nsight Compute.*--under ncu.*1 process ran unrecorded"));
}

using Lifetimes = DriverTest;
using LifetimesOnStandIn = StandInTest;

TEST_F(Lifetimes, AUserObjectLastsAsLongAsItsGraphsLaunchAndNobodyWaits) {
  EXPECT_EQ(record_unnoticed({"lifetimes", "user_object"}).out, "destroyed early: 0\nanswered: 1, destroyed: 1\n");
  EXPECT_EQ(show().at("/launches/0/graph/node"), "0");
}

TEST_F(LifetimesOnStandIn, APeersKernelMayOutlastAContextByMoreThanTheTimeout) {
  environment["STANDIN_DEVICES"] = "2";
  EXPECT_EQ(record({"lifetimes", "peer"}, {"--timeout", "100ms"}).out, "0\n");
}

TEST_F(Lifetimes, AContextsEventOrdersAllItsStreams) {
  EXPECT_THAT(record_unnoticed({"lifetimes", "context_event"}).err, Not(HasSubstr("in order")));
  expect_all_exact(3);
  EXPECT_THAT(record({"lifetimes", "no_context_wait"}, {"--force"}).err, HasSubstr("in order"));
}

}  // namespace
}  // namespace reprise::test
