#include "diff/blame.hpp"

namespace reprise::diff {
namespace {

using capture::Allocation;

// Bytes of the first run, and where they lie in the second.
struct Span {
  std::uint64_t ours;
  std::uint64_t theirs;
  std::uint64_t size;

  Span part(std::uint64_t start, std::uint64_t end) const {
    const std::uint64_t skipped = std::max(start, ours) - ours;
    return {ours + skipped, theirs + skipped, std::min(end, ours + size) - ours - skipped};
  }
};

class Inquiry {
 public:
  Inquiry(const LaunchPair& pair, const Authors& first, const Authors& second)
      : pair_{pair},
        ours_{pair.first.cursor().memory()},
        theirs_{pair.second.cursor().memory()},
        first_{first},
        second_{second},
        sees_false_differences_{!pair.has_bytes() && pair.addresses_differ()} {}

  Blame run(const std::vector<Difference>& differences) {
    for (const capture::ArgumentPointer& pointer : pair_.first.pointers())
      if (const Buffer buffer = pair_.first.buffer_of(pointer); buffer.pointer == &pointer) look_at(buffer);
    const auto& module = pair_.first.cursor().process().kernel(pair_.first.cursor().launch()).module;
    for (const auto& [id, entry] : ours_.entries())
      if (module && entry.allocation.module == module) reach(entry.allocation);
    for (const Difference& difference : differences)
      if (!difference.argument) reach(*ours_.find(difference.allocation));
    for (std::size_t next = 0; next < reached_.size() && blame_.role != Role::effect; ++next) look_at({reached_[next]});
    const bool had_differing_input = blame_.role == Role::effect;
    for (const Difference& difference : differences) look_under(difference);
    blame_.is_by_old_contents = !had_differing_input && blame_.role == Role::effect;
    // It found that memory through pointers, which hashes do not show, and may have found its inputs in the same way.
    const auto is_indirect = [](const Difference& difference) {
      return !difference.argument && difference.name.empty();
    };
    if (!pair_.has_bytes() && std::ranges::any_of(differences, is_indirect))
      for (const auto& [id, entry] : ours_.entries())
        if (const auto span = span_of({&entry.allocation})) examine({&entry.allocation}, *span, Role::unclear);
    return blame_;
  }

 private:
  static constexpr std::size_t kMostReached = 256;
  static constexpr std::size_t kMostChunksRead = 256;

  void reach(const Allocation& allocation) {
    if (reached_.size() < kMostReached && std::ranges::count(reached_, &allocation) == 0)
      reached_.push_back(&allocation);
  }

  std::optional<Span> span_of(const Buffer& buffer) const {
    const auto twin = pair_.twin(pair_.first, buffer);
    if (!twin || !pair_.first.cursor().in_scope(*buffer.allocation) ||
        !pair_.second.cursor().in_scope(*twin->allocation))
      return std::nullopt;
    return Span{buffer.start(), twin->start(), std::min(pair_.first.room_of(buffer), pair_.second.room_of(*twin))};
  }

  // The first bytes in it that differed before the launch; a whole chunk, if there are only hashes.
  std::optional<Span> first_difference(Span span) {
    for (std::uint64_t at = span.ours; at < span.ours + span.size;) {
      const std::uint64_t their_at = span.theirs + (at - span.ours);
      const Allocation& ours = *ours_.holding(at);
      const Allocation& theirs = *theirs_.holding(their_at);
      const std::uint64_t offset = at - ours.address;
      const std::uint64_t their_offset = their_at - theirs.address;
      const Span piece = span.part(at, ours.address + std::min(ours.size, round_down(offset, kChunkSize) + kChunkSize));
      at += piece.size;
      if (offset % kChunkSize == their_offset % kChunkSize &&
          ours_.hash(ours.id, offset / kChunkSize) == theirs_.hash(theirs.id, their_offset / kChunkSize))
        continue;
      if (!pair_.has_bytes()) return piece;
      if (++chunks_read_ > kMostChunksRead && blame_.role == Role::cause) blame_.role = Role::unclear;
      if (chunks_read_ > kMostChunksRead) break;
      const Bytes our_bytes = pair_.first.read(piece.ours, piece.size, false);
      Bytes their_bytes = pair_.second.read(piece.theirs, piece.size, false);
      pair_.equate_pointers(our_bytes, their_bytes);
      const std::size_t equal = std::ranges::mismatch(our_bytes, their_bytes).in1 - our_bytes.begin();
      if (equal < std::min(our_bytes.size(), their_bytes.size()))
        return piece.part(piece.ours + equal, piece.ours + equal + 1);
    }
    return std::nullopt;
  }

  DifferingInput describe(const Buffer& buffer, Span span) const {
    DifferingInput input{buffer.argument(), allocation_label(*buffer.allocation), {}};
    std::uint64_t least_age = UINT64_MAX;
    const auto consider = [&](const Authors& authors, const LaunchBuffers& side, std::uint64_t start) {
      for (const auto& [unused, author] : authors.within(side.cursor().memory(), start, start + span.size)) {
        const std::uint64_t age = 2 * (side.cursor().launch().number - author.launch) + !author.copy.empty();
        // A launch whose results were equal did not make the difference.
        const bool is_innocent = author.copy.empty() && author.result == Author::Result::equal;
        if (!is_innocent && age < least_age)
          std::tie(input.author, input.is_in_second_run, least_age) = std::tuple{author, &side == &pair_.second, age};
      }
    };
    consider(first_, pair_.first, span.ours);
    consider(second_, pair_.second, span.theirs);
    return input;
  }

  // `role` is what a difference there would make of the launch.
  void examine(const Buffer& buffer, Span span, Role role) {
    if (blame_.role == Role::effect || (blame_.role == role && blame_.input)) return;
    const auto differing = first_difference(span);
    if (!differing) return;
    DifferingInput input = describe(buffer, *differing);
    const bool has_sure_author = input.author && (input.author->copy.empty() || !sees_false_differences_);
    if (role == Role::unclear && !has_sure_author) return;
    blame_ = {has_sure_author || !sees_false_differences_ ? role : Role::unclear, std::move(input)};
  }

  // No pointer says where its buffer ends. What was written in one go with its first byte surely belongs to it.
  void look_at(const Buffer& buffer) {
    const auto span = span_of(buffer);
    if (!span || span->size == 0) return;
    const auto authors = first_.within(ours_, span->ours, span->ours + span->size);
    std::uint64_t sure_end = authors.empty() ? span->ours + span->size : authors[0].first;
    if (sure_end <= span->ours) sure_end = authors[0].second.end;
    const bool is_written = pair_.first.is_written(buffer).value_or(false);
    examine(buffer, span->part(span->ours, sure_end), is_written ? Role::unclear : Role::effect);
    for (const auto& [start, author] : authors)
      if (start >= sure_end && (!author.copy.empty() || author.result != Author::Result::equal))
        examine(buffer, span->part(start, author.end), Role::unclear);
    if (!pair_.has_bytes() || is_written) return;
    constexpr std::uint64_t kTableSize = 4096;
    const Bytes table = pair_.first.read(span->ours, std::min({kTableSize, span->size, sure_end - span->ours}), false);
    for (std::size_t at = 0; at + 8 <= table.size(); at += 8)
      if (const Allocation* target = ours_.holding(load<std::uint64_t>(table, at))) reach(*target);
  }

  // A kernel that works in place has read what it overwrote.
  void look_under(const Difference& difference) {
    const Allocation& allocation = *ours_.find(difference.allocation);
    const std::uint64_t address = allocation.address + difference.offset;
    const std::uint64_t size = difference.values ? size_of(difference.values->dtype) : 1;
    const std::uint64_t start = round_down(address, size);
    const std::uint64_t end = difference.values ? start + size : address + kChunkSize - difference.offset % kChunkSize;
    const ChunkKey chunk{allocation.id, static_cast<std::uint32_t>(difference.offset / kChunkSize)};
    for (const Piece& piece : pair_.first.pieces_of(chunk))
      if (const auto span = span_of(piece.buffer); span && address - span->ours < span->size)
        examine(piece.buffer, span->part(start, end), Role::effect);
  }

  const LaunchPair& pair_;
  const capture::MemoryState& ours_;
  const capture::MemoryState& theirs_;
  const Authors& first_;
  const Authors& second_;
  bool sees_false_differences_;  // hashes of memory that holds pointers
  std::vector<const Allocation*> reached_;
  std::size_t chunks_read_ = 0;
  Blame blame_;
};

}  // namespace

Blame find_blame(const LaunchPair& pair, const std::vector<Difference>& differences, const Authors& first,
                 const Authors& second) {
  return Inquiry{pair, first, second}.run(differences);
}

}  // namespace reprise::diff
