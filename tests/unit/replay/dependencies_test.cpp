#include "replay/forward/affected_memory.hpp"

#include <gtest/gtest.h>

namespace reprise::replay {
namespace {

using Places = Dependencies::Places;

// Kernel 7 joins 1 and 2, a copy joins 2 and 3, kernel 8 has 4 alone, and a later copy joins 1 and 5.
Dependencies four_operations() {
  return Dependencies{{{10, 7, {1, 2}}, {20, {}, {2, 3}}, {30, 8, {4}}, {40, {}, {1, 5}}}};
}

TEST(Dependencies, SourcesLieEarlierInTheLog) {
  EXPECT_EQ(four_operations().sources_of(3, 50), (Places{{1, 10}, {2, 20}, {3, 50}}));
  EXPECT_EQ(four_operations().sources_of(3, 15), (Places{{3, 15}}));
}

TEST(AffectedMemory, ItSpreadsToLaterOperationsAndEndsAtANewBlock) {
  using Kind = Dependencies::Operation::Kind;
  const Dependencies flow{{{10, 8, {1}, {{100, 200}, {900, 1000}}},
                           {20, 7, {1}, {{100, 200}}},
                           {30, 8, {1}, {{200, 300}}},
                           {40, {}, {1}, {{199, 200}, {400, 401}}},
                           {50, {}, {}, {{150, 250}}, Kind::new_block},
                           {60, 8, {1}, {{150, 250}, {700, 800}}}}};
  const AffectedMemory::Kernels kernels{{7, {{5000, 6000}}}};
  AffectedMemory affected{flow.operations(), kernels};
  EXPECT_TRUE(affected.advance(30).empty());
  EXPECT_FALSE(affected.affects_operation_at(30));
  EXPECT_TRUE(affected.overlaps({199, 201}) && affected.overlaps({5000, 5001}));
  EXPECT_FALSE(affected.overlaps({200, 1000}));
  EXPECT_EQ(affected.advance(60).size(), 1U);
  EXPECT_TRUE(affected.overlaps({400, 401}) && affected.overlaps({149, 150}));
  EXPECT_FALSE(affected.overlaps({150, 400}) || affected.overlaps({700, 800}));
  const auto leftovers = affected.leftovers_in({160, 1000});
  ASSERT_EQ(leftovers.size(), 1U);
  EXPECT_EQ(std::pair(leftovers[0].start, leftovers[0].end), (std::pair<std::uint64_t, std::uint64_t>{160, 200}));
}

}  // namespace
}  // namespace reprise::replay
