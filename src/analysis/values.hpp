#pragma once

// The values that one launch was given and wrote.

#include "analysis/buffers.hpp"
#include "base/thread.hpp"
#include "numeric/statistics.hpp"

namespace reprise::analysis {

// Nothing says where a buffer that was only passed ends, so this much of it is looked at. It may include neighbours.
inline constexpr std::uint64_t kFirstBytes = 1 << 20;

// Calls visit(index, offset from the buffer's start, after, a function that reads before), on several threads.
template <class Visit>
void each_piece(const Buffers& buffers, const std::vector<Piece>& pieces, numeric::ElementType type,
                const Visit& visit) {
  parallel_for(pieces.size(), [&](std::size_t i) {
    const Piece& piece = pieces[i];
    const std::size_t skipped = std::min(piece.size, round_up(piece.offset, size_of(type)) - piece.offset);
    const Bytes after = buffers.after(piece.chunk);
    visit(i, piece.offset + skipped, piece.in(after).subspan(skipped),
          [&] { return copy_of(piece.in(buffers.before(piece.chunk)).subspan(skipped)); });
  });
}

// Of the elements that the launch changed. The capture must have bytes.
numeric::Statistics written_statistics(const Buffers& buffers, const Buffer& buffer);
// Of its first bytes before the launch.
numeric::Statistics passed_statistics(const Buffers& buffers, const Buffer& buffer);

}  // namespace reprise::analysis
