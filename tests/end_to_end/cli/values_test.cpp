// What `show` says of values, and the names that NVTX gives to launches.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Values = PipelineTest;
using Ranges = PipelineTest;

TEST_F(Values, EachPointerHasItsDirectionAndStatistics) {
  record_steps("capture.reprise", "first upload axpy=-3");
  const Finished shown = show({"0"});
  const auto at = [&](int argument, const std::string& key) {
    return shown.at("/launches/0/arguments/" + std::to_string(argument) + "/pointers/0/" + key);
  };
  EXPECT_THAT((Words{at(1, "direction"), at(1, "dtype"), at(1, "statistics/max")}),
              ElementsAre("passed", "f32", "100.0"));
  EXPECT_THAT((Words{at(2, "direction"), at(2, "statistics/count"), at(2, "statistics/min")}),
              ElementsAre("written", "20480", "-300.0"));
  EXPECT_THAT(type("show capture.reprise 0").out,
              HasSubstr("written; f32, from the signature\n              20480 values changed: min -300"));
}

TEST_F(Values, EveryLevelOfStateCanBeShownInFull) {
  for (const auto& [state, direction] : {std::pair{"full", "written"}, {"digest", "written"}, {"none", "null"}}) {
    record_steps("capture.reprise", "first small_words=1 float_words", std::string{"--state "} + state);
    EXPECT_THAT(show({"--details"}).each("/arguments/0/pointers/0/direction"), ElementsAre(direction, direction));
  }
}

TEST_F(Values, TheFirstNanIsWhereItWasMadeAndNotWhereItSpread) {
  record_steps("capture.reprise", "first upload axpy nan copy");
  const Finished found = show({"--first-nan"});
  EXPECT_EQ(found.status, 1);
  EXPECT_THAT((Words{found.at("/first_nan/id"), found.at("/first_nan/argument"), found.at("/first_nan/element"),
                     found.at("/first_nan/tainted_argument")}),
              ElementsAre("0:1", "0", "12345", "null"));
  record_steps("capture.reprise", "first upload=inf axpy");
  EXPECT_EQ(show({"--first-nan"}).at("/first_nan/tainted_argument"), "1");
}

TEST_F(Values, HashesHoldNoNanToFind) {
  record_steps("capture.reprise", "first nan", "--state digest");
  EXPECT_EQ(show({"--first-nan"}).status, 3);
}

TEST_F(Values, NanInPaddingAndMinusInfInAMaskAreNoFinding) {
  for (const std::string state : {"digest", "full"})
    EXPECT_EQ(
        diff_steps("first upload pad=0x7fffffff mask", "first upload pad=0x7fffffff mask", "--state " + state).status,
        0);
  // Padding holds whatever was there before, so it may differ between runs.
  EXPECT_EQ(diff_steps("first upload pad=0x7fffffff mask", "first upload pad=0x7fc00000 mask").status, 0);
  EXPECT_EQ(type("diff a b --rtol 1e-3").status, 0);
  EXPECT_EQ(type("replay a --strict").status, 0);
  const Finished searched = type("show a --json --first-nan");
  EXPECT_EQ(searched.status, 0);
  EXPECT_EQ(searched.at("/first_nan"), "null");
  EXPECT_EQ(searched.at("/first_negative_inf/id"), "0:0");
  EXPECT_EQ(type("show a 0 --json").at("/launches/0/arguments/1/pointers/0/statistics/nan"), "0");
}

constexpr std::string_view kNested = " upload count push=step push=aten::add axpy pop_with_payload copy pop count=1";

TEST_F(Ranges, AFindingNamesItsOperator) {
  const Finished compared = diff_steps("first" + std::string{kNested}, "second" + std::string{kNested});
  EXPECT_EQ(compared.at("/first_divergence/ranges"), R"(["step","aten::add"])");
  EXPECT_THAT(type("diff a b").out, HasSubstr("inside step > aten::add\n"));
  EXPECT_THAT(type("replay a --json").each("/ranges"),
              ElementsAre("[]", R"(["step","aten::add"])", R"(["step"])", "[]"));
}

TEST_F(Ranges, SelectWhatIsRecorded) {
  record_steps("capture.reprise", "first" + std::string{kNested}, "--nvtx ^step$");
  EXPECT_THAT(show().each("/id"), ElementsAre("0:1", "0:2"));
  record_steps("capture.reprise", "first" + std::string{kNested}, "--nvtx aten::");
  EXPECT_THAT(show().each("/id"), ElementsAre("0:1"));
  EXPECT_EQ(record(words_of("pipeline first pop count"), {"--force", "--nvtx", "step"}).status, 3);
}

}  // namespace
}  // namespace reprise::test
