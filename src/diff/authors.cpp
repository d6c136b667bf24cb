#include "diff/authors.hpp"

namespace reprise::diff {

void Authors::assign(std::uint64_t start, Author author) {
  const auto split_at = [&](std::uint64_t address) {
    const auto next = by_start_.lower_bound(address);
    if (next == by_start_.begin() || std::prev(next)->second.end <= address) return next;
    const auto rest = by_start_.emplace(address, std::prev(next)->second).first;
    std::prev(rest)->second.end = address;
    return rest;
  };
  split_at(start);
  const auto after = split_at(author.end);
  by_start_.erase(by_start_.lower_bound(start), after);
  by_start_.emplace(start, std::move(author));
}

void Authors::add_copies(const capture::Cursor& cursor) {
  for (const capture::Call& call : cursor.copies()) {
    const std::uint64_t size = std::min(call.size.value(), capture::kLargestAllocation);
    if (const capture::Allocation* target = cursor.memory().holding(call.address.value());
        target != nullptr && size != 0)
      assign(*call.address, {*call.address + size, cursor.launch().number, call.name, size, {}, target->id});
  }
}

void Authors::add_launch(const LaunchBuffers& buffers, Author::Result result) {
  for (const auto& [key, pieces] : buffers.touched()) {
    const Buffer& buffer = pieces.front().buffer;
    // Hashes tell only the chunk. What lies below a pointer in it, or what others wrote past one, is seldom the
    // launch's.
    if (buffer.pointer == nullptr && pieces.size() == 1 && buffers.pieces_of(pieces[0].chunk).size() > 1) continue;
    const std::uint64_t last_start = buffer.start() + pieces.back().offset;
    std::uint64_t end = last_start + pieces.back().size;
    if (const auto next = by_start_.upper_bound(last_start); next != by_start_.end() && next->first % 256 == 0)
      end = std::min(end, next->first);
    assign(buffer.start() + pieces.front().offset,
           {end, buffers.cursor().launch().number, {}, 0, result, buffer.allocation->id});
  }
}

std::vector<std::pair<std::uint64_t, Author>> Authors::within(const capture::MemoryState& memory, std::uint64_t start,
                                                              std::uint64_t end) const {
  std::vector<std::pair<std::uint64_t, Author>> found;
  auto at = by_start_.upper_bound(start);
  for (at = at == by_start_.begin() ? at : std::prev(at); at != by_start_.end() && at->first < end; ++at)
    if (at->second.end > start && memory.find(at->second.allocation) != nullptr) found.emplace_back(*at);
  return found;
}

}  // namespace reprise::diff
