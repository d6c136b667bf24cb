#include "replay/forward/affected_memory.hpp"

#include <gtest/gtest.h>

namespace reprise::replay {
namespace {

using Places = Dependencies::Places;

constexpr Dependencies::Origin kFirst{7, 1};
constexpr Dependencies::Origin kSecond{7, 2};

// A launch joins 1 and 2, a copy joins 2 and 3, another launch has 4 alone, and a later copy joins 1 and 5.
Dependencies four_operations() {
  return Dependencies{{{10, kFirst, {1, 2}}, {20, {}, {2, 3}}, {30, kSecond, {4}}, {40, {}, {1, 5}}}};
}

TEST(Dependencies, SourcesLieEarlierInTheLog) {
  EXPECT_EQ(four_operations().sources_of(3, 50), (Places{{1, 10}, {2, 20}, {3, 50}}));
  EXPECT_EQ(four_operations().sources_of(3, 15), (Places{{3, 15}}));
}

TEST(AffectedMemory, ItSpreadsToLaterOperationsAndEndsWhereItIsReplaced) {
  using Kind = Dependencies::Operation::Kind;
  const Dependencies flow{{{10, kSecond, {1}, {{100, 200}, {900, 1000}}},
                           {20, kFirst, {1}, {{100, 200}}},
                           {30, kSecond, {1}, {{200, 300}}},
                           {40, {}, {1}, {{400, 401}, {199, 200}}, Kind::copy},
                           {45, {}, {1}, {{100, 110}, {600, 610}}, Kind::copy},
                           {50, {}, {}, {{150, 250}}, Kind::new_block},
                           {60, kSecond, {1}, {{150, 250}, {700, 800}}}}};
  const AffectedMemory::Origins origins{{kFirst, {{5000, 6000}}}};
  AffectedMemory affected{flow.operations(), origins};
  EXPECT_TRUE(affected.advance(30).empty());
  EXPECT_FALSE(affected.affects_operation_at(30));
  EXPECT_TRUE(affected.overlaps({199, 201}) && affected.overlaps({5000, 5001}));
  EXPECT_FALSE(affected.overlaps({200, 1000}));
  const auto taken_over = affected.advance(60);
  ASSERT_EQ(taken_over.size(), 1U);
  EXPECT_EQ(std::pair(taken_over[0].start, taken_over[0].end), (std::pair<std::uint64_t, std::uint64_t>{150, 200}));
  EXPECT_TRUE(affected.overlaps({400, 401}) && affected.overlaps({149, 150}));
  EXPECT_FALSE(affected.overlaps({100, 110}) || affected.overlaps({150, 400}) || affected.overlaps({600, 800}));
}

}  // namespace
}  // namespace reprise::replay
