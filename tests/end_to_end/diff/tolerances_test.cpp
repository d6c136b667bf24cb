// Typed differences, tolerances, rules and noise.

#include "support/pipeline_test.hpp"
#include "support/tamper.hpp"

namespace reprise::test {
namespace {

using Tolerances = PipelineTest;
using Noise = PipelineTest;
using NoiseOnGpu = WithPipeline<GpuOnlyTest>;
using TolerancesOnStandIn = WithPipeline<StandInTest>;

TEST_F(Tolerances, ADifferenceHasItsElementTypeAndErrors) {
  const Finished compared = diff_steps("first upload axpy", "second upload axpy");
  EXPECT_EQ(compared.status, 1);
  const auto at = [&](const std::string& key) { return compared.at("/first_divergence/differences/0/" + key); };
  EXPECT_THAT((Words{at("argument"), at("values/element"), at("values/dtype"), at("values/certainty"),
                     at("values/count"), at("values/max_ulp")}),
              ElementsAre("2", "12345", "f32", "signature", "1", "1"));
  EXPECT_THAT(
      type("diff a b").out,
      HasSubstr("argument 2, element 12345 (f32, from the signature): first run 1.0526316, second run 1.0526317\n"
                "        1 element differs, by 1.19e-07 absolute, 1.13e-07 relative, 1 ULP"));
  EXPECT_EQ(type("diff a b --json --dtype 2=f16").at("/first_divergence/differences/0/values/element"), "24690");
}

TEST_F(Tolerances, EachPassesJustWhatItCovers) {
  diff_steps("first upload axpy", "second upload axpy");
  for (const char* enough : {"--ulp 1", "--rtol 1.2e-7", "--atol 1.2e-7", "--rtol 6e-8 --atol 6e-8"})
    EXPECT_EQ(type(std::string{"diff a b "} + enough).status, 0) << enough;
  for (const char* too_little : {"--ulp 0", "--rtol 1e-7", "--atol 1e-7"})
    EXPECT_EQ(type(std::string{"diff a b "} + too_little).status, 1) << too_little;
  EXPECT_EQ(type("diff a b --json --ulp 1").at("/summary/close"), "1");
  for (const char* wrong : {"--rtol=-1", "--rtol 1%", "--atol nan", "--ulp 1.5", "--dtype real", "--rules none.json"})
    EXPECT_EQ(type(std::string{"diff a b "} + wrong).status, 2) << wrong;
}

TEST_F(Tolerances, ReplayTakesThemToo) {
  record_steps("true", "first upload axpy");
  copy_with_lie(scratch / "true", scratch / "capture.reprise",
                {0, [](Bytes& chunk) { store(chunk, 40, load<int>(chunk, 40) + 3); }});
  EXPECT_THAT(replay({"--ulp", "2"}).each("/verdict"), ElementsAre("mismatch"));
  const Finished replayed = replay({"--ulp", "3"});
  EXPECT_EQ(replayed.status, 0);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("close"));
}

TEST_F(Tolerances, NoneCoversANewNan) {
  diff_steps("first upload axpy", "first upload=nan axpy");
  const Finished compared = type("diff a b --json --rtol 1e9 --atol 1e9");
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/differences/0/values/new_nan"), "1");
  write_rules(R"({"nondeterministic": true})");
  EXPECT_EQ(type("diff a b --rules rules.json").status, 1);
}

TEST_F(Tolerances, AGuessedTypeNeverPassesIntegers) {
  for (const std::string step : {"count", "small_words"}) {
    diff_steps("first " + step + "=1000", "first " + step + "=1001");
    EXPECT_EQ(type("diff a b --rtol 0.1 --atol 5 --ulp 5").status, 1) << step;
    EXPECT_EQ(type("diff a b --atol 1 --dtype i32").status, 0) << step;
  }
  diff_steps("first count=0", "first count=1");
  EXPECT_EQ(type("diff a b --atol 1e-6 --dtype f32").status, 1);
  // These words read well as floats, and may be integers all the same.
  diff_steps("first float_words=0", "first float_words=1");
  const Finished doubted = type("diff a b --json --ulp 1 --allow-skipped");
  EXPECT_EQ(doubted.status, 3);
  write_rules(doubted.at("/launches/0/rules/0"));
  EXPECT_EQ(type("diff a b --ulp 1 --rules rules.json").status, 0);
}

TEST_F(Tolerances, RulesApplyToSingleKernels) {
  diff_steps("first upload axpy copy", "second upload axpy copy");
  write_rules(R"({"kernel": "axpy", "ulp": 1})");
  EXPECT_EQ(type("diff a b --json --rules rules.json").at("/first_divergence/id"), "0:1");
  write_rules(R"({"kernel": "axpy", "ulp": 0})");
  EXPECT_EQ(type("diff a b --json --rules rules.json --ulp 1").at("/first_divergence/id"), "0:0");
  write_rules(R"({"kernel": "axpy", "ignore": true}, {"kernel": "copy", "ulp": 1})");
  const Finished compared = type("diff a b --json --rules rules.json");
  EXPECT_EQ(compared.status, 0);
  EXPECT_EQ(compared.at("/ignored"), "1");
}

TEST_F(Tolerances, IgnoringEverythingIsNoPass) {
  diff_steps("first upload axpy", "second upload axpy");
  for (const char* rules : {R"({"ignore": true})", R"({"argument": 2, "ignore": true})"}) {
    write_rules(rules);
    EXPECT_EQ(type("diff a b --rules rules.json").status, 3) << rules;
    EXPECT_EQ(type("replay a --rules rules.json").status, 3) << rules;
  }
}

TEST_F(Tolerances, AnIgnoredKernelHidesNoOtherInItsPlace) {
  diff_steps("first upload axpy copy", "first upload axpy nan");
  write_rules(R"({"kernel": "copy", "ignore": true})");
  EXPECT_EQ(type("diff a b --rules rules.json").status, 3);
}

TEST_F(Tolerances, ARuleThatMatchesNothingIsReportedWithItsLine) {
  record_steps("a", "first upload axpy");
  write_rules(
      "\n{\"kernel\": \"axpy\", \"ulp\": 1},\n{\"kernel\": \"saxpy\", \"ulp\": 1},\n{\"argument\": 3, \"ulp\": 1}");
  for (const std::string verb : {"diff a a", "replay a", "show a"}) {
    const Finished finished = type(verb + " --json --rules rules.json");
    EXPECT_EQ(finished.at("/unused_rules"), "[3,4]");
    EXPECT_THAT(finished.err, HasSubstr("rules.json, line 3: this rule matches no kernel"));
  }
}

TEST_F(Tolerances, HashesCannotDecideThem) {
  EXPECT_EQ(diff_steps("first upload axpy", "second upload axpy", "--state digest").status, 1);
  EXPECT_EQ(type("diff a b --ulp 1 --allow-skipped").status, 3);
  EXPECT_EQ(type("diff a a --ulp 1").status, 0);
}

TEST_F(TolerancesOnStandIn, AnotherArchitectureNeedsThem) {
  record_steps("a", "first upload axpy");
  environment["STANDIN_ARCHITECTURE"] = "120";
  record_steps("b", "second upload axpy");
  const Finished compared = type("diff a b");
  EXPECT_EQ(compared.status, 3);
  EXPECT_THAT(compared.out, testing::StartsWith("The runs differ in GPU"));
  EXPECT_EQ(type("diff a b --ulp 1").status, 0);
  EXPECT_EQ(type("diff a b --ulp 0").status, 1);
}

TEST_F(Noise, RepeatResetsTheInputsEachTime) {
  record_steps("capture.reprise", "first upload axpy axpy");
  const Finished replayed = replay({"--repeat", "20", "--strict"});
  EXPECT_EQ(replayed.status, 0);
  EXPECT_THAT(replayed.each("/replays"), testing::Each("20"));
  EXPECT_THAT(replayed.each("/spread/differing"), testing::Each("0"));
}

TEST_F(Noise, RoundingPassesIsListedAndFailsUnderStrict) {
  record_steps("capture.reprise", "first upload total");
  const Finished replayed = replay({"--repeat", "40"});
  EXPECT_EQ(replayed.status, 0) << replayed.out;
  EXPECT_EQ(replayed.at("/launches/0/verdict"), "nondeterministic");
  EXPECT_GT(std::stoi(replayed.at("/launches/0/spread/results")), 1);
  EXPECT_LT(std::stod(replayed.at("/launches/0/spread/max_rel")), 1e-3);
  EXPECT_THAT(type("replay capture.reprise --repeat 40").out,
              testing::ContainsRegex("[0-9]+ of 4. replays \\([0-9.]+%\\) differ"));
  EXPECT_EQ(replay({"--repeat", "40", "--strict"}).status, 1);
  EXPECT_EQ(replay({"--repeat", "40", "--strict", "--rtol", "0.1"}).status, 1);
}

TEST_F(Noise, MoreThanRoundingIsInconclusiveUntilItsRuleIsGiven) {
  record_steps("capture.reprise", "first claim");
  const Finished replayed = replay({"--repeat", "40", "--allow-skipped"});
  ASSERT_EQ(replayed.status, 3) << replayed.out;
  write_rules(replayed.at("/launches/0/rules/0"));
  EXPECT_EQ(replay({"--repeat", "40", "--rules", "rules.json"}).status, 0);
}

TEST_F(NoiseOnGpu, ASharedMemoryRaceDoesNotPass) {
  record_steps("capture.reprise", "first upload race");
  for (int attempt = 0; attempt < 3; ++attempt) EXPECT_THAT(replay().status, testing::AnyOf(1, 3));
}

TEST_F(Noise, AThirdRunDiscountsFloatAtomicsAndWhatFollows) {
  const std::string steps = " upload total total total spread count";
  for (const char* name : {"a", "again", "b"}) record_steps(name, "first" + steps);
  record_steps("wrong", "second" + steps);
  EXPECT_EQ(type("diff a b").status, 1);
  const Finished discounted = type("diff a b --noise again");
  EXPECT_EQ(discounted.status, 0) << discounted.out;
  EXPECT_EQ(type("diff a wrong --json --noise again").at("/first_divergence/id"), "0:0");
  record_steps("b", "first" + steps + "=5");
  EXPECT_EQ(type("diff a b --json --noise again").at("/first_divergence/id"), "0:4");
  EXPECT_EQ(type("diff a b --noise b").status, 2);
}

TEST_F(Noise, AThirdRunDiscountsAutotuning) {
  record_steps("a", "first upload axpy copy count");
  record_steps("again", "first upload axpy copy copy count");
  record_steps("b", "first upload axpy copy copy copy count");
  EXPECT_EQ(type("diff a b").status, 3);
  EXPECT_EQ(type("diff a b --noise again").status, 0);
  record_steps("b", "first upload axpy copy copy copy copy copy count");
  EXPECT_EQ(type("diff a b --noise again").status, 3);
  record_steps("unrelated", "first mask");
  EXPECT_EQ(type("diff a b --noise unrelated").status, 2);
}

TEST_F(Noise, IntegersMayVaryOnlyAsMuchAsInGoodRuns) {
  diff_steps("first count=0", "first count=1000000000");
  record_steps("again", "first count=1");
  EXPECT_EQ(type("diff a b --noise again").status, 1);
}

TEST_F(Noise, HashesThatVaryAreNoCheck) {
  record_steps("again", "first copy count=1 upload axpy", "--state digest");
  diff_steps("first copy count=0 upload axpy", "first copy count=2 upload axpy", "--state digest");
  const Finished compared = type("diff a b --noise again");
  EXPECT_EQ(compared.status, 3);
  EXPECT_THAT(compared.out, HasSubstr("Not checked: 1 launch"));
  EXPECT_EQ(type("diff a b --noise again --allow-skipped").status, 0);
  EXPECT_EQ(type("diff a b --noise again --kernel copy|count").status, 3);
  record_steps("again", "first copy count=1 upload axpy=3", "--state digest");
  record_steps("b", "first copy count=0 upload=5 axpy", "--state digest");
  EXPECT_EQ(type("diff a b --noise again").status, 1);
}

}  // namespace
}  // namespace reprise::test
