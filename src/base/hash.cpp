#include "base/hash.hpp"

namespace reprise {

Hash hash_bytes(ByteView bytes) {
  Word sum{};
  const std::size_t whole_words = bytes.size() / sizeof(Word);
  for (std::size_t index = 0; index < whole_words; ++index) {
    Word word;
    std::memcpy(&word, &bytes[index * sizeof word], sizeof word);
    sum = absorb(sum, word, static_cast<std::uint32_t>(index));
  }
  if (const ByteView rest = bytes.subspan(whole_words * sizeof(Word)); !rest.empty()) {
    Word word{};
    std::memcpy(&word, rest.data(), rest.size());
    sum = absorb(sum, word, static_cast<std::uint32_t>(whole_words));
  }
  return std::bit_cast<Hash>(sum);
}

}  // namespace reprise
