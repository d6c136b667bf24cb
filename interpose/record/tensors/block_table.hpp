#pragma once

#include <map>
#include <vector>

#include "capture/format/records.hpp"
#include "record/tensors/live_block.hpp"

namespace reprise::interpose {

// The blocks that are live, and how they have changed. It must be kept from the start, whatever is selected.
// Thread-safe; it waits for nothing.
class BlockTable {
 public:
  // It takes the place of any that it overlaps.
  SharedBlock add(const LiveBlock::Facts& facts);
  // Those that overlap the range.
  void remove(std::uint64_t address, std::uint64_t size, std::uint64_t next_launch);
  // Those two for an early block of a pool, while nothing is likely to ask. Most such blocks are then never made.
  struct News {
    std::uint64_t address;
    std::uint64_t size;  // 0 if it is freed
    std::uint64_t next_launch;
    const void* stream = nullptr;
  };
  void note_for_later(const News& news);
  std::vector<SharedBlock> all();
  SharedBlock holding(std::uint64_t address);
  // No block lies outside it.
  capture::AddressRange extent() const { return {lowest_, highest_}; }
  bool is_empty() const { return highest_ == 0; }

  // Since the last call. A block that came and went meanwhile is in neither list.
  struct Changes {
    std::vector<SharedBlock> allocated;
    std::vector<std::pair<SharedBlock, std::uint64_t>> freed;  // each with the launch that came next
  };
  Changes take_changes();

 private:
  std::unique_lock<std::mutex> lock_up_to_date();
  void keep_last_news();
  SharedBlock add_locked(const LiveBlock::Facts& facts);
  void remove_locked(std::uint64_t address, std::uint64_t size, std::uint64_t next_launch);

  std::mutex mutex_;
  std::map<std::uint64_t, SharedBlock> live_;
  std::vector<News> later_;
  std::size_t most_later_ = 0;
  Changes changes_;
  std::uint64_t next_id_ = 0;
  // Of all that it has ever had.
  std::atomic<std::uint64_t> lowest_ = UINT64_MAX;
  std::atomic<std::uint64_t> highest_ = 0;
};

}  // namespace reprise::interpose
