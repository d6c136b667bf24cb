// reprise bench. Only the stand-in's made-up times are looked at: a microsecond for each block.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Bench = PipelineTest;
using BenchOnStandIn = WithPipeline<StandInTest>;

std::string with(const std::string& build) {
  return " --with " + (test_folder() / "images/numerics-").string() + build + ".fatbin";
}

// axpy adds to its output, so the check of the last sample fails unless the inputs are restored each time.
TEST_F(Bench, TakesTheSamplesThatWereAskedForOnRestoredInputs) {
  record_steps("a", "first upload axpy");
  for (const std::string cache : {"warm", "cold"}) {
    const Finished timed = type("bench a 0 --repeat 3 --json" + std::string{cache == "cold" ? " --cold" : ""});
    ASSERT_EQ(timed.status, 0) << timed.out << timed.err;
    EXPECT_EQ(timed.at("/cache"), cache);
    EXPECT_EQ(timed.at("/launches/0/variants/0/verdict"), "exact");
    for (const std::string time : {"gpu_us", "host_us"})
      EXPECT_EQ(occurrences(timed.at("/launches/0/variants/0/" + time + "/samples"), ","), 2);
  }
}

TEST_F(Bench, RestoresVariablesAndTexturesToo) {
  for (const char* name : {"variables", "textures"}) {
    record({name}, {"--force"});
    const Finished timed = type("bench capture.reprise --repeat 2 --json");
    EXPECT_EQ(timed.status, 0) << timed.out;
    EXPECT_EQ(timed.at("/summary/timed"), show().at("/summary/recorded"));
  }
}

TEST_F(Bench, AVariantWithAWrongResultIsAFindingAndIsNotTimed) {
  record_steps("a", "first upload axpy");
  const std::string command = "bench a --repeat 2 --json" + with("first") + with("second");
  const Finished timed = type(command);
  EXPECT_EQ(timed.status, 1);
  EXPECT_NE(timed.at("/launches/0/variants/1/ratio"), "null");
  EXPECT_EQ(timed.at("/launches/0/variants/2/verdict"), "mismatch");
  EXPECT_EQ(timed.at("/launches/0/variants/2/gpu_us"), "null");
  EXPECT_THAT(timed.at("/launches/0/variant"), HasSubstr("numerics-second"));
  EXPECT_EQ(type(command + " --ulp 1").status, 0);
}

TEST_F(Bench, AVariantThatTheDriverRefusesLeavesTheOthersTimed) {
  record_steps("a", "first upload axpy");
  const Finished timed = type("bench a --repeat 2 --block 32,64 --block 256");
  EXPECT_EQ(timed.status, 3);
  EXPECT_THAT(timed.out, HasSubstr("the block has 2048 threads, and the GPU allows 1024"));
  EXPECT_THAT(timed.out, testing::ContainsRegex("block 256: [0-9.]+ x, from too few samples"));
}

TEST_F(Bench, AVariantThatFaultsIsNamedAndTheNextLaunchIsStillTried) {
  record_steps("a", "first upload count count=1");
  const Finished timed = type("bench a --repeat 2 --grid 50000 --grid 160 --json");
  EXPECT_EQ(timed.status, 1);
  EXPECT_THAT(timed.each("/verdict"), ElementsAre("fault", "fault"));
  EXPECT_THAT(timed.each("/variant"), ElementsAre("grid 50000", "grid 50000"));
  EXPECT_EQ(timed.at("/launches/0/variants/2/reason"), "an earlier variant faulted");
}

TEST_F(Bench, IsNotHeldUpByBlockingLaunches) {
  record_steps("a", "first count");
  environment["CUDA_LAUNCH_BLOCKING"] = "1";
  EXPECT_EQ(type("bench a --repeat 2").status, 0);
}

TEST_F(BenchOnStandIn, GivesRatiosAndStopsOnceTheNoiseHasSettled) {
  record_steps("a", "first upload axpy");
  const Finished timed = type("bench a --budget 1m --block 64 --block 128 --block 256");
  EXPECT_EQ(timed.status, 0);
  EXPECT_THAT(timed.out, testing::ContainsRegex("160.00 us +0.0% .* 20  recorded\n"));
  EXPECT_THAT(timed.out, HasSubstr("block 64: 2.000 x (2.000 to 2.000), slower\n"));
  EXPECT_THAT(timed.out, HasSubstr("block 128: 1.000 x (1.000 to 1.000), no difference\n"));
  EXPECT_THAT(timed.out, HasSubstr("block 256: 0.500 x (0.500 to 0.500), faster\n"));
}

TEST_F(BenchOnStandIn, TheGateFailsWhatIsSlowerAndPassesNothingThatItDidNotCompare) {
  record_steps("a", "first upload axpy");
  const auto gate = [&](const std::string& options) { return type("bench a --fail-if-slower " + options).status; };
  EXPECT_EQ(gate("5% --block 64"), 1);
  EXPECT_EQ(gate("101% --block 64"), 0);
  EXPECT_EQ(gate("5%" + with("first")), 0);
  EXPECT_EQ(gate("5% --block 256 --repeat 7"), 2);
  EXPECT_EQ(gate("5% --block 256 --block 2048 --allow-skipped"), 0);
  EXPECT_EQ(gate("5% --block 2048 --allow-skipped"), 3);
  const std::string without_it = " --with " + (test_folder() / "images/first.fatbin").string();
  EXPECT_EQ(gate("5%" + without_it), 3);
  EXPECT_EQ(gate("5%" + with("first") + without_it), 3);
}

TEST_F(BenchOnStandIn, RanksTheKernelsOfAWholeCapture) {
  record_steps("a", "first upload axpy count count=1 link");
  const Finished timed = type("bench a --repeat 1 --json");
  EXPECT_EQ(timed.at("/kernels/0/short_name"), "count");
  EXPECT_EQ(timed.at("/kernels/0/launches"), "2");
  EXPECT_NEAR(std::stod(timed.at("/kernels/0/gpu_us")), 320, 0.01);
  EXPECT_EQ(timed.at("/kernels/2/short_name"), "link");
  EXPECT_THAT(type("bench a --repeat 1").out, testing::ContainsRegex("320.00 us +66.5% +2 +160.00 us +count\n"));
}

TEST_F(BenchOnStandIn, NamesWhatIsWrongWithItsOptionsAndTimesNothingWithoutBytes) {
  record_steps("a", "first count", "--state digest");
  EXPECT_EQ(type("bench a").status, 3);
  for (const auto& [options, message] : {std::pair{"--fail-if-slower 5%", "needs something to compare"},
                                         {"--block 64 --fail-if-slower 0.05", "such as 5%"},
                                         {"--repeat 0", "out of range"},
                                         {"--repeat 5 --budget 1s", "give one of them"},
                                         {"--block 0", "is not a shape"}}) {
    const Finished refused = type(std::string{"bench a "} + options);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace reprise::test
