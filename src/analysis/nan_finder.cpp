#include "analysis/nan_finder.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/thread.hpp"
#include "numeric/arithmetic.hpp"
#include "numeric/columns.hpp"

namespace reprise::analysis {
namespace {

using numeric::Certainty;
using numeric::Column;
using numeric::ElementType;

// The NaN that a GPU's arithmetic makes has the bits of the largest integer of its size.
bool is_largest_integer(ElementType type, std::uint64_t bits) { return bits == sign_bit(type) - 1; }

// A workspace of ints may hold floats too.
bool is_declared_as_words(const numeric::TypeHints& hints) {
  return (hints.declared == ElementType::i32 || hints.declared == ElementType::u32) && !hints.may_hold_others &&
         !hints.may_carry_floats && !hints.is_of_tensor;
}

class NanFinder {
 public:
  NanFinder(const numeric::TypeHints& hints, const numeric::TypeGuess& guess, numeric::NonFiniteKinds kinds,
            ByteView values, const std::function<Bytes()>& read_earlier)
      : hints_{hints},
        guess_{guess},
        own_{part_of(guess.type)},
        kinds_{kinds},
        values_{values},
        read_earlier_{read_earlier} {}

  NanMatch run() {
    using enum ElementType;
    const numeric::TypeSet types = searched_types(hints_, guess_);
    const auto is_searched = [&](ElementType type) { return (types & numeric::type_set({type})).any(); };
    if (is_searched(own_)) search(own_);
    for (const ElementType type : {f64, f32, bf16, f16, f8e4m3, f8e5m2})
      if (best_.evidence != Evidence::sure && type != own_ && is_searched(type)) search(type);
    return best_;
  }

 private:
  // What a launch writes beyond a pointer to const, it reached in another way, so the signature says little of it.
  bool is_stated() const {
    return guess_.certainty == Certainty::given || (guess_.is_stated() && !hints_.may_hold_others);
  }
  bool is_named() const { return guess_.certainty == Certainty::name && hints_.is_telling && !hints_.has_structs; }

  bool is_wanted(ElementType type, std::size_t at) {
    const std::uint64_t bits = bits_at(type, &values_[at]);
    const double value = value_of(type, bits);
    if (!kinds_.holds(value)) return false;
    const bool is_known = type == own_ && (is_stated() || (size_of(type) == 1 && is_named()));
    // The two 8-bit types are easily confused, and agree on this NaN alone.
    const bool is_likely = std::isinf(value) ? size_of(type) > 1 || type == own_
                           : size_of(type) == 1 || (size_of(type) == 2 && type != own_) ? is_largest_integer(type, bits)
                                                                                        : is_usual_nan(type, bits);
    if (!is_known && (!is_likely || (type != own_ && ends_larger_integer(type, at)))) return false;
    if (earlier_.empty()) earlier_ = read_earlier_();
    return bits != bits_at(type, &earlier_[at]);
  }

  bool ends_larger_integer(ElementType type, std::size_t at) const {
    const std::size_t size = size_of(type);
    const auto is_all_ones = [](std::byte byte) { return byte == std::byte{0xff}; };
    return size < 8 && at % (2 * size) != 0 && is_largest_integer(type, bits_at(type, &values_[at])) &&
           std::ranges::all_of(values_.subspan(at - size, size), is_all_ones) && (size < 4 || size_of(own_) == 8);
  }

  Evidence evidence_for(ElementType type, std::uint64_t bits, Column column) const {
    if (is_declared_as_words(hints_) && type != own_)
      return column == Column::floats ? Evidence::doubtful : Evidence::none;
    if (type != own_) {
      if (column == Column::floats) return size_of(type) >= 4 ? Evidence::sure : Evidence::doubtful;
      // A struct's member may hold floats of very different sizes.
      if (column == Column::mixed && hints_.has_structs && !hints_.is_telling && size_of(type) >= 4)
        return Evidence::doubtful;
      return column == Column::unknown && !is_named() ? Evidence::doubtful : Evidence::none;
    }
    if (size_of(type) == 1) return guess_.certainty == Certainty::name ? Evidence::sure : Evidence::doubtful;
    if (column == Column::floats) return Evidence::sure;
    if (column == Column::integers) return Evidence::none;
    if (!is_largest_integer(type, bits) && (size_of(type) >= 4 || column == Column::unknown)) return Evidence::sure;
    if (hints_.has_structs) return Evidence::doubtful;
    return guess_.could_be_integers || hints_.may_hold_others ? Evidence::plausible : Evidence::sure;
  }

  void search(ElementType type) {
    constexpr std::size_t kSameColumn = 4;
    if (!may_hold(type, kinds_, values_)) return;
    const std::size_t size = size_of(type);
    std::optional<numeric::Columns> columns;
    std::size_t run = 0;
    for (std::size_t at = 0; at + size <= values_.size() && best_.evidence != Evidence::sure; at += size) {
      run = is_wanted(type, at) ? run + 1 : 0;
      if (run == 0 || run > kSameColumn) continue;
      // Arithmetic never makes the NaN that has the bits of -1, but programs keep integers among declared floats.
      const bool may_be_minus_one =
          guess_.certainty > Certainty::tensor && size >= 4 && sign_extended(type, bits_at(type, &values_[at])) == -1;
      if (type == own_ && (is_stated() || is_named()) && !may_be_minus_one) return note(Evidence::sure, type, at, size);
      if (!columns) columns.emplace(earlier_, values_, hints_.has_structs);
      const auto [column, stride] = columns->around(type, at, size > 1 || hints_.has_structs);
      const Evidence evidence = may_be_minus_one && type == own_ && is_stated()
                                    ? Evidence::doubtful
                                    : evidence_for(type, bits_at(type, &values_[at]), column);
      if (evidence > best_.evidence) note(evidence, type, at, stride);
    }
  }

  void note(Evidence evidence, ElementType type, std::size_t first, std::size_t stride) {
    best_ = {evidence, type == own_ ? guess_ : numeric::TypeGuess{type, Certainty::values}, first,
             value_text(type, &values_[first]), std::isnan(value_of(type, bits_at(type, &values_[first])))};
    for (std::size_t at = first; at + size_of(type) <= values_.size(); at += stride) best_.count += is_wanted(type, at);
  }

  const numeric::TypeHints& hints_;
  const numeric::TypeGuess& guess_;
  ElementType own_;
  numeric::NonFiniteKinds kinds_;
  ByteView values_;
  const std::function<Bytes()>& read_earlier_;
  Bytes earlier_;
  NanMatch best_;
};

}  // namespace

numeric::TypeSet possible_types(const numeric::TypeHints& hints) {
  using enum ElementType;
  numeric::TypeSet types = numeric::type_set(hints.mentioned);
  if (hints.declared) types |= numeric::type_set({*hints.declared});
  if (is_declared_as_words(hints)) types |= numeric::type_set({f32});
  if (hints.declared && !hints.may_hold_others && !hints.may_carry_floats) return types;
  types |= numeric::type_set({f64, f32, f16, bf16});
  if (!hints.is_telling || hints.has_structs) types |= numeric::type_set({f8e4m3, f8e5m2});
  return types;
}

numeric::TypeSet searched_types(const numeric::TypeHints& hints, const numeric::TypeGuess& guess) {
  const ElementType own = part_of(guess.type);
  if (guess.certainty == Certainty::given) return numeric::type_set({own});
  if (hints.has_no_floats && !guess.is_stated() && guess.could_be_integers) return {};
  // The narrower a type, the more often its NaN turns up by chance in others.
  const auto may_hold = [&](ElementType type) {
    const bool is_mentioned = std::ranges::count(hints.mentioned, type) != 0;
    if (type == own) return size_of(type) > 1 || is_mentioned || guess.is_stated() || !hints.is_telling;
    if (guess.is_stated() && !hints.may_hold_others && !hints.may_carry_floats)
      return type == ElementType::f32 && is_declared_as_words(hints);
    if (guess.is_stated() && size_of(type) == 1) return is_mentioned;
    if (own == ElementType::u16 && !hints.may_hold_others) return size_of(type) == 2;
    if (size_of(type) >= 4) return true;
    if (hints.is_telling && !hints.has_structs && !is_mentioned) return false;
    if (size_of(type) == 2) return !is_floating(own) || hints.has_structs || hints.may_hold_others;
    return size_of(own) == 1 ? own != ElementType::boolean

                             : is_mentioned && hints.has_structs;
  };
  numeric::TypeSet types;
  for (std::size_t type = 0; type < types.size(); ++type) types[type] = may_hold(static_cast<ElementType>(type));
  return types;
}

NanMatch look_in(const numeric::TypeHints& hints, const numeric::TypeGuess& guess, numeric::NonFiniteKinds kinds,
                 ByteView values, const std::function<Bytes()>& read_earlier) {
  return NanFinder{hints, guess, kinds, values, read_earlier}.run();
}

NanMatch nans_in(ByteView bytes, std::optional<ElementType> type) {
  constexpr numeric::NonFiniteKinds kNans{.nan = true};
  constexpr std::size_t kSampled = 1024;
  std::vector<NanMatch> found(round_up(bytes.size(), kChunkSize) / kChunkSize);
  parallel_for(found.size(), [&](std::size_t i) {
    const ByteView chunk = chunk_of(bytes, i);
    if (types_that_may_hold(kNans, chunk).none()) return;
    numeric::Sample sample{copy_of(chunk.first(std::min(kSampled, chunk.size())))};
    sample.known = sample.bytes.size();
    sample.bytes.resize(round_up(sample.known, 8));
    const auto guess = type ? numeric::TypeGuess{*type, Certainty::given} : guess_type({}, sample);
    found[i] = look_in({}, guess, kNans, chunk, [&] { return Bytes(chunk.size()); });
    found[i].offset += i * kChunkSize;
  });
  NanMatch surest;
  for (const NanMatch& one : found) {
    if (one.evidence == surest.evidence) surest.count += one.count;
    if (one.evidence > surest.evidence) surest = one;
  }
  return surest;
}

}  // namespace reprise::analysis
