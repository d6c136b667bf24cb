#include <gmock/gmock.h>

#include <random>

#include "record/sites/range_sites.hpp"
#include "record/tensors/block_table.hpp"
#include "record/tensors/subdivision.hpp"

namespace reprise::interpose {
namespace {

TEST(TensorLayouts, EveryElementIsFoundAtItsOwnIndex) {
  using numeric::ElementType;
  for (const capture::Tensor& tensor : {capture::Tensor{4096, ElementType::bf16, {3, 4, 5}, {20, 5, 1}},
                                        {4096, ElementType::f32, {5, 1, 4}, {1, 77, 5}},
                                        {4096, ElementType::i64, {2, 3}, {24, 2}},
                                        {4096, ElementType::u8, {}, {}}}) {
    std::uint64_t found = 0;
    for (std::uint64_t byte = 4000; byte < 5000; ++byte) {
      const auto index = tensor.index_at(byte);
      if (!index) continue;
      std::uint64_t element = 0;
      for (std::size_t axis = 0; axis < index->size(); ++axis) element = element * tensor.shape[axis] + index->at(axis);
      EXPECT_EQ(tensor.address + tensor.offset_of(element), round_down(byte, size_of(tensor.dtype.value())));
      ++found;
    }
    EXPECT_EQ(found, tensor.elements() * size_of(tensor.dtype.value()));
  }
  EXPECT_FALSE((capture::Tensor{0, ElementType::u8, {1ULL << 40, 1ULL << 40}, {0, 0}}.is_possible()));
  EXPECT_FALSE((capture::Tensor{0, ElementType::u8, {0}, {1}}.is_possible()));
}

// What a journal would hold.
class Subdividing : public testing::Test {
 protected:
  static constexpr std::uint64_t kStart = 1 << 30;
  static constexpr std::uint64_t kMapping = 1 << 16;

  void map(std::uint32_t id, std::uint32_t physical) {
    capture::Allocation mapping{id, 0, capture::MemoryKind::mapped, kStart + id * kMapping, kMapping};
    mapping.physical = physical;
    live_[mapping.address] = mapping;
    subdivision_.add(mappings_[id] = mapping);
  }

  // Returns the end of the memory, which must have no holes.
  std::uint64_t follow() {
    for (const auto& [context, replacement] : subdivision_.take_replacements()) {
      for (const capture::Allocation& gone : replacement.gone)
        EXPECT_EQ(live_.extract(gone.address).mapped().id, gone.id);
      for (const auto& [id, come] : replacement.come) EXPECT_TRUE(live_.emplace(come.address, come).second);
    }
    std::uint64_t end = kStart;
    for (const auto& [address, allocation] : live_) EXPECT_EQ(std::exchange(end, address + allocation.size), address);
    return end;
  }

  Subdivision subdivision_{100};
  std::map<std::uint32_t, capture::Allocation> mappings_;
  std::map<std::uint64_t, capture::Allocation> live_;
};

TEST_F(Subdividing, PartsAlwaysCoverTheMemoryAndEachBlockIsOne) {
  std::mt19937_64 random{1};  // NOLINT(bugprone-random-generator-seed)
  for (std::uint32_t id = 0; id < 4; ++id) map(id, id);
  for (int round = 0; round < 500; ++round) {
    const std::uint64_t start = kStart + 512 * (random() % 384);
    const std::uint64_t size = 1 + random() % kMapping;
    subdivision_.cut_out(start, size);
    ASSERT_EQ(follow(), kStart + 4 * kMapping);
    ASSERT_EQ(live_.at(start).size, size);
  }
  subdivision_.remove(mappings_[1]);
  EXPECT_EQ(follow(), kStart + 4 * kMapping);
  EXPECT_EQ(live_.at(kStart + kMapping).id, 1);
}

TEST_F(Subdividing, MemoryIsWholeAgainWithAnAliasOrTooManyParts) {
  map(0, 0);
  subdivision_.cut_out(kStart, 100);
  map(1, 0);
  map(2, 2);
  follow();
  EXPECT_EQ(live_.size(), 3);
  for (std::uint64_t block = 0; block < 100; ++block) subdivision_.cut_out(kStart + 2 * kMapping + 512 * block, 8);
  follow();
  EXPECT_TRUE(subdivision_.has_given_up());
  EXPECT_EQ(live_.size(), 3);
}

TEST(XlaRanges, GiveTheOperationAndTheUsersLine) {
  EXPECT_EQ(xla_operation("Thunk:#name=layer/tanh,hlo_op=fusion.3#"), "layer/tanh");
  EXPECT_EQ(xla_operation("Thunk:#name=,hlo_op=fusion.3,unique_hlo_op_id=7#"), "fusion.3");
  EXPECT_EQ(xla_user_line("\n/a/train.py:9:2[&lt;module&gt;]\n- /a/my model.py:23:4[forward]\n"
                          "-- /env/site-packages/flax/linear.py:5:1[call] dot_general\n"),
            (capture::PythonLine{"/a/my model.py", 23, "forward"}));
  EXPECT_EQ(xla_user_line("\n- train.py:9[&lt;module&gt;] sin\n"), (capture::PythonLine{"train.py", 9, "<module>"}));
  EXPECT_EQ(xla_user_line("\n[error]\n-\n:\n- :"), std::nullopt);
}

TEST(BlockTable, NewsThatIsKeptForLaterGivesTheSameBlocks) {
  std::mt19937 random{19};
  BlockTable at_once;
  BlockTable later;
  const auto places = [](BlockTable& table) {
    std::vector<std::array<std::uint64_t, 3>> found;
    for (const auto& block : table.all())
      found.push_back({block->facts.address, block->facts.size, block->facts.next_launch});
    return found;
  };
  for (std::uint64_t step = 0; step < 30'000; ++step) {
    const std::uint64_t address = 512 * (1 + random() % 300);
    if (const auto old = at_once.holding(address)) {
      at_once.remove(old->facts.address, 1, step);
      later.note_for_later({old->facts.address, 0, step});
    } else {
      const std::uint64_t size = at_once.holding(address + 512) ? 100 : 100 + 512 * (random() % 2);
      at_once.add({address, size, step});
      later.note_for_later({address, size, step});
    }
    if (step % 9973 == 0) {
      ASSERT_EQ(places(later), places(at_once));
    }
  }
}

}  // namespace
}  // namespace reprise::interpose
