#pragma once

// Who last changed the bytes that an argument points to.

#include "analysis/last_writers.hpp"

namespace reprise::analysis {

struct HistoryEntry {
  Change change;
  bool is_shared = false;  // the memory is, with the host or another process
};

// The last few before that launch, the latest first. The range lies in one allocation, if it begins in any.
std::vector<HistoryEntry> history_of(const capture::Process& process, std::uint64_t launch,
                                     capture::AddressRange range);

}  // namespace reprise::analysis
