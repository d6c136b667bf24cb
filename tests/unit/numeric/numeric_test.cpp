#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/error.hpp"
#include "numeric/arithmetic.hpp"
#include "numeric/nonfinite.hpp"
#include "numeric/statistics.hpp"
#include "numeric/value_difference.hpp"

namespace reprise::test {
namespace {

using namespace numeric;
using enum ElementType;

// Every value of a narrow type, by the conversions in NVIDIA's headers.
std::vector<float> table_of(ElementType type) {
  std::vector<float> table;
  for (unsigned bits = 0; bits < 1U << (8 * size_of(type)); ++bits) {
    const auto word = static_cast<unsigned short>(bits);
    table.push_back(type == bf16 ? __bfloat162float(__nv_bfloat16_raw{word})
                    : type == f16
                        ? __half2float(__half_raw{word})
                        : __half2float(__nv_cvt_fp8_to_halfraw(bits, type == f8e4m3 ? __NV_E4M3 : __NV_E5M2)));
  }
  return table;
}

constexpr std::array kNarrowFloats{f16, bf16, f8e4m3, f8e5m2};

TEST(Formats, EveryNarrowFloatHasTheValueThatCudaGivesIt) {
  for (const ElementType type : kNarrowFloats) {
    const std::vector<float> table = table_of(type);
    for (std::uint64_t bits = 0; bits < table.size(); ++bits) {
      const double value = value_of(type, bits);
      const std::string text = value_text(type, object_bytes(bits).data());
      if (std::isnan(table[bits])) {
        ASSERT_TRUE(std::isnan(value) && text == "nan") << name_of(type) << ' ' << bits;
      } else {
        ASSERT_EQ(std::bit_cast<std::uint64_t>(value), std::bit_cast<std::uint64_t>(double{table[bits]}))
            << name_of(type) << ' ' << bits;
        ASSERT_EQ(std::strtof(text.c_str(), nullptr), table[bits]) << text;
      }
    }
  }
}

TEST(Formats, StepsCountTheValuesInBetween) {
  std::mt19937 random{1};
  for (const ElementType type : kNarrowFloats) {
    const std::vector<float> table = table_of(type);
    std::vector<float> sorted;
    std::ranges::copy_if(table, std::back_inserter(sorted), [](float value) { return std::isfinite(value); });
    std::ranges::sort(sorted);
    sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
    const auto place = [&](std::uint64_t bits) {
      return std::ranges::lower_bound(sorted, table[bits]) - sorted.begin();
    };
    for (std::uint64_t bits = 0; bits < table.size(); ++bits) {
      const std::uint64_t other = random() % table.size();
      if (!std::isfinite(table[bits]) || !std::isfinite(table[other])) continue;
      ASSERT_EQ(steps_between(type, bits, other), std::abs(place(bits) - place(other))) << name_of(type) << ' ' << bits;
    }
  }
}

TEST(Formats, EveryNarrowIntegerHasItsValue) {
  for (std::uint64_t bits = 0; bits < 1 << 16; ++bits) {
    ASSERT_EQ(value_of(i16, bits), static_cast<std::int16_t>(bits));
    ASSERT_EQ(value_of(u16, bits), bits);
    ASSERT_EQ(value_of(i8, bits & 0xff), static_cast<std::int8_t>(bits));
    ASSERT_EQ(value_of(u8, bits & 0xff), bits & 0xff);
  }
  EXPECT_EQ(steps_between(i64, std::bit_cast<std::uint64_t>(INT64_MIN), INT64_MAX), UINT64_MAX);
}

TEST(Formats, TypesAreNamedAsPeopleNameThem) {
  EXPECT_EQ(parse_element_type("torch.bfloat16"), bf16);
  EXPECT_EQ(parse_element_type(" FP32 "), f32);
  EXPECT_EQ(parse_element_type("complex64"), c64);
  EXPECT_THROW(parse_element_type("fp8"), Error);
}

template <class T>
ValueDifference compared(const TypeGuess& guess, const std::optional<Tolerance>& tolerance, T expected, T actual) {
  const T before{};
  return compare_values(guess, tolerance,
                        {object_bytes(before), object_bytes(expected), object_bytes(before), object_bytes(actual)});
}

bool is_close(const std::optional<Tolerance>& tolerance, float expected, float actual) {
  return compared({f32, Certainty::signature, false}, tolerance, expected, actual).beyond_tolerance == 0;
}

TEST(Tolerance, IsNumPysInequality) {
  EXPECT_TRUE(is_close(Tolerance{0.25}, 8, 10));
  EXPECT_FALSE(is_close(Tolerance{0.2}, 8, 10));
  EXPECT_TRUE(is_close(Tolerance{0.2}, 10, 8));  // relative to the expected value alone
  EXPECT_TRUE(is_close(Tolerance{0.125, 1}, 8, 10));
  EXPECT_FALSE(is_close(Tolerance{0.125, 0.99}, 8, 10));
  EXPECT_FALSE(is_close(Tolerance{1e9}, 0, 1e-30F));
}

TEST(Tolerance, CountsUlpAcrossZero) {
  const float least = std::nextafter(0.0F, 1.0F);
  EXPECT_TRUE(is_close(Tolerance{0, 0, 2}, -least, least));
  EXPECT_FALSE(is_close(Tolerance{0, 0, 1}, -least, least));
  EXPECT_TRUE(is_close(Tolerance{}, 0.0F, -0.0F));
  EXPECT_FALSE(is_close(std::nullopt, 0.0F, -0.0F));
}

TEST(Tolerance, NeverCoversANewNanOrInf) {
  const Tolerance vast{1e30, 1e300, UINT32_MAX};
  EXPECT_FALSE(is_close(vast, 1, NAN));
  EXPECT_FALSE(is_close(vast, NAN, 1));
  EXPECT_FALSE(is_close(vast, std::numeric_limits<float>::max(), INFINITY));
  EXPECT_FALSE(is_close(vast, -INFINITY, INFINITY));
  EXPECT_TRUE(is_close(vast, NAN, -NAN));
  EXPECT_EQ(compared({f32}, vast, 1.0F, NAN).new_nan, 1);
  EXPECT_EQ(compared({f32}, vast, 1.0F, -INFINITY).new_inf, 1);
}

TEST(Tolerance, CoversIntegersOnlyWhenTheUserGaveTheirType) {
  EXPECT_EQ(compared({i32, Certainty::signature}, Tolerance{0.1, 5, 5}, 1000, 1001).beyond_tolerance, 1);
  EXPECT_EQ(compared({i32, Certainty::given}, Tolerance{0, 1}, 1000, 1001).beyond_tolerance, 0);
  EXPECT_EQ(compared({f32, Certainty::name, false}, Tolerance{0, 1}, 1000, 1001).undecided, 1);
  EXPECT_EQ(compared({f32, Certainty::values, true}, Tolerance{1e-3}, 1'000'000'000, 1'000'000'001).undecided, 1);
}

TEST(Tolerance, MeasuresComplexNumbersByTheirDistance) {
  const ValueDifference difference =
      compared<std::array<float, 2>>({c64, Certainty::given}, Tolerance{0.5}, {6, -8}, {9, -4});
  EXPECT_EQ(difference.expected, "6-8i");
  EXPECT_EQ(difference.max_abs, 5);
  EXPECT_EQ(difference.max_rel, 0.5);
  EXPECT_EQ(difference.beyond_tolerance, 0);
}

template <class Make>
Sample sample_of(const Make& make) {
  Sample sample;
  while (sample.bytes.size() < 2048) append(sample.bytes, object_bytes(make()));
  sample.known = sample.bytes.size();
  return sample;
}

TEST(TypeGuess, TheValuesAloneTellTheCommonTypes) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random{seed};
    std::normal_distribution<double> normal{0, std::pow(10.0, 1.0 - seed % 4)};
    const auto guess = [](const auto& make) { return name_of(guess_type({}, sample_of(make)).type); };
    EXPECT_EQ(guess([&] { return normal(random); }), "f64");
    EXPECT_EQ(guess([&] { return static_cast<float>(normal(random)); }), "f32");
    EXPECT_EQ(guess([&] { return __double2half(normal(random)); }), "f16");
    EXPECT_EQ(guess([&] { return __double2bfloat16(normal(random)); }), "bf16");
    EXPECT_EQ(guess([&] { return static_cast<std::int64_t>(random() % 50257); }), "i64");
    EXPECT_EQ(guess([&] { return static_cast<std::int32_t>(random() % 50257); }), "i32");
    EXPECT_EQ(guess([&] { return random() % 2 == 0; }), "bool");
    EXPECT_EQ(guess([&] { return static_cast<std::uint32_t>(random()); }), "bytes");
  }
}

TEST(TypeGuess, SignaturesAndNamesComeFirst) {
  EXPECT_EQ(type_hints("k", "c10::BFloat16 const* restrict").declared, bf16);
  EXPECT_EQ(type_hints("k", "c10::complex<double>*").declared, c128);
  EXPECT_EQ(type_hints("k", "__nv_fp8_e5m2*").declared, f8e5m2);
  EXPECT_EQ(type_hints("k", "float**").declared, u64);
  EXPECT_EQ(type_hints("k<float>", "void*").declared, std::nullopt);
  const Sample zeros = sample_of([] { return 0; });
  for (const auto& [name, type] : {std::pair{"sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n", bf16},
                                   {"ampere_sgemm_128x64_nn", f32},
                                   {"nvjet_sm90_hsh_128x64_64x8", f16},
                                   {"void at::native::fill<4, c10::Half, unsigned int>", f16}}) {
    const TypeGuess guess = guess_type(type_hints(name, ""), zeros);
    EXPECT_EQ(guess.type, type) << name;
    EXPECT_EQ(guess.certainty, Certainty::name);
  }
}

TEST(Statistics, CountOnlyWhatChanged) {
  const std::array<float, 6> before{9, 9, 9, 9, 9, NAN};
  const std::array<float, 6> after{0, 4, 9, -INFINITY, -1, NAN};
  const Statistics values = statistics_of(f32, object_bytes(after), object_bytes(before));
  EXPECT_EQ(std::tuple(values.count, values.zeros, values.nan, values.negative_inf), std::tuple(4, 1, 0, 1));
  EXPECT_EQ(std::tuple(values.min, values.max, values.mean), std::tuple(-1, 4, 1));
}

TEST(NonFinite, TheQuickTestAgreesWithTheValueAtEveryPlace) {
  std::mt19937_64 random{9};
  for (std::size_t index = 0; index < TypeSet{}.size(); ++index) {
    const auto type = static_cast<ElementType>(index);
    const std::uint64_t infinity = sign_bit(type) - (std::uint64_t{1} << mantissa_bits(type));
    for (int round = 0; round < 600; ++round) {
      const std::array<std::uint64_t, 6> edges{infinity - 1, infinity, infinity + 1, sign_bit(type) - 1, 0, random()};
      const std::uint64_t bits = edges.at(round % edges.size()) ^ (random() & sign_bit(type));
      Bytes bytes(2056);
      std::byte* element = &bytes[random() % (bytes.size() / size_of(type)) * size_of(type)];
      std::memcpy(element, &bits, size_of(type));
      const double value = value_of(type, bits_at(type, element));
      ASSERT_EQ(may_hold(type, {.nan = true}, bytes), std::isnan(value)) << name_of(type) << " " << bits;
      ASSERT_EQ(may_hold(type, {.inf = true}, bytes), std::isinf(value)) << name_of(type) << " " << bits;
      ASSERT_EQ(types_that_may_hold({true, true, true}, bytes)[index], !std::isfinite(value));
    }
  }
}

}  // namespace
}  // namespace reprise::test
