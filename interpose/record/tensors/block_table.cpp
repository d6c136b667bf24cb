#include "record/tensors/block_table.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace reprise::interpose {
namespace {

bool is_dead(const SharedBlock& block) { return !block->is_live; }

}  // namespace

std::unique_lock<std::mutex> BlockTable::lock_up_to_date() {
  std::unique_lock lock{mutex_};
  if (!later_.empty()) catch_up();
  return lock;
}

void BlockTable::catch_up() {
  std::vector<LiveBlock::Facts> added;
  for (const auto& [address, facts] : std::exchange(later_, {}))
    facts.size == 0 ? remove_locked(address, 1, facts.next_launch) : added.push_back(facts);
  std::ranges::sort(added, {}, [](const LiveBlock::Facts& facts) {
    return std::pair{facts.next_launch, facts.address};
  });
  for (const LiveBlock::Facts& facts : added) add_locked(facts);
}

void BlockTable::add_later(const LiveBlock::Facts& facts) {
  constexpr std::size_t kMostLater = 1 << 16;
  const std::lock_guard lock{mutex_};
  later_[facts.address] = facts;
  if (facts.address < lowest_) lowest_ = facts.address;
  if (facts.address + facts.size > highest_) highest_ = facts.address + facts.size;
  if (later_.size() == kMostLater) catch_up();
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
