// Changes that equal launches must not hide, and differences that a correct program may have.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class DiffVerdicts : public PipelineTest {
 protected:
  // Records two variants of one case of the program two_runs.
  Finished compare(const std::string& common, const std::string& first, const std::string& second,
                   const std::string& state = "full") const {
    for (const auto& [words, name] : {std::pair{first, "a"}, {second, "b"}}) {
      std::string command = "two_runs " + common;
      if (!words.empty()) command += " " + words;
      const Finished recorded = record(words_of(command), {"--force", "-o", name, "--state", state});
      EXPECT_EQ(recorded.status, 0) << recorded.out << recorded.err;
    }
    return type("diff a b");
  }
};

MATCHER_P2(Concludes, status, text, "") {
  *result_listener << "exit " << arg.status << "\n" << arg.out << arg.err;
  return arg.status == status && arg.out.find(text) != std::string::npos;
}

TEST_F(DiffVerdicts, ADroppedWaitIsNoPass) {
  for (const std::string wait : {"event", "value", "host"}) {
    EXPECT_THAT(compare("handover", wait, ""),
                Concludes(3, "in the second run, nothing makes launch 0:1 twice wait for launch 0:0 set"));
    EXPECT_EQ(type("diff a b --allow-skipped").status, 3);
    EXPECT_EQ(type("diff b a").status, 3);
    EXPECT_EQ(type("diff a a").status, 0);
  }
  EXPECT_THAT(compare("handover", "event", "", "digest"), Concludes(3, "nothing makes launch 0:1"));
  EXPECT_THAT(compare("handover copy", "event", ""), Concludes(3, "nothing makes cuMemcpyDtoDAsync"));
  EXPECT_EQ(type("diff a b --json").at("/copies_and_order/0/outcome"), "undecided");
}

TEST_F(DiffVerdicts, ADroppedWaitOfTheHostIsNoPass) {
  EXPECT_THAT(compare("download", "wait", ""), Concludes(3, "the host waits 2 times after cuMemcpyDtoHAsync"));
  EXPECT_EQ(type("diff a a").status, 0);
}

TEST_F(DiffVerdicts, AnUploadThatIsReadBackCounts) {
  for (const char* words : {"round_trip", "round_trip launch", "round_trip launch large"}) {
    EXPECT_THAT(compare(words, "", "other"), Concludes(3, "reads back what the host had uploaded, which differs"));
    EXPECT_EQ(compare(words, "", "").status, 0) << words;
  }
  EXPECT_THAT(compare("round_trip large", "", "other"), Concludes(3, "which was not recorded"));
}

TEST_F(DiffVerdicts, AChangedLaunchThatSeemsToWriteNothingIsNoPassBesidePinnedMemory) {
  EXPECT_THAT(compare("hidden_pointer", "", "other"), Concludes(3, "which no pointer leads to"));
}

TEST_F(DiffVerdicts, RandomAddressesAreNoFinding) {
  for (const char* state : {"full", "digest"})
    for (const char* target : {"addresses", "addresses host"})
      EXPECT_THAT(compare(target, "", "", state).status, testing::AnyOf(0, 3)) << state << ' ' << target;
}

TEST_F(DiffVerdicts, AnotherKindOfWaitOrANeedlessOneIsNoChange) {
  EXPECT_THAT(compare("handover", "event", "host"), Concludes(0, "2 equal"));
  EXPECT_THAT(compare("handover unrelated", "event", ""), Concludes(0, "2 equal"));
}

TEST_F(DiffVerdicts, ADroppedEdgeOfAGraphIsNoPass) {
  EXPECT_THAT(compare("graph", "edge", ""), Concludes(3, "nothing makes launch 0:1"));
  EXPECT_EQ(type("diff a a").status, 0);
}

TEST_F(DiffVerdicts, NewCodeThatWouldHaveOverlappedIsNoPass) {
  EXPECT_THAT(compare("dependent early", "", "rebuilt"),
              Concludes(3, "it is a dependent launch, and its code changed"));
  EXPECT_EQ(type("diff a a").status, 0);
  EXPECT_THAT(compare("dependent early after", "", "rebuilt"), Concludes(3, "keeps the dependent launch after it"));
  EXPECT_THAT(compare("dependent", "", "early"), Concludes(3, "a dependent launch only in the second run"));
  EXPECT_THAT(compare("dependent", "", "rebuilt"), Concludes(0, "2 equal"));
}

TEST_F(DiffVerdicts, OutputInTheWrongRowIsNoPass) {
  for (const std::string rows : {"rows", "rows streams"}) {
    EXPECT_THAT(compare(rows, "", "third"), Concludes(3, "which the other run writes to another place"));
    EXPECT_EQ(type("diff a b --allow-skipped").status, 3);
    EXPECT_EQ(compare(rows, "", "third", "digest").status, 3);
  }
}

TEST_F(DiffVerdicts, OutputThatIsReadWhereItWasPutMayMove) {
  EXPECT_THAT(compare("rows followed", "", "third"), Concludes(0, "2 equal"));
  EXPECT_THAT(compare("rows followed wide", "", "third"), Concludes(0, "2 equal"));
  // That slot held the same values already, so the launch changed nothing.
  EXPECT_THAT(compare("rows followed", "same", ""), Concludes(0, "2 equal"));
  EXPECT_EQ(type("diff b a").status, 0);
  EXPECT_EQ(compare("rows followed", "same", "", "digest").status, 3);
}

TEST_F(DiffVerdicts, CopiesAndMemsetsAfterTheLastLaunchCount) {
  EXPECT_THAT(compare("copies", "", "short"), Concludes(1, "the runs copy other sizes: cuMemcpyDtoD"));
  EXPECT_EQ(type("diff a b --kernel set").status, 1);
  EXPECT_THAT(compare("copies", "", "less"), Concludes(1, "the runs copy other sizes: cuMemcpyDtoH"));
  EXPECT_THAT(compare("copies", "", "ones"), Concludes(1, "which writes another value in the other run"));
  EXPECT_THAT(compare("copies", "", "none"), Concludes(3, "which the other run does not do"));
  EXPECT_THAT(compare("copies", "earlier", "later"), Concludes(3, "which lies elsewhere for the other run's copy"));
}

TEST_F(DiffVerdicts, CopiesThatLeaveTheResultAloneMayDiffer) {
  EXPECT_THAT(compare("copies", "", "split"), Concludes(0, "1 equal"));
  EXPECT_THAT(compare("copies less", "", "ones"), Concludes(0, "1 equal"));
}

TEST_F(DiffVerdicts, SeesHostMemoryThroughAOneBasedPointer) {
  for (const std::string kind : {"one_based", "one_based managed"}) {
    EXPECT_THAT(compare(kind, "", "rebuilt"), Concludes(1, "first divergence  0:1 ramp"));
    EXPECT_THAT(compare(kind, "", ""), Concludes(0, "2 equal"));
  }
}

TEST_F(DiffVerdicts, WhatWentToTheDeviceHeapIsNotChecked) {
  EXPECT_THAT(compare("heap", "", "other"), Concludes(3, "uses the device heap"));
  EXPECT_THAT(compare("heap", "", ""), Concludes(0, "1 equal"));
}

TEST_F(DiffVerdicts, ALocalKernelIsTheSameFromAnotherFolder) {
  EXPECT_THAT(compare("local", "", "rebuilt"), Concludes(0, "1 equal"));
  EXPECT_EQ(type("diff a b --json").at("/summary/renamed"), "0");
}

TEST_F(DiffVerdicts, TheHostsWritesAreNotTheKernels) {
  for (const std::string state : {"full", "digest"})
    EXPECT_THAT(compare("staging", "", "during", state), Concludes(3, "the host or another process may have written"));
}

TEST_F(DiffVerdicts, ThreadsMayStartInAnyOrder) {
  for (const std::string threads : {"threads", "threads one_stream"}) {
    for (const std::string state : {"full", "digest"})
      EXPECT_THAT(compare(threads, "", "swapped", state), Concludes(0, "2 equal"));
    EXPECT_THAT(compare(threads, "", "swapped wrong"), Concludes(1, "first divergence  0:1 mix"));
  }
  EXPECT_THAT(compare("threads common", "", "swapped"), Concludes(3, "several threads launch it"));
}

TEST_F(DiffVerdicts, LeftoversInAChunkAreNoFinding) {
  EXPECT_THAT(compare("leftovers", "", "other"), Concludes(0, "2 equal"));
  EXPECT_THAT(compare("leftovers", "", "other", "digest"), Concludes(3, "memory that it never wrote"));
}

TEST_F(DiffVerdicts, PaddingIsNoChangedArgument) {
  EXPECT_THAT(compare("padding", "", "garbage"), Concludes(0, "1 equal"));
  EXPECT_THAT(compare("padding", "", "garbage extra"),
              Concludes(1, "argument 2 changed; other bytes in argument 0, which may be only padding"));
  EXPECT_EQ(type("diff a b --json").at("/first_divergence/changes/arguments"), "[2]");
}

TEST_F(DiffVerdicts, SaysWhichRunANumberBelongsTo) {
  diff_steps("first upload axpy copy", "first count upload axpy copy");
  EXPECT_THAT(type("diff a b").out, HasSubstr("count of the second run"));
  const Finished compared = diff_steps("first upload axpy", "second count upload axpy", "--state digest");
  EXPECT_EQ(compared.at("/fetch_bytes/2"), "reprise diff first-0.reprise second-1.reprise");
}

TEST_F(DiffVerdicts, RunsLinedUpByNumberMayOnlyBeShifted) {
  record_steps("a", "first upload axpy copy");
  record_steps("b", "first upload count axpy copy", "--count 2");
  EXPECT_THAT(type("diff a b"), Concludes(3, "lined up by number"));
}

}  // namespace
}  // namespace reprise::test
