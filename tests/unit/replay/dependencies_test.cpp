#include "replay/forward/dependencies.hpp"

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

TEST(Dependencies, VariationSpreadsOnlyToLaterOperations) {
  Places varying{{2, 15}};
  four_operations().spread(varying, {8});
  EXPECT_EQ(varying, (Places{{2, 15}, {3, 20}, {4, 30}}));
  four_operations().spread(varying, {7});
  EXPECT_EQ(varying, (Places{{1, 10}, {2, 10}, {3, 20}, {4, 30}, {5, 40}}));
}

}  // namespace
}  // namespace reprise::replay
