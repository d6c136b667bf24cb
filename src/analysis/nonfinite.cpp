#include "analysis/nonfinite.hpp"

#include "analysis/nan_finder.hpp"
#include "analysis/values.hpp"
#include "numeric/columns.hpp"

namespace reprise::analysis {
namespace {

using numeric::NonFiniteKinds;

constexpr std::uint64_t kMostInputBytes = 256 << 20;

// Whether it was allocated since the launch before, as a result is.
bool is_new(const Buffers& buffers, const Buffer& buffer) {
  return buffer.block != nullptr && buffer.block->next_launch == buffers.scene().launch().number;
}

bool are_inputs_whole(const Buffers& buffers) {
  const std::vector<GivenTensor> tensors = tensors_of(buffers);
  const auto is_in_block = [&](const capture::ArgumentPointer& pointer) {
    return buffers.is_member(pointer) || buffers.buffer_of(pointer).block != nullptr;
  };
  return !tensors.empty() && std::ranges::all_of(buffers.pointers(), is_in_block) &&
         std::ranges::all_of(tensors, [](const GivenTensor& one) {
           return one.tensor.layout.dtype && one.tensor.block_size <= kMostInputBytes;
         });
}

// Unless it is a tensor, nothing says where an input ends, so it is taken to have as many elements as were written. The
// buffer that was written comes last, since what it held before may be left over from something else.
std::optional<EarlierValue> earlier_value(const Buffers& buffers, const Buffer& written, NonFiniteKinds kinds,
                                          std::uint64_t elements) {
  const auto look_at = [&](const Buffer& buffer) -> std::optional<EarlierValue> {
    const numeric::TypeGuess& guess = buffers.type_of(buffer);
    numeric::TypeHints hints = buffers.hints_of(buffer);
    hints.may_hold_others = false;
    const std::uint64_t likely = buffer.block != nullptr ? kMostInputBytes : elements * size_of(guess.type);
    const std::uint64_t size = std::min(std::clamp(likely, kFirstBytes, kMostInputBytes), buffers.room_of(buffer));
    if (is_left_over(buffers.scene(), buffer.start()) ||
        (is_new(buffers, buffer) && buffers.is_written(buffer) == true))
      return std::nullopt;
    for (std::uint64_t at = 0; buffer.pointer != nullptr && at < size; at += kChunkSize) {
      const Bytes values = buffers.read(buffer.start() + at, std::min<std::uint64_t>(kChunkSize, size - at), false);
      const NanMatch found = look_in(hints, guess, kinds, values, [&] { return Bytes(values.size()); });
      if (found.evidence >= Evidence::plausible)
        return EarlierValue{buffer.pointer->argument,
                            at + found.offset,
                            found.value,
                            buffer.start() == written.start(),
                            place_at(buffers.scene(), buffer.start() + at + found.offset),
                            buffer.start() + at + found.offset};
    }
    return std::nullopt;
  };
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (auto found = pointer.value != written.start() ? look_at(buffers.buffer_of(pointer)) : std::nullopt)
      return found;
  return look_at(written);
}

bool was_given_floats(const Buffers& buffers, const Buffer& written) {
  constexpr std::uint64_t kEnough = 256;
  return std::ranges::any_of(buffers.pointers(), [&](const capture::ArgumentPointer& pointer) {
    const Buffer buffer = buffers.buffer_of(pointer);
    // The output's old contents may be left over from something else, unless it is passed again as an input.
    if (&pointer == written.pointer) return false;
    const numeric::ElementType type = part_of(buffers.type_of(buffer).type);
    return is_floating(type) &&
           are_floats(type, buffers.read(buffer.start(), std::min(kEnough, buffers.room_of(buffer)), false));
  });
}

// Guessing a type costs more than all the rest, so the filter is asked first about every type that it could be.
std::vector<Piece> suspect_pieces(const Buffers& buffers, std::vector<Piece> pieces, const numeric::TypeHints& hints,
                                  const ChunkFilter& filter) {
  const auto keep_those_with = [&](numeric::TypeSet types) {
    std::erase_if(pieces, [&](const Piece& piece) {
      // The filter reads elements from the chunk's start.
      numeric::TypeSet suspect = numeric::misaligned_types(piece.start - piece.offset);
      suspect |= filter(buffers.scene().hash_after(piece.chunk.allocation, piece.chunk.chunk));
      return (suspect & types).none();
    });
  };
  if (!filter) return pieces;
  const Buffer buffer = pieces[0].buffer;
  const auto given = buffers.policy_of(buffer).dtype;
  keep_those_with(possible_types(hints) | (given ? numeric::type_set({*given}) : numeric::TypeSet{}));
  if (!pieces.empty()) keep_those_with(searched_types(hints, buffers.type_of(buffer)));
  return pieces;
}

// The surest in the buffer, with its offset from the buffer's start and the count of all those like it.
NanMatch search_buffer(const Buffers& buffers, const std::vector<Piece>& touched, NonFiniteKinds kinds,
                       const ChunkFilter& filter) {
  const Buffer& buffer = touched[0].buffer;
  const numeric::TypeHints hints = buffers.hints_of(buffer);
  const std::vector<Piece> pieces = suspect_pieces(buffers, touched, hints, filter);
  if (pieces.empty()) return {};
  const numeric::TypeGuess& guess = buffers.type_of(buffer);
  std::vector<NanMatch> found(pieces.size());
  each_piece(buffers, pieces, guess.type, [&](std::size_t i, std::uint64_t offset, ByteView after, const auto& before) {
    found[i] = look_in(hints, guess, kinds, after, before);
    found[i].offset += offset;
  });
  NanMatch surest = *std::ranges::max_element(found, {}, &NanMatch::evidence);
  surest.count = 0;
  for (const NanMatch& one : found) surest.count += one.type.type == surest.type.type ? one.count : 0;
  if (surest.evidence == Evidence::plausible)
    surest.evidence = was_given_floats(buffers, buffer) ? Evidence::sure : Evidence::doubtful;
  return surest;
}

// `with_inf`: an infinity in its inputs is told of too.
std::optional<NonFinite> find_in(const Buffers& buffers, const std::vector<Piece>& touched, NonFiniteKinds kinds,
                                 bool with_inf, const ChunkFilter& filter) {
  const Buffer& buffer = touched[0].buffer;
  const NanMatch found = buffers.policy_of(buffer).ignore ? NanMatch{} : search_buffer(buffers, touched, kinds, filter);
  if (found.evidence == Evidence::none) return std::nullopt;
  NonFinite result{{0, buffers.scene().launch().number},
                   buffers.symbol(),
                   {},
                   buffer.argument(),
                   allocation_label(*buffer.allocation),
                   found.type,
                   found.offset / size_of(found.type.type),
                   found.value,
                   found.is_nan,
                   found.count};
  const std::uint64_t size = touched.back().offset + touched.back().size;
  result.place = place_at(buffers.scene(), buffer.start() + found.offset);
  result.written = {buffer.start() + found.offset, buffer.start() + size};
  if (found.evidence != Evidence::sure) return result;
  result.are_inputs_whole = are_inputs_whole(buffers);
  result.kind =
      found.is_nan && numeric::is_framework_fill(buffers.symbol()) ? NonFinite::Kind::fill : NonFinite::Kind::finding;
  result.has_pointers = !buffers.pointers().empty();
  if (result.kind == NonFinite::Kind::finding)
    result.earlier =
        earlier_value(buffers, buffer, {true, with_inf, kinds.negative_inf}, size / size_of(found.type.type));
  return result;
}

}  // namespace

std::optional<NonFinite> find_nonfinite(const Buffers& buffers, NonFiniteKinds kinds, const ChunkFilter& filter) {
  std::optional<NonFinite> doubt;
  for (const auto& [key, touched] : buffers.touched()) {
    auto found = find_in(buffers, touched, kinds, true, filter);
    if (found && found->kind != NonFinite::Kind::doubt) return found;
    if (!doubt) doubt = std::move(found);
  }
  return doubt;
}

std::vector<NonFinite> find_each_nonfinite(const Buffers& buffers, NonFiniteKinds kinds) {
  std::vector<NonFinite> all;
  for (const auto& [key, touched] : buffers.touched())
    if (auto found = find_in(buffers, touched, kinds, kinds.inf, {})) all.push_back(std::move(*found));
  return all;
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
      const bool can_search = buffers.has_bytes() && cursor.launch().after && cursor.launch().skip_reason.empty();
      ++(can_search ? search.searched : search.without_bytes);
      const auto look_for = [&](NonFiniteKinds kinds) {
        auto found = can_search ? find_nonfinite(buffers, kinds) : std::nullopt;
        if (found) found->origin = origin_of(process, cursor.launch());
        if (found) found->id.process = process.number();
        return found;
      };
      if (!is_settled(search.first_mask))
        if (auto mask = look_for({.negative_inf = true}); mask && mask->kind == NonFinite::Kind::finding)
          search.first_mask = std::move(mask);
      auto found = look_for({.nan = true, .inf = true});
      if (!found) return true;
      search.fills += found->kind == NonFinite::Kind::fill;
      search.doubtful += found->kind == NonFinite::Kind::doubt;
      if (found->kind == NonFinite::Kind::finding) {
        search.first = std::move(found);
      } else if (found->kind == NonFinite::Kind::doubt && !is_settled(search.first_doubt)) {
        search.first_doubt = std::move(found);
      }
      return true;
    });
  }
  return search;
}

}  // namespace reprise::analysis
