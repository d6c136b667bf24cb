#include <gmock/gmock.h>

#include <bitset>
#include <random>

#include "base/byte_set.hpp"

namespace reprise::test {
namespace {

constexpr std::uint64_t kBase = 0x7f00'0000'0000;
using ByteModel = std::bitset<1024>;

ByteModel model_of(const ByteSet& set) {
  ByteModel model;
  set.each_range([&](std::uint64_t start, std::uint64_t size) {
    for (std::uint64_t at = start; at < start + size; ++at) model.set(at - kBase);
  });
  return model;
}

// Ranges in any order, and strides.
std::pair<ByteSet, ByteModel> random_bytes(std::mt19937& random) {
  std::pair<ByteSet, ByteModel> both;
  for (std::uint64_t ranges = random() % 4; ranges-- > 0;) {
    const std::uint64_t size = 1 + random() % (random() % 2 == 0 ? 8 : 200);
    const std::uint64_t stride = random() % 2 == 0 ? 1000 : size << (1 + random() % 3);
    for (std::uint64_t start = random() % 700; start + size < 900; start += stride) {
      both.first.add(kBase + start, size);
      for (std::uint64_t at = start; at < start + size; ++at) both.second.set(at);
    }
  }
  return both;
}

TEST(ByteSets, BehaveAsABitForEachByte) {
  std::mt19937 random{22};
  for (int round = 0; round < 500; ++round) {
    const auto [one, one_bits] = random_bytes(random);
    const auto [other, other_bits] = random_bytes(random);
    ASSERT_EQ(model_of(one), one_bits);
    ASSERT_EQ(model_of(one | other), one_bits | other_bits);
    ASSERT_EQ(model_of(one & other), one_bits & other_bits);
    ASSERT_EQ(model_of(one - other), one_bits & ~other_bits);
    ASSERT_EQ((one - other) | (one & other), one) << "equal sets are stored alike";
    ASSERT_EQ(one.size(), one_bits.count());
    const std::uint64_t distance = random() % 100;
    ASSERT_EQ(model_of(one.moved_by(distance)), one_bits << distance);
    const std::uint64_t from = random() % 900;
    std::uint64_t next = from;
    while (next < one_bits.size() && !one_bits[next]) ++next;
    ASSERT_EQ(one.first_from(kBase + from).value_or(kBase + one_bits.size()), kBase + next);
    if (one.empty()) continue;
    ASSERT_TRUE(one_bits[one.end() - 1 - kBase] && (one_bits >> (one.end() - kBase)).none());
  }
}

TEST(ByteSets, StoreARangeOrARegularStrideInTwoSteps) {
  EXPECT_EQ(ByteSet::of_range(kBase, std::uint64_t{70} << 30).steps().size(), 2);
  ByteSet strided;
  for (std::uint64_t at = 0; at < 1 << 16; at += 8) strided.add(kBase + at, 4);
  EXPECT_EQ(strided.steps().size(), 2);
}

}  // namespace
}  // namespace reprise::test
