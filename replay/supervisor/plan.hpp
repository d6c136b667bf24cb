// Which launches a replay runs, and in which workers.
#pragma once

#include <map>

#include "capture/read/selection.hpp"

namespace reprise::replay {

// One of `count` equal runs of the selected launches. Neighbours share most of their memory, so they stay together.
struct Shard {
  std::uint64_t index = 0;
  std::uint64_t count = 1;
};

// "1/4" to "4/4". Since 0 stands for the last, "0/4" to "3/4" cover everything as well.
Shard parse_shard(std::string_view text);

// The launches of one context. Each context gets workers of its own, since it may have filled a GPU of its own.
struct LaunchBatch {
  const capture::Process* process = nullptr;
  std::uint32_t context = 0;
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t launches = 0;
  bool needs_gpu = false;
};

struct Plan {
  std::vector<LaunchBatch> batches;
  std::uint64_t launches = 0;
  std::vector<std::uint64_t> found_in_range;  // for each of the selection's ranges, whatever the shard
};

Plan make_plan(const capture::Capture& capture, const capture::Selection& selection, Shard shard);

}  // namespace reprise::replay
