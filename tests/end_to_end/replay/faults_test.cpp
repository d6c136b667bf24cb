// Finding out why a launch failed.

#include <csignal>
#include <random>

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Faults = PipelineTest;
using FaultsOnStandIn = WithPipeline<StandInTest>;
using FaultsOnGpu = GpuOnlyTest;

TEST_F(Faults, AWildPointerHasItsNeighbours) {
  EXPECT_THAT(record({"failing", "fault"}).err, HasSubstr("launch 0:1, of add, faulted or never finished"));
  EXPECT_THAT(type("show capture.reprise failed").out,
              testing::ContainsRegex("is in no allocation\n.*6[34].. GiB before "));
  EXPECT_EQ(show({"failed"}).at("/launches/0/arguments/1/suspect_pointers/0/freed"), "null");
  record({"basic"}, {"--force"});
  EXPECT_EQ(show({"failed"}).status, 2);
}

TEST_F(Faults, AGraphsStalePointerIsPlainToSee) {
  record({"failing", "stale"});
  const std::string report = type("show capture.reprise failed").out;
  EXPECT_THAT(report, HasSubstr("graph 0, launch 1, node 0"));
  EXPECT_THAT(report,
              testing::ContainsRegex(
                  "STALE: it lay in allocation . \\(64.0 MiB\\), which was freed by cuMemFree.* 2 launches ago"));
  EXPECT_EQ(replay({"failed"}).at("/launches/0/verdict"), "fault");
}

TEST_F(Faults, AWriteJustPastAnAllocationIsFound) {
  record_unnoticed({"failing", "overrun"});
  for (const Words& selection : {Words{}, Words{"1"}}) {
    const Finished replayed = replay(selection);
    EXPECT_EQ(replayed.status, 1);
    EXPECT_THAT(
        replayed.each("/reason"),
        testing::Contains(testing::ContainsRegex(
            "it wrote 8 bytes outside every allocation.* 0 bytes past the end of allocation ., which argument 0")));
  }
  EXPECT_THAT(replay().each("/verdict"), ElementsAre("exact", "fault", "exact"));
  EXPECT_THAT(type("extract capture.reprise 1 --standalone -o alone").err, HasSubstr("would not show its fault"));
}

TEST_F(Faults, HistoryNamesWhoLastChangedAnArgument) {
  record_steps("capture.reprise", "first upload axpy pad=7 push=reuse mask pop count copy");
  const Finished history = show({"3", "--history", "1"});
  const auto writer = [&](int index, const std::string& key) {
    return history.at("/history/0/writers/" + std::to_string(index) + "/" + key);
  };
  EXPECT_THAT(
      (Words{writer(0, "short_name"), writer(0, "end"), writer(0, "ranges"), writer(1, "kind"), writer(3, "kind")}),
      ElementsAre("mask", "400", R"(["reuse"])", "copy", "allocation"));
  EXPECT_THAT(type("show capture.reprise 3 --history 0:64K").out, HasSubstr("0:0 axpy changed bytes "));
  EXPECT_THAT(type("show capture.reprise 0 --history 1:1G").out, Not(HasSubstr("cuMemsetD32")));
  EXPECT_EQ(show({"0", "--history", "0"}).status, 3);
  EXPECT_EQ(show({"0", "--history", "3"}).status, 2);
}

TEST_F(Faults, APausedRecordingStartsWhenItIsTriggered) {
  environment["REPRISE"] = command();
  const Words steps{"pipeline", "first", "upload", "axpy", R"(shell="$REPRISE" trigger capture.reprise)",
                    "copy",     "count"};
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(record(steps, {"--force", "--paused", "--count", "1"}).out,
              "Recording has started in 1 of 1 process.\n0\n");
    EXPECT_THAT(replay().each("/id"), ElementsAre("0:1"));
  }
  EXPECT_EQ(type("trigger capture.reprise").status, 2);
  EXPECT_THAT(record(steps, {"--force"}).err, HasSubstr("no process is waiting"));
  EXPECT_EQ(record({"basic"}, {"--force", "--paused"}).status, 3);
}

TEST_F(FaultsOnStandIn, AToolRunsTheWorkerAndItsErrorsCount) {
  record({"basic"});
  write_text(scratch / "my tool", "echo started >&2; \"$@\"; echo ended >&2; exit $STATUS");
  const Finished quiet = replay({"--under", "env STATUS=0 sh 'my tool'"});
  EXPECT_EQ(quiet.status, 0);
  EXPECT_EQ(quiet.err, "started\nended\n");
  EXPECT_EQ(replay({"--under", "env STATUS=7 sh 'my tool'"}).status, 1);
  for (const char* wrong : {"no-such-tool", "true", "a | b"}) EXPECT_EQ(replay({"--under", wrong}).status, 2) << wrong;
}

TEST_F(FaultsOnGpu, ComputeSanitizerSeesTheReplayedKernelAlone) {
  if (run({"compute-sanitizer", program("basic")}).status != 0) GTEST_SKIP() << "compute-sanitizer does not run here";
  record({"failing", "fault"});
  EXPECT_EQ(replay({"0", "--under", "compute-sanitizer"}).status, 0);
  const Finished checked = replay({"failed", "--under", "compute-sanitizer"});
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.err, testing::ContainsRegex("Invalid __global__ .*\n.* at add"));
}

TEST_F(Faults, EveryFinishedLaunchOutlivesAKillAtAnyMoment) {
  std::mt19937 random{6};
  for (int attempt = 0; attempt < (on_real_gpu() ? 3 : 50); ++attempt) {
    const Finished killed = record({"failing", "killed", std::to_string(random() % 20'000)}, {"--force"});
    ASSERT_EQ(killed.status, -SIGKILL);
    ASSERT_THAT(type("show capture.reprise --verify").err, HasSubstr("what was stored is intact"));
    const Words verdicts = replay().each("/verdict");
    const std::size_t waited_for = occurrences(killed.out, ".");
    ASSERT_GE(std::ranges::count(verdicts, "exact"), waited_for) << attempt;
    ASSERT_THAT(verdicts, testing::Each("exact")) << attempt;
  }
}

TEST_F(FaultsOnStandIn, ExportWritesEachBufferAndTheCode) {
  record_steps("a", "first upload axpy=3");
  const Finished exported = type("export a 0 -o out --json --dtype 1=bf16");
  EXPECT_EQ(
      exported.at("/files"),
      R"(["kernel.cubin","kernel.ptx","argument2-before.npy","argument2-after.npy","argument1-before.npy","argument1-after.npy","launch.json"])");
  const std::string after = read_text(scratch / "out/argument2-after.npy");
  EXPECT_THAT(after, testing::StartsWith(std::string{"\x93NUMPY\x01\0v\0", 10} +
                                         "{'descr': '<f4', 'fortran_order': False, 'shape': (20480,), }"));
  EXPECT_EQ(load<float>(bytes_of(after), 128), 300);
  const std::string widened = read_text(scratch / "out/argument1-before.npy");
  EXPECT_EQ(widened.size(), 128 + 40960 * sizeof(float));
  EXPECT_EQ(load<float>(bytes_of(widened), 132), 100);
  EXPECT_EQ(type("export a 0 -o out").status, 2);
  record_steps("b", "first count", "--state digest");
  EXPECT_THAT(type("export b 0 -o other").err, HasSubstr("--state full"));
  EXPECT_FALSE(fs::exists(scratch / "other"));
}

}  // namespace
}  // namespace reprise::test
