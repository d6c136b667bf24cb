#include "record/tensors/block_table.hpp"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace reprise::interpose {
namespace {

bool is_dead(const SharedBlock& block) { return !block->is_live; }

}  // namespace

std::unique_lock<std::mutex> BlockTable::lock_up_to_date() {
  std::unique_lock lock{mutex_};
  if (later_.empty()) return lock;
  keep_last_news();
  for (const News& news : later_)
    if (news.size == 0) remove_locked(news.address, 1, news.next_launch);
  for (const auto& [address, size, next_launch, stream] : std::exchange(later_, {}))
    if (size != 0) add_locked({address, size, next_launch, {}, stream, true, true});
  return lock;
}

// At each address.
void BlockTable::keep_last_news() {
  std::vector<std::uint64_t> seen(std::bit_ceil(2 * later_.size()));
  auto kept = later_.end();
  for (const News& news : std::views::reverse(later_)) {
    std::size_t slot = news.address * 0x9e3779b97f4a7c15 >> 32;
    while (seen[slot &= seen.size() - 1] != 0 && seen[slot] != news.address) ++slot;
    if (std::exchange(seen[slot], news.address) == 0) *--kept = news;
  }
  later_.erase(later_.begin(), kept);
}

// Between two calls our memory has left the caches, so a lookup would cost more than a share of one pass over many.
void BlockTable::note_for_later(const News& news) {
  constexpr std::size_t kSpare = 4096;
  const std::lock_guard lock{mutex_};
  later_.push_back(news);
  if (news.address < lowest_) lowest_ = news.address;
  if (news.address + news.size > highest_) highest_ = news.address + news.size;
  if (later_.size() < most_later_) return;
  keep_last_news();
  most_later_ = 3 * later_.size() + kSpare;
}

std::vector<SharedBlock> BlockTable::all() {
  const auto lock = lock_up_to_date();
  const auto blocks = std::views::values(live_);
  return {blocks.begin(), blocks.end()};
}

SharedBlock BlockTable::add(const LiveBlock::Facts& facts) {
  const auto lock = lock_up_to_date();
  return add_locked(facts);
}

SharedBlock BlockTable::add_locked(const LiveBlock::Facts& facts) {
  constexpr std::size_t kSpare = 64;
  remove_locked(facts.address, facts.size, facts.next_launch);
  auto block = std::make_shared<LiveBlock>(next_id_++, facts);
  live_.emplace(facts.address, block);
  if (changes_.allocated.size() > 2 * live_.size() + kSpare) std::erase_if(changes_.allocated, is_dead);
  changes_.allocated.push_back(block);
  lowest_ = std::min(lowest_.load(), facts.address);
  highest_ = std::max(highest_.load(), block->end());
  return block;
}

void BlockTable::remove(std::uint64_t address, std::uint64_t size, std::uint64_t next_launch) {
  const auto lock = lock_up_to_date();
  remove_locked(address, size, next_launch);
}

void BlockTable::remove_locked(std::uint64_t address, std::uint64_t size, std::uint64_t next_launch) {
  for (auto next = live_.lower_bound(address + size); next != live_.begin() && std::prev(next)->second->end() > address;
       next = live_.erase(std::prev(next))) {
    const SharedBlock& block = std::prev(next)->second;
    block->freed_before = next_launch;
    block->is_live = false;
    if (block->is_logged) changes_.freed.emplace_back(block, next_launch);
  }
}

SharedBlock BlockTable::holding(std::uint64_t address) {
  const auto lock = lock_up_to_date();
  const auto next = live_.upper_bound(address);
  return next != live_.begin() && std::prev(next)->second->holds(address) ? std::prev(next)->second : nullptr;
}

BlockTable::Changes BlockTable::take_changes() {
  const auto lock = lock_up_to_date();
  std::erase_if(changes_.allocated, is_dead);
  for (const SharedBlock& block : changes_.allocated) block->is_logged = true;
  return std::exchange(changes_, {});
}

}  // namespace reprise::interpose
