#include "diff/nonfinite.hpp"

#include "diff/difference.hpp"
#include "diff/values.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::diff {
namespace {

using numeric::ElementType;
using numeric::NonFiniteKinds;

struct Sighting {
  std::uint64_t count = 0;
  std::uint64_t offset = 0;
  std::string value;
  bool is_nan = false;
};

Sighting look_in(const numeric::TypeGuess& guess, NonFiniteKinds kinds, std::uint64_t offset, ByteView values,
                 const std::function<Bytes()>& read_earlier) {
  const ElementType part = part_of(guess.type);
  Sighting found;
  if (!may_hold(part, kinds, values)) return found;
  Bytes earlier;
  for (std::size_t at = 0; at + size_of(part) <= values.size(); at += size_of(part)) {
    const std::uint64_t bits = bits_at(part, &values[at]);
    const double value = value_of(part, bits);
    if (!kinds.holds(value) || (std::isnan(value) && !guess.is_stated() && !is_usual_nan(part, bits))) continue;
    if (read_earlier && earlier.empty()) earlier = read_earlier();
    if (read_earlier && bits_at(part, &earlier[at]) == bits) continue;
    if (found.count++ == 0) found = {1, offset + at, value_text(part, &values[at]), std::isnan(value)};
  }
  return found;
}

// Any byte can pass for an 8-bit float.
bool is_worth_searching(const numeric::TypeGuess& guess) {
  return is_floating(guess.type) && (size_of(guess.type) > 1 || guess.certainty <= numeric::Certainty::name);
}

// Nothing says where an input ends, so each is taken to have as many elements as were written. The buffer that was
// written comes last, since what it held before may be left over from something else.
std::optional<std::uint32_t> tainted_argument(const Buffers& buffers, const Buffer& written, NonFiniteKinds kinds,
                                              std::uint64_t elements) {
  constexpr std::uint64_t kMostBytes = 256 << 20;
  const auto is_tainted = [&](const Buffer& buffer) {
    const numeric::TypeGuess& guess = buffers.type_of(buffer);
    const std::uint64_t size =
        std::min(std::clamp(elements * size_of(guess.type), kFirstBytes, kMostBytes), buffers.room_of(buffer));
    return is_worth_searching(guess) &&
           look_in(guess, kinds, 0, buffers.read(buffer.start(), size, false), {}).count != 0;
  };
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (pointer.value != written.start() && is_tainted(buffers.buffer_of(pointer))) return pointer.argument;
  return is_tainted(written) ? written.argument() : std::nullopt;
}

// Guessing a type costs more than all the rest, so the filter is asked first about every type that it could be.
std::vector<Piece> suspect_pieces(const Buffers& buffers, std::vector<Piece> pieces, const ChunkFilter& filter) {
  const Buffer buffer = pieces[0].buffer;
  const auto keep_those_with = [&](numeric::TypeSet types) {
    std::erase_if(pieces, [&](const Piece& piece) {
      // The filter reads elements from the chunk's start.
      numeric::TypeSet suspect = numeric::misaligned_types(piece.start - piece.offset);
      suspect |= filter(buffers.scene().hash_after(piece.chunk.allocation, piece.chunk.chunk));
      return (suspect & types).none();
    });
  };
  if (filter) {
    const numeric::TypeHints hints = buffers.hints_of(buffer);
    numeric::TypeSet possible =
        numeric::type_set({ElementType::f64, ElementType::f32, ElementType::f16, ElementType::bf16});
    possible |= numeric::type_set(hints.mentioned);
    for (const auto& stated : {hints.declared, buffers.policy_of(buffer).dtype})
      if (stated) possible |= numeric::type_set({*stated});
    keep_those_with(possible);
  }
  if (pieces.empty() || !is_worth_searching(buffers.type_of(buffer))) return {};
  if (filter) keep_those_with(numeric::type_set({buffers.type_of(buffer).type}));
  return pieces;
}

}  // namespace

std::optional<NonFinite> find_nonfinite(const Buffers& buffers, NonFiniteKinds kinds, const ChunkFilter& filter) {
  for (const auto& [key, touched] : buffers.touched()) {
    const Buffer& buffer = touched[0].buffer;
    if (buffers.policy_of(buffer).ignore) continue;
    const std::vector<Piece> pieces = suspect_pieces(buffers, touched, filter);
    if (pieces.empty()) continue;
    const numeric::TypeGuess& guess = buffers.type_of(buffer);
    std::vector<Sighting> found(pieces.size());
    each_piece(buffers, pieces, guess.type,
               [&](std::size_t i, std::uint64_t offset, ByteView after, const auto& before) {
                 found[i] = look_in(guess, kinds, offset, after, before);
               });
    const auto first = std::ranges::find_if(found, [](const Sighting& one) { return one.count != 0; });
    if (first == found.end()) continue;
    const capture::Launch& launch = buffers.scene().launch();
    NonFinite result{{0, launch.number},
                     buffers.symbol(),
                     launch.ranges,
                     buffer.argument(),
                     allocation_label(*buffer.allocation),
                     guess,
                     first->offset / size_of(guess.type),
                     first->value,
                     first->is_nan};
    for (const Sighting& one : found) result.count += one.count;
    result.tainted_argument = tainted_argument(buffers, buffer, {true, true, kinds.negative_inf},
                                               (touched.back().offset + touched.back().size) / size_of(guess.type));
    return result;
  }
  return std::nullopt;
}

NanSearch find_first_nan(const capture::Capture& capture, const capture::Selection& selection, const Rules& rules,
                         const std::function<void()>& progress) {
  NanSearch search;
  for (const capture::Process& process : capture.processes()) {
    selection.each_cursor(process, [&](const capture::Cursor& cursor) {
      const auto is_settled = [&](const auto& first) { return first && first->id.number <= cursor.launch().number; };
      if (is_settled(search.first)) return false;
      progress();
      const LaunchBuffers buffers{cursor, rules};
      if (rules.ignores(buffers.symbol())) return true;
      const bool can_search = buffers.has_bytes() && cursor.launch().after && cursor.launch().gap.empty();
      ++(can_search ? search.searched : search.without_bytes);
      const auto look_for = [&](NonFiniteKinds kinds, std::optional<NonFinite>& first) {
        auto found = can_search && !is_settled(first) ? find_nonfinite(buffers, kinds) : std::nullopt;
        if (!found) return;
        found->id.process = process.number();
        first = std::move(found);
      };
      look_for({.negative_inf = true}, search.first_mask);
      look_for({.nan = true, .inf = true}, search.first);
      return true;
    });
  }
  return search;
}

}  // namespace reprise::diff
