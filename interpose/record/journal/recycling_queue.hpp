#pragma once

#include <list>
#include <mutex>
#include <utility>

namespace reprise::interpose {

// Carries items from the program's threads to one reader, under the caller's lock.
//
// A thread of the program that finds a lock taken goes to sleep, which costs as much as logging dozens of launches. So
// the reader needs the lock only to relink lists. It also leaves the items that it has read for later pushes to
// overwrite, since freeing their memory would take the lock of the program's allocator.
template <class Item>
class RecyclingQueue {
 public:
  static constexpr std::size_t kBatch = 64;
  static constexpr std::size_t kMostSpent = 256;

  // The items of a batch count until all of them have been read.
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void push(Item&& item) {
    if (spent_.empty()) spent_.emplace_back();
    spent_.front() = std::move(item);
    pushed_.splice(pushed_.end(), spent_, spent_.begin());
    ++size_;
    // The reader's core had the next one last. It comes over while the program does other things.
    for (std::size_t at = 0; at < sizeof(Item) && !spent_.empty(); at += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const char*>(&spent_.front()) + at, 1);
  }

  // Gives `read` a list of the oldest few items, with the lock released.
  template <class Read>
  void read_batch(std::unique_lock<std::mutex>& lock, const Read& read) {
    taken_.splice(taken_.end(), pushed_);
    const bool has_enough_spent = spent_.size() >= kMostSpent;
    lock.unlock();
    std::list<Item> batch;
    while (batch.size() < kBatch && !taken_.empty()) batch.splice(batch.end(), taken_, taken_.begin());
    read(batch);
    const std::size_t count = batch.size();
    if (has_enough_spent) batch.clear();
    lock.lock();
    spent_.splice(spent_.begin(), batch);
    size_ -= count;
  }

  // For the reader.
  void clear() { *this = {}; }

 private:
  static constexpr std::size_t kCacheLine = 64;

  std::list<Item> pushed_;
  std::list<Item> taken_;  // the reader alone uses it
  std::list<Item> spent_;
  std::size_t size_ = 0;
};

}  // namespace reprise::interpose
