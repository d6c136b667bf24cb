#include "record/tensors/block_table.hpp"

#include <utility>

namespace reprise::interpose {
namespace {

bool is_dead(const SharedBlock& block) { return !block->is_live; }

}  // namespace

SharedBlock BlockTable::add(const LiveBlock::Facts& facts) {
  constexpr std::size_t kSpare = 64;
  const std::lock_guard lock{mutex_};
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
  const std::lock_guard lock{mutex_};
  remove_locked(address, size, next_launch);
}

void BlockTable::remove_locked(std::uint64_t address, std::uint64_t size, std::uint64_t next_launch) {
  for (auto next = live_.lower_bound(address + size); next != live_.begin() && std::prev(next)->second->end() > address;
       next = live_.erase(std::prev(next))) {
    const SharedBlock& block = std::prev(next)->second;
    block->is_live = false;
    if (block->is_logged) changes_.freed.emplace_back(block, next_launch);
  }
}

SharedBlock BlockTable::holding(std::uint64_t address) {
  const std::lock_guard lock{mutex_};
  const auto next = live_.upper_bound(address);
  return next != live_.begin() && std::prev(next)->second->holds(address) ? std::prev(next)->second : nullptr;
}

BlockTable::Changes BlockTable::take_changes() {
  const std::lock_guard lock{mutex_};
  std::erase_if(changes_.allocated, is_dead);
  for (const SharedBlock& block : changes_.allocated) block->is_logged = true;
  return std::exchange(changes_, {});
}

}  // namespace reprise::interpose
