#include "diff/values.hpp"

#include <cmath>

#include "base/thread.hpp"
#include "diff/difference.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::diff {
namespace {

using numeric::ElementType;

// Calls visit(index, offset from the buffer's start, after, a function that reads before), on several threads.
template <class Visit>
void each_touched_piece(const LaunchBuffers& buffers, const std::vector<Piece>& pieces, ElementType type,
                        const Visit& visit) {
  buffers.cursor().process().chunks();  // opened here, and not by several threads at once
  parallel_for(pieces.size(), [&](std::size_t i) {
    const Piece& piece = pieces[i];
    const std::size_t skipped = std::min(piece.size, round_up(piece.offset, size_of(type)) - piece.offset);
    const Bytes after = buffers.after(piece.chunk);
    visit(i, piece.offset + skipped, piece.in(after).subspan(skipped),
          [&] { return copy_of(piece.in(buffers.before(piece.chunk)).subspan(skipped)); });
  });
}

struct Sighting {
  std::uint64_t count = 0;
  std::uint64_t offset = 0;
  std::string value;
};

// Of NaN and +Inf, and of -Inf.
using Sightings = std::array<Sighting, 2>;

Sightings look_for_nonfinite(const numeric::TypeGuess& guess, std::uint64_t offset, ByteView values,
                             const std::function<Bytes()>& read_earlier) {
  const ElementType part = part_of(guess.type);
  const std::size_t first = with_constant(part, [&](auto constant) {
    constexpr ElementType kPart = part_of(constant);
    std::size_t at = 0;
    while (at + size_of(kPart) <= values.size() && std::isfinite(value_of(kPart, bits_at(kPart, &values[at]))))
      at += size_of(kPart);
    return at;
  });
  Sightings found;
  Bytes earlier;
  for (std::size_t at = first; at + size_of(part) <= values.size(); at += size_of(part)) {
    const std::uint64_t bits = bits_at(part, &values[at]);
    const double value = value_of(part, bits);
    if (std::isfinite(value) || (std::isnan(value) && !guess.is_stated() && !is_usual_nan(part, bits))) continue;
    if (read_earlier && earlier.empty()) earlier = read_earlier();
    if (read_earlier && bits_at(part, &earlier[at]) == bits) continue;
    Sighting& sighting = found.at(value < 0);
    if (sighting.count++ == 0) sighting = {1, offset + at, value_text(part, &values[at])};
  }
  return found;
}

// Any byte can pass for an 8-bit float.
bool is_worth_searching(const numeric::TypeGuess& guess) {
  return is_floating(guess.type) && (size_of(guess.type) > 1 || guess.certainty <= numeric::Certainty::name);
}

Bytes first_bytes(const LaunchBuffers& buffers, const Buffer& buffer) {
  constexpr std::uint64_t kMostBytes = 1 << 20;
  return buffers.read(buffer.start(), std::min(kMostBytes, buffers.room_of(buffer)), false);
}

std::optional<std::uint32_t> tainted_argument(const LaunchBuffers& buffers) {
  for (const capture::ArgumentPointer& pointer : buffers.pointers()) {
    const Buffer buffer = buffers.buffer_of(pointer);
    const numeric::TypeGuess& guess = buffers.type_of(buffer);
    if (is_worth_searching(guess) && look_for_nonfinite(guess, 0, first_bytes(buffers, buffer), {})[0].count != 0)
      return pointer.argument;
  }
  return std::nullopt;
}

void search_launch(const LaunchBuffers& buffers, NanSearch& search) {
  const capture::Cursor& cursor = buffers.cursor();
  for (const auto& [key, pieces] : buffers.touched()) {
    const Buffer& buffer = pieces[0].buffer;
    if (buffers.policy_of(buffer).ignore || !is_worth_searching(buffers.type_of(buffer))) continue;
    const numeric::TypeGuess& guess = buffers.type_of(buffer);
    std::vector<Sightings> found(pieces.size());
    each_touched_piece(buffers, pieces, guess.type,
                       [&](std::size_t i, std::uint64_t offset, ByteView after, const auto& before) {
                         found[i] = look_for_nonfinite(guess, offset, after, before);
                       });
    for (const std::size_t kind : {1, 0}) {
      std::optional<NonFinite>& first = kind == 0 ? search.first : search.first_mask;
      const auto begin = std::ranges::find_if(found, [&](const Sightings& one) { return one.at(kind).count != 0; });
      if (begin == found.end() || (first && first->id.number <= cursor.launch().number)) continue;
      first = {{cursor.process().number(), cursor.launch().number},
               buffers.symbol(),
               cursor.launch().ranges,
               buffer.argument(),
               allocation_label(*buffer.allocation),
               guess,
               begin->at(kind).offset / size_of(guess.type),
               begin->at(kind).value};
      for (const Sightings& one : found) first->count += one.at(kind).count;
      if (kind == 0) first->tainted_argument = tainted_argument(buffers);
    }
  }
}

}  // namespace

numeric::Statistics written_statistics(const LaunchBuffers& buffers, const Buffer& buffer) {
  const std::vector<Piece>& pieces = buffers.touched().at(buffer.key());
  const ElementType type = buffers.type_of(buffer).type;
  std::vector<numeric::Statistics> parts(pieces.size());
  each_touched_piece(buffers, pieces, type,
                     [&](std::size_t i, std::uint64_t /*offset*/, ByteView after, const auto& before) {
                       parts[i] = statistics_of(type, after, before());
                     });
  numeric::Statistics all;
  for (const numeric::Statistics& part : parts) all.merge(part);
  return all;
}

numeric::Statistics passed_statistics(const LaunchBuffers& buffers, const Buffer& buffer) {
  return statistics_of(buffers.type_of(buffer).type, first_bytes(buffers, buffer));
}

NanSearch find_first_nan(const capture::Capture& capture, const capture::Selection& selection, const Rules& rules,
                         const std::function<void()>& progress) {
  NanSearch search;
  for (const capture::Process& process : capture.processes()) {
    selection.each_cursor(process, [&](const capture::Cursor& cursor) {
      if (search.first && search.first->id.number <= cursor.launch().number) return false;
      progress();
      const LaunchBuffers buffers{cursor, rules};
      if (rules.ignores(buffers.symbol())) return true;
      const bool can_search = buffers.has_bytes() && cursor.launch().after && cursor.launch().gap.empty();
      ++(can_search ? search.searched : search.without_bytes);
      if (can_search) search_launch(buffers, search);
      return true;
    });
  }
  return search;
}

}  // namespace reprise::diff
