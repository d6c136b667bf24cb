#include "diff/history.hpp"

namespace reprise::diff {

std::vector<Writer> history_of(const capture::Process& process, std::uint64_t launch, capture::AddressRange range) {
  constexpr std::size_t kMostWriters = 8;
  Authors authors{range};
  std::vector<capture::Allocation> holders;  // one after another, where the address was used again
  for (capture::Cursor cursor{process}; cursor.next() && cursor.launch().number <= launch;) {
    authors.add_before(cursor);
    if (cursor.launch().number < launch) authors.add_launch(cursor, Author::Result::equal);
    const capture::Allocation* holder = cursor.memory().holding(range.start);
    if (holder == nullptr) continue;
    std::erase_if(holders, [&](const capture::Allocation& known) { return known.id == holder->id; });
    if (holders.size() == kMostWriters) holders.erase(holders.begin());
    holders.push_back(*holder);
  }
  std::vector<Writer> writers;
  for (; !holders.empty() && writers.size() < kMostWriters; holders.pop_back())
    for (Change& change : authors.changes(process, holders.back(), range, kMostWriters - writers.size()))
      writers.push_back({std::move(change), is_shared(holders.back().kind)});
  return writers;
}

}  // namespace reprise::diff
