// Run against run.

#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class Diff : public DriverTest {
 protected:
  Finished diff(const Words& first, const Words& second, const Words& options = {}) const {
    for (const auto& [words, name] : {std::pair{first, "a"}, {second, "b"}}) {
      Words all = options;
      all.insert(all.end(), {"--force", "-o", name});
      record(words, all);
    }
    return reprise({"diff", "--json", "a", "b"});
  }
};
using DiffOnStandIn = StandInTest;

TEST_F(Diff, EqualRunsHold) {
  const Finished compared = diff({"basic"}, {"basic"});
  EXPECT_EQ(compared.status, 0);
  EXPECT_EQ(compared.at("/summary"), R"({"launches":5,"equal":5,"different":0,"skipped":0})");
  EXPECT_EQ(compared.at("/first_divergence"), "null");
}

TEST_F(Diff, NamesTheFirstLaunchThatDivergesAndTheByte) {
  const Finished compared = diff({"basic"}, {"basic", "second.fatbin"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:2");
  EXPECT_EQ(compared.at("/first_divergence/kernel"), "stamp_build");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/argument"), "0");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/offset"), "400");
  EXPECT_EQ(reprise({"diff", "a", "b", "--kernel", "fill"}).status, 0);
}

TEST_F(Diff, FindsTheDemosPlantedBug) {
  const Finished compared = diff({"demo_good"}, {"demo_bug"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:2");
  EXPECT_EQ(compared.at("/first_divergence/kernel"), "smooth");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/argument"), "1");
  EXPECT_EQ(std::stoi(compared.at("/first_divergence/differences/0/offset")) / 4, 255);
}

TEST_F(Diff, TheSameBytesInTheWrongBufferDiverge) {
  record({"basic"}, {"-o", "a"});
  environment["WRONG_BUFFER"] = "1";
  record({"basic"}, {"-o", "b"});
  EXPECT_EQ(reprise({"diff", "--json", "a", "b"}).at("/first_divergence/id"), "0:0");
}

TEST_F(Diff, WorksFromDigestsAlone) {
  EXPECT_EQ(diff({"basic"}, {"basic", "second.fatbin"}, {"--state", "digest"}).at("/first_divergence/id"), "0:2");
  EXPECT_FALSE(fs::exists(scratch / "a/process-0/pack-0.bin"));
  record({"basic"}, {"-o", "full"});
  EXPECT_EQ(reprise({"diff", "a", "full"}).status, 0);
}

TEST_F(Diff, LogsAloneCompareNothing) {
  EXPECT_EQ(diff({"basic"}, {"basic", "second.fatbin"}, {"--state", "none"}).status, 3);
  EXPECT_EQ(reprise({"diff", "a", "b", "--allow-skipped"}).status, 3);
}

TEST_F(Diff, ARunThatStopsEarlyDiverges) {
  const Finished compared = diff({"rounds", "3"}, {"rounds", "2"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:4");
  EXPECT_EQ(compared.at("/first_divergence/reason"), "the second run ended after 4 launches");
}

TEST_F(Diff, AnotherKernelDiverges) {
  EXPECT_THAT(diff({"basic"}, {"endings"}).at("/first_divergence/reason"),
              HasSubstr("launched tests::scale<unsigned int> here"));
}

TEST_F(Diff, ALaunchThatOnlyOneRunRecordedIsNotAPass) {
  record({"basic"}, {"-o", "a"});
  record({"basic"}, {"-o", "b", "--skip", "2"});
  const Finished compared = reprise({"diff", "--json", "a", "b"});
  EXPECT_EQ(compared.status, 3);
  EXPECT_EQ(compared.at("/summary"), R"({"launches":5,"equal":3,"different":0,"skipped":2})");
}

TEST_F(DiffOnStandIn, MovedAddressesAreNoDifference) {
  for (const Words& words : {Words{"pointers"}, Words{"variables", "leak"}}) {
    environment.clear();
    record(words, {"--force", "-o", "a"});
    environment["STANDIN_FIRST_ADDRESS"] = "0x210000000000";
    record(words, {"--force", "-o", "b"});
    EXPECT_EQ(reprise({"diff", "a", "b"}).status, 0);
  }
}

}  // namespace
}  // namespace reprise::test
