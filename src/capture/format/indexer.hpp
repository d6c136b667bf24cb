#pragma once

#include <map>

#include "capture/format/records.hpp"

namespace reprise::capture {

// Replay reserves addresses in ranges aligned to this; with a smaller alignment the driver ignores the request.
inline constexpr std::uint64_t kFootprintAlignment = 32 << 20;

// Builds a journal's index: for the writer as it goes, and for a reader that finds no seal.
class Indexer {
 public:
  void add(const Record& record, std::uint64_t offset, std::uint64_t next_offset);
  Index index() const;

 private:
  void cover(const Allocation& allocation);

  Index index_;
  std::map<std::uint64_t, std::uint64_t> footprint_;  // start -> end
};

}  // namespace reprise::capture
