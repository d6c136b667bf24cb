#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "diff/compare/noise_gauge.hpp"

namespace reprise::test {
namespace {

using Finding = diff::NoiseGauge::Finding;

// Good runs and a result drawn from `run`; `spoil` then changes the result. As replay does, it takes more good runs
// before it gives up.
template <class T>
Finding judge(const std::function<std::vector<T>()>& run, const std::function<void(std::vector<T>&)>& spoil = {},
              bool is_other_code = false) {
  const std::vector<T> reference = run();
  std::vector<T> result = run();
  if (spoil) spoil(result);
  const auto against_reference = [&](const std::vector<T>& values) {
    return diff::NoiseGauge::Run{{0, std::as_bytes(std::span{reference}), std::as_bytes(std::span{values})}};
  };
  diff::NoiseGauge gauge{std::is_same_v<T, float>
                             ? numeric::TypeGuess{numeric::ElementType::f32, numeric::Certainty::values}
                             : numeric::TypeGuess{}};
  Finding finding = Finding::beyond;
  for (int round = 0; round < 6 && finding == Finding::beyond; ++round) {
    for (int good = 0; good < 8; ++good) gauge.add_good(against_reference(run()));
    finding = gauge.judge(against_reference(result), is_other_code).finding;
  }
  return finding;
}

// The same sums every time, added up in a new order.
template <class T>
std::function<std::vector<T>()> shuffled_sums(std::size_t count, unsigned seed) {
  std::mt19937 random{seed};
  std::vector<std::vector<T>> terms(count, std::vector<T>(200));
  for (std::vector<T>& own : terms)
    for (T& term : own) term = std::normal_distribution<T>{count > 2 ? T{0} : T{1}}(random);
  return [terms, order = std::minstd_rand{seed + 1}]() mutable {
    std::vector<T> sums;
    for (std::vector<T>& own : terms) {
      T* const first = own.data();
      T sum = 0;
      for (std::size_t left = own.size(); left > 0; sum += first[--left])
        std::swap(first[order() % left], first[left - 1]);
      sums.push_back(sum);
    }
    return sums;
  };
}

template <class T>
void expect_sums_are_judged() {
  for (unsigned seed = 0; seed < 10; ++seed) {
    for (const std::size_t count : {1, 2, 101}) {
      SCOPED_TRACE(testing::Message{} << "seed " << seed << ", count " << count);
      EXPECT_EQ(judge<T>(shuffled_sums<T>(count, seed)), Finding::rounding);
      EXPECT_EQ(judge<T>(shuffled_sums<T>(count, seed), [&](auto& sums) { sums[seed % count] *= T(1.01); }),
                Finding::beyond);
      EXPECT_EQ(judge<T>(shuffled_sums<T>(count, seed), [](auto& sums) { sums.back() = NAN; }), Finding::beyond);
    }
  }
}

TEST(Noise, FloatSumsAreRoundingAndOnePercentIsNot) { expect_sums_are_judged<float>(); }
TEST(Noise, DoubleSumsAreRoundingAndOnePercentIsNot) { expect_sums_are_judged<double>(); }

TEST(Noise, TheLastBitOfBfloat16IsRounding) {
  std::mt19937 jitter{1};
  const auto run = [&] {
    std::mt19937 random{2};
    std::vector<std::uint16_t> values(500);
    for (std::uint16_t& value : values)
      value = (std::bit_cast<std::uint32_t>(std::normal_distribution<float>{}(random)) >> 16) + (jitter() % 10 == 0);
    return values;
  };
  EXPECT_EQ(judge<std::uint16_t>(run), Finding::rounding);
  EXPECT_EQ(judge<std::uint16_t>(run, [](auto& values) { values[8] = 0x4200; }), Finding::beyond);
}

// One large sum that varies, and small values that do not.
std::function<std::vector<float>()> sum_beside_small_values() {
  return [sums = shuffled_sums<float>(1, 0)] {
    std::vector<float> values(256, 1e-3F);
    values[0] = 1e6F * sums()[0];
    return values;
  };
}

TEST(Noise, ALargeSumExcusesNothingInTheSmallValuesBesideIt) {
  EXPECT_EQ(judge<float>(sum_beside_small_values()), Finding::rounding);
  EXPECT_EQ(judge<float>(sum_beside_small_values(), [](auto& values) { values[9] = std::nextafter(values[9], 1.0F); }),
            Finding::rounding);
  for (const std::size_t wrong : {1, 8, 255})
    EXPECT_EQ(judge<float>(sum_beside_small_values(), [&](auto& values) { values[wrong] *= 1.001F; }), Finding::beyond);
}

TEST(Noise, OtherCodeMayNotMoveManyMoreElements) {
  const auto nudge = [](std::vector<float>& values) {
    for (float& value : values) value = std::nextafter(value, 0.0F);
  };
  EXPECT_EQ(judge<float>(sum_beside_small_values(), nudge, true), Finding::beyond);
  EXPECT_EQ(judge<float>(sum_beside_small_values(), {}, true), Finding::rounding);
}

TEST(Noise, ARaceAmongSmallValuesIsNotRounding) {
  std::mt19937 random{4};
  const auto run = [&, good = sum_beside_small_values()] {
    std::vector<float> values = good();
    for (std::size_t i = 1; i < values.size(); ++i) values[i] *= static_cast<float>(1 + random() % 3);
    return values;
  };
  EXPECT_EQ(judge<float>(run), Finding::large);
}

TEST(Noise, IntegersThatVaryAreNeverRounding) {
  std::mt19937 random{3};
  const auto run = [&] {
    std::vector<std::uint32_t> tickets(100, 5000);
    tickets[random() % 100] += 1;
    return tickets;
  };
  EXPECT_EQ(judge<std::uint32_t>(run), Finding::large);
  EXPECT_EQ(judge<std::uint32_t>(run, [](auto& tickets) { std::ranges::fill(tickets, 7); }), Finding::beyond);
}

TEST(Noise, ReplaysThatAgreeExplainNothing) {
  EXPECT_EQ(
      judge<float>([] { return std::vector{1.0F}; }, [](auto& values) { values[0] = std::nextafter(1.0F, 2.0F); }),
      Finding::beyond);
}

}  // namespace
}  // namespace reprise::test
