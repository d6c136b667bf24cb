#include "diff/runs/range_contents.hpp"

namespace reprise::diff {

std::optional<RangeContents> RangeContents::of(const capture::Cursor& cursor,
                                               std::span<const capture::AddressRange> ranges, bool after_launch) {
  RangeContents contents{cursor.process()};
  for (const capture::AddressRange range : ranges) {
    for (std::uint64_t at = range.start; at < range.end; at += contents.pieces_.back().size) {
      const capture::Allocation* allocation = cursor.memory().holding(at);
      if (allocation == nullptr) return std::nullopt;
      const auto chunk = static_cast<std::uint32_t>((at - allocation->address) / kChunkSize);
      const auto offset = static_cast<std::uint32_t>((at - allocation->address) % kChunkSize);
      const auto chunk_size = static_cast<std::uint32_t>(capture::chunk_size(*allocation, chunk));
      contents.pieces_.push_back(
          {after_launch ? cursor.hash_after(allocation->id, chunk) : cursor.memory().hash(allocation->id, chunk),
           chunk_size, offset,
           static_cast<std::uint32_t>(std::min<std::uint64_t>(chunk_size - offset, range.end - at))});
    }
  }
  return contents;
}

Bytes RangeContents::read(const Piece& piece) const {
  return copy_of(slice(process_->chunks().read(piece.hash, piece.chunk_size), piece.offset, piece.size));
}

Comparison RangeContents::compare(const RangeContents& other) const {
  const auto has_bytes = [](const RangeContents& one) {
    return one.process_->info().state == capture::StateLevel::full;
  };
  Comparison result = Comparison::equal;
  auto ours = pieces_.begin();
  auto theirs = other.pieces_.begin();
  Bytes our_rest;
  Bytes their_rest;
  for (;;) {
    const bool is_in_step = our_rest.empty() && their_rest.empty();
    const bool have_ended = our_rest.empty() && ours == pieces_.end();
    const bool they_have_ended = their_rest.empty() && theirs == other.pieces_.end();
    if (have_ended || they_have_ended) return have_ended == they_have_ended ? result : Comparison::different;
    if (is_in_step && ours->size == theirs->size) {
      const bool are_whole = ours->size == ours->chunk_size && theirs->size == theirs->chunk_size;
      if (*ours != *theirs && are_whole) return Comparison::different;
      if (*ours == *theirs || !has_bytes(*this) || !has_bytes(other)) {
        if (*ours++ != *theirs++) result = Comparison::unknown;
        continue;
      }
    }
    if (!has_bytes(*this) || !has_bytes(other)) return Comparison::unknown;
    if (our_rest.empty()) our_rest = read(*ours++);
    if (their_rest.empty()) their_rest = other.read(*theirs++);
    const auto [our_end, their_end] = std::ranges::mismatch(our_rest, their_rest);
    if (our_end != our_rest.end() && their_end != their_rest.end()) return Comparison::different;
    our_rest.erase(our_rest.begin(), our_end);
    their_rest.erase(their_rest.begin(), their_end);
  }
}

}  // namespace reprise::diff
