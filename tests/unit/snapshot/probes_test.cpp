#include "probe/probes.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace reprise::test {
namespace {

TEST(Probes, CoverExactlyTheElementsOfAnyView) {
  std::mt19937 random{21};
  for (int round = 0; round < 300; ++round) {
    capture::Tensor view{1 << 20, numeric::ElementType::f16};
    for (std::uint64_t axes = random() % 5, stride = 1; view.shape.size() < axes;) {
      stride += random() % 2 * (random() % 3);
      view.shape.push_back(1 + random() % 7);
      view.strides.push_back(random() % 8 == 0 ? 0 : std::exchange(stride, stride * view.shape.back()));
    }
    if (round % 2 == 0) std::ranges::reverse(view.shape), std::ranges::reverse(view.strides);
    std::set<std::uint64_t> elements;
    for (std::uint64_t i = 0; i < view.elements(); ++i) elements.insert(view.address + view.offset_of(i));
    std::multiset<std::uint64_t> covered;
    for (const probe::Probe& one : probe::probes_for(view))
      for (std::uint64_t offset = 0; offset < one.size; offset += 2) covered.insert(one.address + offset);
    EXPECT_TRUE(std::ranges::equal(elements, covered)) << round;
  }
}

}  // namespace
}  // namespace reprise::test
