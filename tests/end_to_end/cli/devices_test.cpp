// reprise devices, and what `show` and errors say of a launch's resources and limits.

#include <sstream>

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Devices = PipelineTest;
using DevicesOnStandIn = WithPipeline<StandInTest>;
using DevicesOnGpu = WithPipeline<GpuOnlyTest>;

TEST_F(Devices, TheSelfTestPassesWhateverOptionsTheUserHasSet) {
  environment = {{"REPRISE_KERNEL", "no such kernel"}, {"TMPDIR", scratch / "100% odd"}};
  fs::create_directory(environment["TMPDIR"]);
  const Finished described = type("devices --device 0");
  EXPECT_EQ(described.status, 0) << described.out << described.err;
  EXPECT_THAT(described.out, HasSubstr("self-test           passed"));
  EXPECT_TRUE(fs::is_empty(environment["TMPDIR"]));
}

TEST_F(DevicesOnStandIn, AFailedSelfTestNamesItsStepAndCause) {
  for (const auto& [variable, value, step, cause] :
       {std::tuple{"STANDIN_DRIVER_VERSION", "12020", "start", "upgrade the driver"},
        {"STANDIN_BROKEN", "reprise_self_test", "run without recording", "wrong result"},
        {"STANDIN_TAKEN_ADDRESSES", "always", "replay", "cannot be had"}}) {
    environment = {{variable, value}};
    const Finished described = type("devices --json");
    EXPECT_EQ(described.status, 1);
    EXPECT_EQ(described.at("/devices/0/self_test/step"), step);
    EXPECT_THAT(described.at("/devices/0/self_test/problem"), HasSubstr(cause));
  }
}

TEST_F(DevicesOnStandIn, ListsSeveralGpusAndTheirPeerAccess) {
  environment["STANDIN_DEVICES"] = "3";
  EXPECT_THAT(type("devices --no-self-test").out,
              testing::EndsWith("    0    -  yes   no\n    1  yes    -  yes\n    2   no  yes    -\n"));
  EXPECT_EQ(occurrences(type("devices --brief").out, "\n"), 3);
  EXPECT_EQ(type("devices --device 2 --json").at("/devices/0/number"), "2");
  EXPECT_THAT(type("devices --device 3").err, HasSubstr("there is no GPU 3"));
}

TEST_F(DevicesOnStandIn, WithoutAGpuOrADriverItSaysSoAndExits2) {
  environment["STANDIN_DEVICES"] = "0";
  // On a machine that has a driver, the second finds it, and then sees no GPU.
  for (const Finished& described :
       {type("devices"), run({"env", "-u", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES=", command(), "devices"})}) {
    EXPECT_EQ(described.status, 2);
    EXPECT_THAT(described.err, HasSubstr("no GPU: "));
  }
}

TEST_F(DevicesOnGpu, AgreesWithTheRuntimeAndNvidiaSmi) {
  const Finished described = type("devices --no-self-test --json");
  const auto own = [&](const std::string& key) { return described.at("/devices/0/" + key); };
  std::istringstream properties{run({program("limits"), "properties"}).out};
  int compared = 0;
  for (std::string key, value; std::getline(properties, key, '=') && std::getline(properties, value); ++compared)
    EXPECT_EQ(own(key), value) << key;
  EXPECT_EQ(compared, 27);

  const auto smi = [&](const std::string& field) {
    const std::string out =
        run({"nvidia-smi", "--format=csv,noheader,nounits", "--id=" + own("pci_bus_id"), "--query-gpu=" + field}).out;
    return out.substr(0, out.find('\n'));
  };
  EXPECT_EQ(smi("name"), own("name"));
  EXPECT_EQ(smi("compute_cap"), own("compute_capability"));
  EXPECT_EQ(smi("driver_version"), described.at("/versions/driver"));
  EXPECT_EQ(smi("clocks.max.memory") + "000", own("memory_clock_khz"));
  EXPECT_EQ(smi("ecc.mode.current") == "Enabled", own("ecc") == "true");
  // nvidia-smi's total includes what the driver keeps for itself.
  EXPECT_NEAR(std::stod(smi("memory.total")) - std::stod(smi("memory.reserved")), std::stod(own("memory")) / (1 << 20),
              4);
}

TEST_F(DevicesOnGpu, ResourcesAndOccupancyAreTheRuntimes) {
  const Finished recorded = record({"limits", "occupancy"}, {"--state", "none"});
  const Finished shown = show({"--details"});
  std::string own;
  for (const char* launch : {"0", "1", "2", "3"})
    for (const std::string key : {"resources/registers", "resources/shared", "resources/local", "occupancy/blocks"})
      own += shown.at(std::string{"/launches/"} + launch + "/" + key) + (key[0] == 'o' ? "\n" : " ");
  EXPECT_EQ(own, recorded.out);
  EXPECT_THAT(shown.at("/launches/0/occupancy/limited_by"), HasSubstr("registers"));
  EXPECT_THAT(shown.at("/launches/2/advice"), HasSubstr("local memory"));
}

TEST_F(DevicesOnGpu, EachLimitThatALaunchBreaksIsNamed) {
  const std::string said = record_unnoticed({"limits", "refused"}).err;
  EXPECT_THAT(said,
              testing::ContainsRegex("hungry: the block has 1024 threads, and this kernel allows [0-9]+, since each"));
  EXPECT_THAT(said, HasSubstr("bounded: the block has 256 threads, and this kernel allows 128, by its launch bounds"));
  EXPECT_THAT(said, HasSubstr("paired: the grid's x is 3, which is no multiple of the cluster's 2"));
  EXPECT_THAT(said,
              HasSubstr("tiled: the block has 40960 bytes of dynamic shared memory, and this kernel is set to allow"));
  EXPECT_THAT(said, HasSubstr("together: the cooperative grid has 100000 blocks, and the GPU holds"));
}

TEST_F(Devices, ARefusedLaunchIsExplainedOnceInRecordingAndKeptInTheCapture) {
  const std::string message = "the driver refused a launch of fill: the block's x is 2048, and the GPU allows 1024";
  const Finished recorded = record_unnoticed({"invalid_calls"});
  EXPECT_THAT(recorded.err, HasSubstr(message));
  EXPECT_EQ(occurrences(recorded.err, "refused"), 1);
  EXPECT_THAT(show().at("/processes/0/notes"), HasSubstr(message));
}

TEST_F(Devices, ARefusedLaunchIsExplainedInReplay) {
  record_steps("a", "first count");
  for (const auto& [options, limit] :
       {std::pair{"--block 1,1,65", "the block's z is 65, and the GPU allows 64"},
        {"--block 64,32", "the block has 2048 threads, and the GPU allows 1024"},
        {"--shared 1M", "the block has 1048576 bytes of shared memory, 1048576 of them dynamic, and the GPU allows"}})
    EXPECT_THAT(type(std::string{"replay a "} + options).out, HasSubstr(limit));
}

TEST_F(DevicesOnStandIn, ShowGivesOccupancyAndAdviceOnlyWhereItMatters) {
  record_steps("a", "first count link block=20 count", "--state none");
  const std::string plain = type("show a 0").out;
  EXPECT_THAT(plain, HasSubstr("resources   32 registers and 0 B of local memory a thread"));
  EXPECT_THAT(plain, HasSubstr("at most 100%: 16 blocks on a multiprocessor, with 64 of its 64 warps\n"));
  EXPECT_THAT(plain + type("show a 1").out, Not(HasSubstr("advice")));
  const std::string odd = type("show a 2").out;
  EXPECT_THAT(
      odd, HasSubstr(
               "at most 50%: 32 blocks on a multiprocessor, with 32 of its 64 warps; limited by the number of blocks"));
  EXPECT_THAT(odd, HasSubstr("a block of 20 threads leaves 12 of its last warp's 32 lanes idle"));
  record({"attributes"});
  EXPECT_THAT(show({"0"}).at("/launches/0/occupancy/limited_by"), HasSubstr("shared memory"));
  EXPECT_THAT(show({"2"}).at("/launches/0/advice"),
              HasSubstr("a grid of 1 block leaves 1 of the GPU's 2 multiprocessors idle"));
}

}  // namespace
}  // namespace reprise::test
