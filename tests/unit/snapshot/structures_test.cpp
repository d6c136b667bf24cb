#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <random>

#include "capture/write/chunk_table.hpp"
#include "record/journal/recycling_queue.hpp"
#include "replay/code/modules.hpp"
#include "snapshot/slot_allocator.hpp"

namespace reprise::test {
namespace {

TEST(SlotAllocator, NeverHandsOutASlotTwiceAndEndsEmpty) {
  constexpr std::uint32_t kCapacity = 300;
  std::mt19937 random{1};
  snapshot::SlotAllocator slots{kCapacity};
  std::vector<bool> taken(kCapacity);
  std::vector<std::pair<std::uint32_t, std::uint32_t>> live;
  for (int step = 0; step < 5000 || !live.empty(); ++step) {
    const std::uint32_t count = 1 + random() % 20;
    if (const auto first = step < 5000 && random() % 5 < 3 ? slots.allocate(count) : std::nullopt) {
      ASSERT_LE(*first + count, slots.end());
      for (std::uint32_t slot = *first; slot < *first + count; ++slot) ASSERT_FALSE(taken.at(slot));
      std::fill_n(taken.begin() + *first, count, true);
      live.emplace_back(*first, count);
    } else if (!live.empty()) {
      std::swap(live[random() % live.size()], live.back());
      slots.release(live.back().first, live.back().second);
      std::fill_n(taken.begin() + live.back().first, live.back().second, false);
      live.pop_back();
    }
  }
  EXPECT_EQ(slots.end(), 0);
  EXPECT_FALSE(slots.allocate(kCapacity + 1));
}

TEST(ChunkTable, AgreesWithAMapEvenWhenHashesCrowd) {
  std::mt19937_64 random{3};
  capture::ChunkTable table;
  std::map<Hash, capture::ChunkPlace> model;
  for (std::uint32_t step = 0; step < 20'000; ++step) {
    const Hash hash{step % 4 == 0 ? ~(random() % 20) : random(), 1 + random() % 20};
    ASSERT_EQ(table.contains(hash), model.contains(hash));
    table.add({hash, 0, step});
    model.try_emplace(hash, capture::ChunkPlace{hash, 0, step});
  }
  std::vector<capture::ChunkPlace> expected;
  expected.reserve(model.size());
  for (const auto& [hash, place] : model) expected.push_back(place);
  EXPECT_EQ(table.sorted(), expected);
}

TEST(RecyclingQueue, KeepsTheOrderOfWhatIsPushedWhileItIsRead) {
  std::mt19937 random{5};
  interpose::RecyclingQueue<std::size_t> queue;
  std::mutex mutex;
  std::unique_lock lock{mutex};
  std::size_t pushed = 0;
  std::size_t read = 0;
  for (int step = 0; step < 500 || !queue.empty(); ++step) {
    for (std::size_t burst = step < 500 ? random() % 110 : 0; burst != 0; --burst) queue.push(pushed++);
    queue.read_batch(lock, [&](const std::list<std::size_t>& batch) {
      ASSERT_FALSE(lock.owns_lock());
      for (const std::size_t item : batch) {
        EXPECT_EQ(item, read++);
        if (random() % 8 == 0) queue.push(pushed++);
      }
    });
    ASSERT_TRUE(lock.owns_lock());
    ASSERT_EQ(queue.size(), pushed - read);
  }
}

TEST(RecyclingQueue, LeavesAFewSpentItemsForLaterPushesToDestroy) {
  using Queue = interpose::RecyclingQueue<std::shared_ptr<int>>;
  const auto counted = std::make_shared<int>();
  Queue queue;
  std::mutex mutex;
  std::unique_lock lock{mutex};
  const auto alive_after_passing = [&](std::size_t count, const std::shared_ptr<int>& item) {
    for (; count != 0; --count) queue.push(std::shared_ptr{item});
    while (!queue.empty()) queue.read_batch(lock, [](const auto&) {});
    return counted.use_count() - 1;
  };
  EXPECT_EQ(alive_after_passing(10, counted), 10);
  EXPECT_EQ(alive_after_passing(4, nullptr), 6);
  EXPECT_LT(alive_after_passing(10'000, counted), Queue::kMostSpent + Queue::kBatch);
}

TEST(WordSwap, ChainsAreClosedSoThatTheSwapCanBeUndone) {
  EXPECT_EQ(replay::close_swap({{1, 2}, {2, 3}, {7, 8}, {10, 11}, {11, 10}}),
            (replay::WordSwap{{1, 2}, {2, 3}, {3, 1}, {7, 8}, {8, 7}, {10, 11}, {11, 10}}));
  EXPECT_THROW(replay::close_swap({{1, 5}, {2, 5}}), Error);
}

}  // namespace
}  // namespace reprise::test
