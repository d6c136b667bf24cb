// NaNs in buffers whose type is not stated.

#include "support/explain_test.hpp"

namespace reprise::test {
namespace {

class Nans : public ExplainTest {
 protected:
  // All ways to search must agree. Returns what --on nan said of each launch.
  std::string expect_status(const std::string& steps, int status) const {
    const Finished watched = explain(steps, "--on nan --state full");
    EXPECT_EQ(watched.status, status) << steps << '\n' << watched.err;
    EXPECT_EQ(occurrences(watched.err, "caught no nan"), status == 0 ? 1 : 0) << steps;
    const Finished traced = explain(steps + " download", "--on nan");
    EXPECT_EQ(traced.status, status) << steps << '\n' << traced.err;
    explain(steps);
    EXPECT_EQ(show({"--first-nan"}).status, status) << steps;
    return watched.err;
  }
};

TEST_F(Nans, AreFoundInAStructsMember) {
  EXPECT_THAT(expect_status("upload=records,sentinels,nan move_records", 1), HasSubstr("argument 1, element 100 (f32"));
  EXPECT_EQ(show({"--first-nan"}).at("/first_nan/count"), "1");
  expect_status("upload=records,nan move", 1);
  expect_status("upload=floats,nan move", 1);
}

TEST_F(Nans, AreFoundInFloatsThatAreMovedAsIntegers) { expect_status("upload=floats,nan move_vectors", 1); }

TEST_F(Nans, TheLargestIntegerIsNone) {
  for (const char* steps : {"upload=integers move", "upload=integers move_vectors", "set_indirectly",
                            "upload=records,sentinels move_records", "fill_largest"})
    expect_status(steps, 0);
  EXPECT_EQ(show({"0"}).at("/launches/0/arguments/1/pointers/0/statistics/nan"), "0");
}

TEST_F(Nans, WhatMayBeEitherIsNotPassed) {
  expect_status("upload=records,lost move_records", 3);
  EXPECT_THAT(expect_status("upload=largest move", 3), HasSubstr("launch 0, of move_words, wrote what reads as nan"));
  EXPECT_EQ(show({"--first-nan"}).at("/first_doubt/argument"), "1");
  for (const auto& [dtype, status] : {std::pair{"i32", 0}, {"f32", 1}})
    EXPECT_EQ(show({"--first-nan", "--dtype", dtype}).status, status);
}

TEST_F(Nans, EightBitFloatsAreSearched) {
  expect_status("upload=fp8 move", 0);
  expect_status("upload=fp8,nan move", 3);
  write_rules(R"({"kernel": "move_words", "argument": 1, "dtype": "f8e4m3"})");
  const Finished watched = explain("upload=fp8,nan move", "--on nan --state full --rules rules.json");
  EXPECT_EQ(watched.status, 1);
  EXPECT_THAT(watched.err, HasSubstr("element 400 (f8e4m3"));
}

TEST_F(Nans, TheWatchGoesOnAfterADoubt) {
  EXPECT_THAT(expect_status("upload=largest move upload=floats move upload=floats,nan move", 1),
              testing::ContainsRegex("caught a NaN in launch 0:2.*may not be the first: launch 0"));
}

TEST_F(Nans, PyTorchsFillCountsOnlyOnceItIsRead) {
  EXPECT_THAT(expect_status("fill_nan upload=floats move", 0), HasSubstr("1 launch of PyTorch's fill"));
  EXPECT_THAT(expect_status("fill_nan move", 1), HasSubstr("caught a NaN in launch 0:1"));
}

}  // namespace
}  // namespace reprise::test
