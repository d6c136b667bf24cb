#pragma once

#include <functional>
#include <map>

#include "base/bytes.hpp"

namespace reprise::diff {

// The aligned 8 bytes with that index, with zeros for those that lie outside the view.
inline std::uint64_t aligned_word(std::uint64_t address, ByteView bytes, std::size_t index) {
  const auto offset = static_cast<std::int64_t>(8 * index - address % 8);
  std::uint64_t word = 0;
  if (offset >= 0 && offset + 8 <= std::ssize(bytes)) return std::memcpy(&word, bytes.data() + offset, 8), word;
  const std::int64_t start = std::max<std::int64_t>(offset, 0);
  const std::int64_t end = std::min(offset + 8, static_cast<std::int64_t>(bytes.size()));
  std::memcpy(reinterpret_cast<std::byte*>(&word) + (start - offset), &bytes[start], end - start);
  return word;
}

inline std::size_t aligned_words(std::uint64_t address, ByteView bytes) { return (address % 8 + bytes.size() + 7) / 8; }

// Calls visit(index, first, second) for each of those in which two views of `address` differ.
template <class Visit>
void each_unequal_word(std::uint64_t address, ByteView first, ByteView second, const Visit& visit) {
  for (std::size_t index = 0, count = aligned_words(address, first); index < count; ++index) {
    const std::uint64_t one = aligned_word(address, first, index);
    const std::uint64_t other = aligned_word(address, second, index);
    if (one != other) visit(index, one, other);
  }
}

// For each element of a buffer of floats of one width, the least and the greatest value that good runs gave it.
class ElementRanges {
 public:
  struct Range {
    std::uint64_t low;  // the bits of a float
    std::uint64_t high;
  };

  explicit ElementRanges(unsigned bits) : bits_{bits} {}

  void add_piece(std::uint64_t address) { pieces_[address]; }
  // Several threads may call it for different pieces. A piece of the buffer is known by its address, and always comes
  // with the same reference, which is a good run too.
  void widen(std::uint64_t address, ByteView reference, ByteView good);

  // Calls visit(address, bits, range) for each element of `result` that lies outside its range.
  void each_outside(std::uint64_t address, ByteView reference, ByteView result,
                    const std::function<void(std::uint64_t, std::uint64_t, Range)>& visit) const;
  void each_that_varies(const std::function<void(Range)>& visit) const;

 private:
  std::uint64_t lane(std::uint64_t word, unsigned shift) const { return word << (64 - bits_ - shift) >> (64 - bits_); }
  // Greater for a greater float.
  std::uint64_t rank(std::uint64_t element) const;

  unsigned bits_;
  std::map<std::uint64_t, std::vector<Range>> pieces_;  // packed into words, as the elements are
};

}  // namespace reprise::diff
