#include "diff/compare/element_ranges.hpp"

namespace reprise::diff {

std::uint64_t ElementRanges::rank(std::uint64_t element) const {
  const std::uint64_t sign = std::uint64_t{1} << (bits_ - 1);
  return (element & sign) != 0 ? lane(~element, 0) : element | sign;
}

void ElementRanges::widen(std::uint64_t address, ByteView reference, ByteView good) {
  std::vector<Range>& ranges = pieces_.at(address);
  ranges.reserve(aligned_words(address, reference));
  for (std::size_t index = ranges.size(); index < aligned_words(address, reference); ++index)
    ranges.push_back({aligned_word(address, reference, index), aligned_word(address, reference, index)});
  each_unequal_word(address, reference, good, [&](std::size_t index, std::uint64_t /*first*/, std::uint64_t word) {
    auto& [low, high] = ranges[index];
    for (unsigned shift = 0; shift < 64; shift += bits_) {
      const std::uint64_t element = lane(word, shift);
      if (rank(element) < rank(lane(low, shift))) low ^= (lane(low, shift) ^ element) << shift;
      if (rank(element) > rank(lane(high, shift))) high ^= (lane(high, shift) ^ element) << shift;
    }
  });
}

void ElementRanges::each_outside(std::uint64_t address, ByteView reference, ByteView result,
                                 const std::function<void(std::uint64_t, std::uint64_t, Range)>& visit) const {
  const auto piece = pieces_.find(address);
  each_unequal_word(address, reference, result, [&](std::size_t index, std::uint64_t first, std::uint64_t word) {
    const Range packed = piece == pieces_.end() ? Range{first, first} : piece->second[index];
    for (unsigned shift = 0; shift < 64; shift += bits_) {
      const std::uint64_t element = lane(word, shift);
      const Range range{lane(packed.low, shift), lane(packed.high, shift)};
      if (rank(element) < rank(range.low) || rank(element) > rank(range.high))
        visit(address / 8 * 8 + 8 * index + shift / 8, element, range);
    }
  });
}

void ElementRanges::each_that_varies(const std::function<void(Range)>& visit) const {
  for (const auto& [address, ranges] : pieces_)
    for (const auto [low, high] : ranges)
      for (unsigned shift = 0; shift < 64 && low != high; shift += bits_)
        if (lane(low, shift) != lane(high, shift)) visit({lane(low, shift), lane(high, shift)});
}

}  // namespace reprise::diff
