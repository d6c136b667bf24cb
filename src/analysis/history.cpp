#include "analysis/history.hpp"

namespace reprise::analysis {

std::vector<HistoryEntry> history_of(const capture::Process& process, std::uint64_t launch,
                                     capture::AddressRange range) {
  constexpr std::size_t kMostWriters = 8;
  LastWriters writers{range};
  std::vector<capture::Allocation> holders;  // one after another, where the address was used again
  for (capture::Cursor cursor{process}; cursor.next() && cursor.launch().number <= launch;) {
    writers.add_before(cursor);
    if (cursor.launch().number < launch) writers.add_launch(cursor, Writer::Result::equal);
    const capture::Allocation* holder = cursor.memory().holding(range.start);
    if (holder == nullptr) continue;
    std::erase_if(holders, [&](const capture::Allocation& known) { return known.id == holder->id; });
    if (holders.size() == kMostWriters) holders.erase(holders.begin());
    holders.push_back(*holder);
  }
  std::vector<HistoryEntry> entries;
  for (; !holders.empty() && entries.size() < kMostWriters; holders.pop_back())
    for (Change& change : writers.changes(process, holders.back(), range, kMostWriters - entries.size()))
      entries.push_back({std::move(change), is_shared(holders.back().kind)});
  return entries;
}

}  // namespace reprise::analysis
