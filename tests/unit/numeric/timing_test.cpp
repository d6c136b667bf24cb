#include "numeric/timing.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise::numeric {
namespace {

std::vector<double> one_to(int count) {
  std::vector<double> values(count);
  std::iota(values.rbegin(), values.rend(), 1);
  return values;
}

// The ranks are those of the sign test's tables, for 1% on both sides.
TEST(Timing, TheIntervalHasTheRanksOfTheSignTest) {
  EXPECT_FALSE(summarise(one_to(kFewestForConfidence - 1)).confidence);
  for (const auto& [count, rank] : {std::pair{8, 1}, {12, 2}, {20, 4}, {50, 16}, {100, 37}, {10'000, 4871}}) {
    const Sampled sampled = summarise(one_to(count));
    EXPECT_EQ(sampled.median, (count + 1) / 2.0);
    EXPECT_EQ(sampled.confidence.value().low, rank);
    EXPECT_EQ(sampled.confidence.value().high, count + 1 - rank);
  }
}

TEST(Timing, DriftAndOutliersNeitherMakeADifferenceNorHideOne) {
  std::mt19937 random{7};
  std::normal_distribution jitter{1.0, 0.01};
  const auto timed = [&](double time) { return time * jitter(random) * (random() % 20 == 0 ? 5 : 1); };
  for (int trial = 0; trial < 200; ++trial) {
    std::array<std::vector<double>, 3> samples;
    for (int round = 0; round < 40; ++round)
      for (std::size_t variant = 0; variant < 3; ++variant)
        samples.at(variant).push_back(timed((100 + round) * (variant == 2 ? 1.1 : 1)));
    EXPECT_EQ(speed_of(summarise_ratios(samples[0], samples[1])), Speed::same);
    EXPECT_EQ(speed_of(summarise_ratios(samples[2], samples[0])), Speed::faster);
    const Sampled slower = summarise_ratios(samples[0], samples[2]);
    EXPECT_EQ(is_slower_by(slower, 0.05), true);
    EXPECT_EQ(is_slower_by(slower, 0.2), false);
    EXPECT_EQ(is_slower_by(slower, slower.median - 1), std::nullopt);
  }
}

TEST(Timing, APercentageNeedsItsSign) {
  EXPECT_EQ(parse_percentage("5%"), 0.05);
  EXPECT_EQ(parse_percentage(" 2.5 % "), 0.025);
  for (const char* text : {"5", "0.05", "0%", "-5%", "%", "nan%"}) EXPECT_THROW(parse_percentage(text), Error) << text;
}

}  // namespace
}  // namespace reprise::numeric
