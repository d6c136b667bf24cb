#include "numeric/columns.hpp"

#include <array>
#include <span>

#include "numeric/arithmetic.hpp"

namespace reprise::numeric {
namespace {

// Random bits often pass for a narrow float, so those need more values, and closer ones.
class Tally {
 public:
  explicit Tally(ElementType type) : type_{type}, is_wide_{size_of(type) >= 4} {}

  void add(std::uint64_t bits) {
    const double value = value_of(type_, bits);
    if (value == 0) return;
    if (std::isinf(value) || is_usual_nan(type_, bits)) {
      ++nonfinite_;
    } else if (is_plausible_float(type_, value)) {
      exponents_.at(floats_++) = std::ilogb(value);
    } else {
      ++others_;
      integers_ += is_wide_ && std::abs(sign_extended(type_, bits) / 8) >> mantissa_bits(type_) == 0;
    }
  }

  // A few integers in a row may be only the other members of a struct.
  bool is_full() const {
    const bool are_all_integers = floats_ == 0 && integers_ == others_;
    return floats_ == exponents_.size() || others_ > exponents_.size() / (are_all_integers ? 1 : 8);
  }
  bool has_only_nonfinite(std::size_t least) const { return floats_ + others_ == 0 && nonfinite_ >= least; }

  Column kind() const {
    if (others_ != 0 && integers_ == others_ && floats_ == 0) return Column::integers;
    if (floats_ < (is_wide_ ? 4 : 16))
      return is_wide_ && floats_ != 0 && others_ == 0 ? Column::unknown : Column::mixed;
    if (others_ > floats_ / 8) return Column::mixed;
    const std::span seen{exponents_.data(), floats_};
    double mean = 0;
    for (const int exponent : seen) mean += exponent / static_cast<double>(floats_);
    double scatter = 0;
    for (const int exponent : seen) scatter += std::abs(exponent - mean) / static_cast<double>(floats_);
    return scatter <= (is_wide_ ? 10 : type_ == ElementType::f8e4m3 ? 2 : 3) ? Column::floats : Column::mixed;
  }

 private:
  ElementType type_;
  bool is_wide_;
  std::array<int, 32> exponents_{};
  std::size_t floats_ = 0;
  std::size_t nonfinite_ = 0;
  std::size_t others_ = 0;
  std::size_t integers_ = 0;  // of the others
};

constexpr std::size_t kLongRun = 8;

}  // namespace

Column Columns::along(ElementType type, std::size_t at, std::size_t stride) {
  Tally tally{type};
  const auto add = [&](std::size_t place) {
    const std::uint64_t bits = bits_at(type, &after_[place]);
    if (!tally.is_full() && bits != bits_at(type, &before_[place])) tally.add(bits);
  };
  const std::size_t above = after_.size() - size_of(type) - at;
  for (std::size_t away = stride; !tally.is_full() && away <= std::max(at, above); away += stride, --steps_left_) {
    if (away <= at) add(at - away);
    if (away <= above) add(at + away);
  }
  // At some stride, a few elements are sure to be alike by chance.
  const bool may_be_short = stride == size_of(type) || (has_structs_ && after_.size() < 2 * kLongRun * stride);
  if (tally.has_only_nonfinite(kLongRun)) return Column::unknown;
  if (tally.has_only_nonfinite(0)) return may_be_short && size_of(type) >= 4 ? Column::unknown : Column::mixed;
  const Column kind = tally.kind();
  return kind == Column::unknown && !may_be_short ? Column::mixed : kind;
}

ColumnGuess Columns::around(ElementType type, std::size_t at, bool tries_strides) {
  constexpr std::size_t kLargestStruct = 128;
  ColumnGuess best{Column::mixed, size_of(type)};
  if (steps_left_ <= 0) return {Column::unknown, size_of(type)};
  for (std::size_t stride = size_of(type); stride <= (tries_strides ? kLargestStruct : size_of(type));
       stride += size_of(type)) {
    const Column kind = along(type, at, stride);
    // Floats at this stride are other members, if a multiple of it finds a long run of these bits alone.
    const bool is_own_member = has_structs_ && best.kind == Column::floats && kind == Column::unknown &&
                               stride % best.stride == 0 && after_.size() >= 2 * kLongRun * stride;
    if (is_own_member) return {kind, stride};
    if (kind > best.kind) best = {kind, stride};
    if (best.kind == Column::floats && !has_structs_) break;
  }
  return best;
}

bool are_floats(ElementType type, ByteView values) {
  Tally tally{type};
  for (std::size_t at = 0; at + size_of(type) <= values.size() && !tally.is_full(); at += size_of(type))
    tally.add(bits_at(type, &values[at]));
  return tally.kind() >= Column::unknown;
}

}  // namespace reprise::numeric
