#include "numeric/type_guess.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "numeric/arithmetic.hpp"

namespace reprise::numeric {
namespace {

using enum ElementType;

constexpr double kImpossible = std::numeric_limits<double>::infinity();

// Each with the bits that it costs to name it, so that a few bytes get the commoner type.
constexpr std::array<std::pair<ElementType, double>, 12> kCandidates{{{f32, 0},
                                                                      {i32, 1},
                                                                      {i64, 2},
                                                                      {f64, 3},
                                                                      {bf16, 3},
                                                                      {f16, 4},
                                                                      {boolean, 4},
                                                                      {u8, 7},
                                                                      {i8, 8},
                                                                      {i16, 9},
                                                                      {f8e4m3, 10},
                                                                      {f8e5m2, 12}}};

// The length of a code that starts from each symbol's prior chance, and learns their frequencies.
class AdaptiveCode {
 public:
  void add(int symbol, double prior) {
    ++counts_.try_emplace(symbol, 0, std::max(prior, 1e-12)).first->second.first;
    ++total_;
  }

  double bits() const {
    double nats = std::lgamma(total_ + 1);
    for (const auto& [symbol, seen] : counts_) nats -= std::lgamma(seen.first + seen.second) - std::lgamma(seen.second);
    return nats / std::numbers::ln2;
  }

 private:
  std::map<int, std::pair<double, double>> counts_;
  double total_ = 0;
};

// Floats have few exponents, near one another and not far from 1.
double float_bits(ElementType type, const std::vector<std::uint64_t>& elements) {
  constexpr int kZero = 5000;
  constexpr int kNotFinite = 5001;
  constexpr int kOddNan = 5002;
  const int width = static_cast<int>(mantissa_bits(type));
  AdaptiveCode signs;
  AdaptiveCode exponents;
  AdaptiveCode lengths;
  std::vector<int> seen;
  double plain = 0;
  for (const std::uint64_t bits : elements) {
    const double value = value_of(type, bits);
    if (value == 0 || std::isinf(value) || is_usual_nan(type, bits)) {
      exponents.add(bits == 0 ? kZero : kNotFinite, bits == 0 ? 0.15 : 0.005);
      continue;
    }
    signs.add(std::signbit(value), std::signbit(value) ? 0.3 : 0.7);
    const int exponent = std::isnan(value) ? kOddNan : std::ilogb(value);
    exponents.add(exponent, std::exp(-std::abs(exponent + 2) / 5.0) / 12);
    if (exponent != kOddNan) seen.push_back(exponent);
    // A value that was converted from a narrower type ends in zeros. A subnormal one is more often an integer.
    const bool is_odd =
        exponent == kOddNan || (bits << (65 - 8 * size_of(type))) >> (65 - 8 * size_of(type) + width) == 0;
    const int length = is_odd ? width : width - std::countr_zero(bits | std::uint64_t{1} << width);
    lengths.add(length, std::ldexp(0.3, length - width) + 0.2 / width + (length == 0 ? 0.2 : 0));
    plain += std::max(length - 1, 0) + 2 * is_odd;
  }
  double mean = 0;
  for (const int exponent : seen) mean += exponent / static_cast<double>(seen.size());
  double scatter = 0;
  for (const int exponent : seen) scatter += std::abs(exponent - mean);
  plain += 0.1 * std::max(0.0, scatter - 5.0 * static_cast<double>(seen.size()));
  return plain + signs.bits() + exponents.bits() + lengths.bits();
}

// Integers are short, but for the largest, which marks what is missing and has the bits of a NaN.
double integer_bits(ElementType type, const std::vector<std::uint64_t>& elements) {
  constexpr int kLargest = 100;
  AdaptiveCode lengths;
  double plain = 0;
  for (const std::uint64_t bits : elements) {
    if (type == boolean && bits > 1) return kImpossible;
    if (size_of(type) > 1 && bits == sign_bit(type) - 1) {
      lengths.add(kLargest, 0.004);
      continue;
    }
    const bool is_negative = is_signed_integer(type) && sign_extended(type, bits) < 0;
    const int length =
        static_cast<int>(std::bit_width(is_negative ? static_cast<std::uint64_t>(~sign_extended(type, bits)) : bits));
    lengths.add(is_negative ? ~length : length, (is_negative ? 0.05 : 0.3) / (length + 2));
    plain += std::max(length - 1, 0);
  }
  return plain + lengths.bits();
}

// Each element that is not the same as the one before it. `repeats` learns how often that is.
std::vector<std::uint64_t> elements_of(ElementType type, const Sample& sample, AdaptiveCode& repeats) {
  std::vector<std::uint64_t> elements;
  for (std::size_t at = 0; at < sample.known; at += size_of(type)) {
    const std::uint64_t bits = bits_at(type, &sample.bytes[at]);
    const bool is_repeat = !elements.empty() && elements.back() == bits;
    if (at != 0) repeats.add(is_repeat, is_repeat ? 0.2 : 0.8);
    if (!is_repeat) elements.push_back(bits);
  }
  return elements;
}

double description_bits(ElementType type, const Sample& sample) {
  if (sample.address % size_of(type) != 0 || round_up(sample.known, size_of(type)) > sample.bytes.size())
    return kImpossible;
  AdaptiveCode repeats;
  const std::vector<std::uint64_t> elements = elements_of(type, sample, repeats);
  return repeats.bits() + (is_floating(type) ? float_bits(type, elements) : integer_bits(type, elements));
}

// Integers that read as floats of both signs would have to lie in two far-apart clusters, such as 1e9 and -1.1e9.
bool has_floats_of_both_signs(ElementType type, const Sample& sample) {
  AdaptiveCode unused;
  std::array<std::size_t, 2> by_sign{};
  const std::vector<std::uint64_t> elements = elements_of(type, sample, unused);
  for (const std::uint64_t bits : elements)
    if (const double value = value_of(type, bits); std::abs(value) > 1e-12 && std::abs(value) < 1e12)
      ++by_sign.at(value < 0);
  return size_of(type) > 1 && std::ranges::min(by_sign) >= std::max<std::size_t>(4, elements.size() / 16);
}

// Values cannot tell signed from unsigned.
ElementType as_signed(ElementType type) { return type == u64 ? i64 : type == u32 ? i32 : type == u16 ? i16 : type; }

}  // namespace

TypeGuess guess_type(const TypeHints& hints, const Sample& sample) {
  if (hints.declared)
    return {*hints.declared, hints.is_of_tensor ? Certainty::tensor : Certainty::signature,
            !is_floating(*hints.declared)};
  const bool is_blank = std::ranges::all_of(ByteView{sample.bytes}.first(sample.known),
                                            [](std::byte byte) { return byte == std::byte{}; });
  TypeGuess best;
  double shortest = is_blank ? kImpossible : 7.8 * static_cast<double>(sample.known) + 12;
  for (const auto& [type, naming] : kCandidates) {
    const auto mention = std::ranges::find(hints.mentioned, type, as_signed);
    const bool is_mentioned = mention != hints.mentioned.end();
    const bool is_likeliest = is_mentioned && mention == hints.mentioned.begin();
    if (is_blank && !is_likeliest) continue;
    const double discount = is_likeliest ? 0.94 : is_mentioned ? 0.97 : size_of(type) == 1 ? 1.05 : 1;
    const double bits =
        discount * description_bits(type, sample) + (is_likeliest                        ? -14
                                                     : is_mentioned && is_floating(type) ? -6
                                                                                         : naming - is_mentioned);
    if (bits >= shortest) continue;
    shortest = bits;
    best = {type, is_mentioned ? Certainty::name : Certainty::values};
  }
  if (!is_floating(best.type)) return best;
  best.could_be_integers =
      !(best.certainty == Certainty::name && hints.is_telling) && !has_floats_of_both_signs(best.type, sample);
  if (hints.is_complex && size_of(best.type) >= 4 && sample.address % (2 * size_of(best.type)) == 0)
    best.type = best.type == f32 ? c64 : c128;
  return best;
}

}  // namespace reprise::numeric
