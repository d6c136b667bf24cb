#include "numeric/nonfinite.hpp"

#include "numeric/arithmetic.hpp"

namespace reprise::numeric {
namespace {

// Without its sign, an infinity is followed by all the NaNs. Blocks have no branch, so that they are vectorised.
template <class Word>
bool has_magnitude_in(ByteView bytes, Word lowest, Word highest) {
  constexpr std::size_t kBlock = 1024;
  constexpr Word kAllButSign = std::numeric_limits<Word>::max() >> 1;
  for (std::size_t start = 0; start < bytes.size(); start += kBlock) {
    Word found = 0;
    const std::size_t count = std::min(kBlock, bytes.size() - start) / sizeof(Word);
    for (std::size_t i = 0; i < count; ++i) {
      Word word = 0;
      std::memcpy(&word, bytes.data() + start + i * sizeof word, sizeof word);
      word &= kAllButSign;
      found |= static_cast<Word>((word - lowest) | (highest - word)) ^ static_cast<Word>(~kAllButSign);
    }
    if (found > kAllButSign) return true;
  }
  return false;
}

}  // namespace

TypeSet type_set(const std::vector<ElementType>& types) {
  TypeSet set;
  for (const ElementType type : types)
    if (is_floating(type)) set.set(static_cast<std::size_t>(part_of(type)));
  return set;
}

TypeSet misaligned_types(std::uint64_t offset) {
  TypeSet set;
  for (std::size_t type = 0; type < set.size(); ++type)
    set[type] = offset % size_of(static_cast<ElementType>(type)) != 0;
  return set;
}

bool may_hold(ElementType type, NonFiniteKinds kinds, ByteView bytes) {
  const std::uint64_t last_nan = sign_bit(type) - 1;
  if (type == ElementType::f8e4m3) return kinds.nan && has_magnitude_in<std::uint8_t>(bytes, last_nan, last_nan);
  const std::uint64_t infinity = sign_bit(type) - (std::uint64_t{1} << mantissa_bits(type));
  const std::uint64_t lowest = kinds.inf || kinds.negative_inf ? infinity : infinity + 1;
  const std::uint64_t highest = kinds.nan ? last_nan : infinity;
  return size_of(type) == 8   ? has_magnitude_in<std::uint64_t>(bytes, lowest, highest)
         : size_of(type) == 4 ? has_magnitude_in<std::uint32_t>(bytes, lowest, highest)
         : size_of(type) == 2 ? has_magnitude_in<std::uint16_t>(bytes, lowest, highest)
                              : has_magnitude_in<std::uint8_t>(bytes, lowest, highest);
}

TypeSet types_that_may_hold(NonFiniteKinds kinds, ByteView bytes) {
  TypeSet set;
  for (std::size_t type = 0; type < set.size(); ++type)
    set[type] = may_hold(static_cast<ElementType>(type), kinds, bytes);
  return set;
}

}  // namespace reprise::numeric
