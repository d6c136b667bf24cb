// The search for NaNs in the output of a kernel whose name tells nothing, as Triton's do not.

#include "analysis/nan_finder.hpp"

#include <gtest/gtest.h>

#include <random>

#include "numeric/arithmetic.hpp"

namespace reprise::analysis {
namespace {

using numeric::ElementType;

class NanFinder : public testing::Test {
 protected:
  using enum ElementType;
  static constexpr std::size_t kCount = 4096;

  // Rounded towards zero. Positive floats are in the order of their bits.
  static std::uint64_t encoded(ElementType type, double value) {
    std::uint64_t bits = 0;
    for (std::uint64_t bit = sign_bit(type) / 2; bit != 0; bit /= 2)
      if (value_of(type, bits | bit) <= std::abs(value)) bits |= bit;
    return value < 0 ? bits | sign_bit(type) : bits;
  }

  static Bytes array_of(ElementType type, const std::function<std::uint64_t(std::size_t)>& element) {
    Bytes values(kCount * size_of(type));
    for (std::size_t i = 0; i < kCount; ++i) {
      const std::uint64_t bits = element(i);
      std::memcpy(&values[i * size_of(type)], &bits, size_of(type));
    }
    return values;
  }

  static Evidence evidence_in(const Bytes& values, std::string_view parameter = {}) {
    const numeric::TypeHints hints = numeric::type_hints("kernel", parameter);
    const numeric::TypeGuess guess = guess_type(hints, {{values.begin(), values.begin() + kCount}, kCount});
    return look_in(hints, guess, {.nan = true}, values, [&] { return Bytes(values.size()); }).evidence;
  }

  double normal() { return std::normal_distribution{}(random_); }

  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(NanFinder, MinusOneAmongDeclaredFloatsIsOnlyADoubt) {
  const auto with = [&](std::uint64_t bits) {
    return array_of(f32, [&](std::size_t i) { return i % 4 == 3 ? bits : encoded(f32, normal()); });
  };
  EXPECT_EQ(evidence_in(with(0xffffffff), "float*"), Evidence::doubtful);
  EXPECT_EQ(evidence_in(with(0x7fffffff), "float*"), Evidence::sure);
}

TEST_F(NanFinder, ATensorOfIntegersHoldsNoneWhateverItsBits) {
  const Bytes values = array_of(f32, [&](std::size_t i) { return i % 37 == 0 ? 0x7fffffff : encoded(f32, normal()); });
  EXPECT_EQ(evidence_in(values, "int*"), Evidence::doubtful);
  const numeric::TypeHints hints{.declared = i32, .is_telling = true, .is_of_tensor = true};
  const auto zeros = [&] { return Bytes(values.size()); };
  EXPECT_EQ(look_in(hints, {i32, numeric::Certainty::tensor, true}, {.nan = true}, values, zeros).evidence,
            Evidence::none);
}

TEST_F(NanFinder, NoFloatsNanIsPassedOver) {
  for (const ElementType type : {f64, f32, f16, bf16, f8e4m3, f8e5m2}) {
    for (const std::size_t period :
         {std::size_t{1}, size_of(type) == 1 ? std::size_t{3} : 2, std::size_t{37}, kCount}) {
      for (const double mean : {0.0, 1.5, 60.0}) {
        const Bytes values = array_of(type, [&](std::size_t i) {
          return (i + 777) % period == 0 ? sign_bit(type) - 1 : encoded(type, mean + normal() * (0.3 + mean / 8));
        });
        const bool is_clear = size_of(type) > 1 && period > 2;
        EXPECT_GE(evidence_in(values), is_clear ? Evidence::sure : Evidence::doubtful)
            << name_of(type) << ", one in " << period << ", around " << mean;
      }
    }
  }
}

TEST_F(NanFinder, HealthyFloatsRaiseNoDoubt) {
  for (const ElementType type : {f64, f32, f16, bf16, f8e4m3, f8e5m2})
    for (const double scale : {0.01, 1.0, 200.0})
      EXPECT_EQ(evidence_in(array_of(type, [&](std::size_t) { return encoded(type, scale * normal()); })),
                Evidence::none)
          << name_of(type) << " times " << scale;
}

TEST_F(NanFinder, IntegersRaiseNoDoubt) {
  for (const ElementType type : {i64, i32, i16, i8}) {
    const auto largest = static_cast<double>(sign_bit(type) - 1);
    const auto marked = [&](std::size_t) { return random_() % 9 == 0 ? sign_bit(type) - 1 : random_() % 100; };
    const auto quantised = [&](std::size_t) {
      return static_cast<std::int64_t>(std::clamp(normal() * 0.4, -1.0, 1.0) * largest);
    };
    EXPECT_EQ(evidence_in(array_of(type, [&](std::size_t) { return random_(); })), Evidence::none) << name_of(type);
    // Small bytes with 127 among them are just what fp8 with NaNs looks like.
    EXPECT_LE(evidence_in(array_of(type, marked)), type == i8 ? Evidence::doubtful : Evidence::none) << name_of(type);
    if (size_of(type) <= 2) {
      EXPECT_EQ(evidence_in(array_of(type, quantised)), Evidence::none) << name_of(type);
    }
  }
}

TEST_F(NanFinder, DeclaredBytesAreNoEightBitFloats) {
  const Bytes image = array_of(u8, [&](std::size_t) { return static_cast<std::uint64_t>(110 + 12 * normal()); });
  EXPECT_EQ(evidence_in(image, "unsigned char*"), Evidence::none);
}

TEST_F(NanFinder, FloatsInAWorkspaceOfIntsRaiseADoubt) {
  const auto workspace = [&](std::size_t i) { return i < 2000 ? i : i == 3000 ? 0x7fffffff : encoded(f32, normal()); };
  EXPECT_EQ(evidence_in(array_of(f32, workspace), "int*"), Evidence::doubtful);
  EXPECT_EQ(evidence_in(array_of(i32, [](std::size_t i) { return i > 99 ? 0x7fffffff : i; }), "int*"), Evidence::none);
}

TEST_F(NanFinder, AWidenedNanIsOne) {
  for (const auto& [type, nan] :
       {std::pair{f32, std::uint64_t{0x7fff0000}}, {f32, 0x7fffe000}, {f64, 0x7fffffffe0000000}})
    EXPECT_EQ(evidence_in(array_of(type, [&](std::size_t i) { return i == 99 ? nan : encoded(type, normal()); })),
              Evidence::sure)
        << std::hex << nan;
}

TEST_F(NanFinder, AMemberOfAnyMagnitudeIsNotPassedOver) {
  const Bytes records = array_of(f32, [&](std::size_t i) -> std::uint64_t {
    return i == 403 ? 0x7fffffff : i % 4 == 3 ? encoded(f32, std::exp(20 * normal())) : i;
  });
  EXPECT_GE(evidence_in(records, "Hit*"), Evidence::doubtful);
}

}  // namespace
}  // namespace reprise::analysis
