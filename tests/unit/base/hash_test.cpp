#include <gmock/gmock.h>

#include <random>
#include <set>

#include "base/hash.hpp"

namespace reprise::test {
namespace {

std::vector<std::uint32_t> random_words(std::mt19937& random, std::size_t count) {
  std::vector<std::uint32_t> words(count);
  for (std::uint32_t& word : words) word = random();
  return words;
}

Hash hash_of(const std::vector<std::uint32_t>& words) { return hash_bytes(std::as_bytes(std::span{words})); }

TEST(Hash, ThePermutationIsPhilox) {
  // Random123's known answer for seven rounds, with a counter and key of zero.
  const Word word = philox({0, 0, 0, 0}, 0);
  EXPECT_THAT((std::array{word.x, word.y, word.z, word.w}),
              testing::ElementsAre(0x5f6fb709, 0x0d893f64, 0x4f121f81, 0x4f730a48));
}

TEST(Hash, MatchesTheExampleInTheFormatsSpecification) {
  EXPECT_EQ(to_hex(object_bytes(hash_bytes(bytes_of("record and replay")))), "f20083424289261ed9b959976a301bb2");
}

TEST(Hash, ZerosHashToZeroAndPaddingChangesNothing) {
  EXPECT_TRUE(hash_bytes(Bytes(kChunkSize)).is_zero());
  std::mt19937 random{1};
  for (std::size_t size = 1; size < 70; ++size) {
    Bytes bytes(size, static_cast<std::byte>(1 + random() % 255));
    const Hash unpadded = hash_bytes(bytes);
    bytes.resize(size + random() % 100);
    EXPECT_FALSE(unpadded.is_zero());
    EXPECT_EQ(hash_bytes(bytes), unpadded);
  }
}

TEST(Hash, EachFlippedBitChangesAboutHalfOfIt) {
  std::mt19937 random{2};
  auto words = random_words(random, 64);
  const Hash original = hash_of(words);
  for (std::size_t bit = 0; bit < words.size() * 32; ++bit) {
    words[bit / 32] ^= 1U << bit % 32;
    const Hash changed = hash_of(words);
    words[bit / 32] ^= 1U << bit % 32;
    EXPECT_NEAR(std::popcount(changed.low ^ original.low) + std::popcount(changed.high ^ original.high), 64, 30);
  }
}

TEST(Hash, SwappedWordsAndPairedSignFlipsChangeIt) {
  std::mt19937 random{3};
  for (const bool constant : {false, true}) {
    auto words = constant ? std::vector<std::uint32_t>(4096, 0x3f800000) : random_words(random, 4096);
    std::set<Hash> seen{hash_of(words)};
    for (int trial = 0; trial < 500; ++trial) {
      const std::size_t first = random() % 512 * 4;
      const std::size_t second = 2048 + random() % 512 * 4;
      if (!constant && trial % 2 == 0) {
        std::swap_ranges(&words[first], &words[first + 4], &words[second]);
      } else {
        words[first] ^= 0x80000000;
        words[second] ^= 0x80000000;
      }
      EXPECT_TRUE(seen.insert(hash_of(words)).second);
    }
  }
}

TEST(Hash, ConstantFillsOfEveryLengthDiffer) {
  std::set<Hash> seen{Hash{}};
  for (int value = 1; value < 256; ++value)
    for (const std::size_t size : {1, 16, 32, 4096, 65536})
      EXPECT_TRUE(seen.insert(hash_bytes(Bytes(size, static_cast<std::byte>(value)))).second);
}

}  // namespace
}  // namespace reprise::test
