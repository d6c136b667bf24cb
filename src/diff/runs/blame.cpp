#include "diff/runs/blame.hpp"

#include "capture/memory/nearby_allocations.hpp"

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

// One run's writers, asked about addresses.
class RunWriters {
 public:
  RunWriters(const capture::Cursor& cursor, const LastWriters& writers) : cursor_{cursor}, writers_{writers} {}

  std::shared_ptr<const Writer> of_byte(std::uint64_t address) const { return within(address, 1, 1).front().writer; }

  // With hashes alone, those that may have made the chunk differ, the latest first; or else its last writer.
  std::vector<Change> of_chunk(std::uint64_t address) const {
    const std::vector<Change> all = within(chunk_start(address), kChunkSize, SIZE_MAX / 2);
    std::vector<Change> suspects = all;
    std::erase_if(suspects, [](const Change& change) { return !is_suspect(*change.writer); });
    return suspects.empty() ? std::vector{all.front()} : suspects;
  }

  static bool is_suspect(const Writer& writer) {
    return writer.kind == Writer::Kind::launch ? writer.result != Writer::Result::equal
                                               : writer.kind != Writer::Kind::allocation;
  }

  // No pointer says where its buffer ends. What was written in one go with its first bytes surely belongs to it.
  bool is_in_buffer(std::uint64_t pointer, std::uint64_t address) const {
    constexpr std::uint64_t kLeastTensor = 256;  // frameworks leave at least this much between two tensors
    const std::shared_ptr<const Writer> writer = of_byte(address);
    if (address - pointer < sizeof pointer) return true;
    if (writer->kind == Writer::Kind::copy) return writer->copy.address <= pointer;
    const bool is_between =
        std::ranges::any_of(writer->pointers, [&](auto one) { return one > pointer && one <= address; });
    if (is_between || writer->kind == Writer::Kind::forgotten) return false;
    if (writer->kind != Writer::Kind::launch && !is_host_writable(holder(pointer).kind))
      return address - pointer < kLeastTensor;
    return std::ranges::count(writer->pointers, pointer) != 0 ||
           within(pointer, kLeastTensor, 1).front().writer == writer;
  }

  // The same with hashes alone, where every suspect must have written this buffer and no other in the chunk.
  bool is_chunk_of_buffer(std::uint64_t pointer, std::uint64_t address) const {
    const std::uint64_t start = chunk_start(address);
    const std::uint64_t end = std::min(start + kChunkSize, holder(address).address + holder(address).size);
    const std::uint64_t lowest = start < pointer ? holder(pointer).address : pointer;
    return std::ranges::all_of(of_chunk(address), [&](const Change& change) {
      const Writer& writer = *change.writer;
      if (writer.kind == Writer::Kind::copy) return writer.copy.address <= pointer && change.span.end > pointer;
      const auto is_rival = [&](std::uint64_t one) { return one != pointer && one >= lowest && one < end; };
      return is_suspect(writer) && std::ranges::count(writer.pointers, pointer) != 0 &&
             std::ranges::none_of(writer.pointers, is_rival);
    });
  }

  std::uint64_t age(const Writer& writer) const {
    return 2 * (cursor_.launch().number - writer.launch) + (writer.kind != Writer::Kind::launch ? 1 : 0);
  }
  const LastWriters& writers() const { return writers_; }

 private:
  const Allocation& holder(std::uint64_t address) const { return *cursor_.memory().holding(address); }
  std::uint64_t chunk_start(std::uint64_t address) const {
    return address - (address - holder(address).address) % kChunkSize;
  }
  std::vector<Change> within(std::uint64_t start, std::uint64_t size, std::size_t most) const {
    return writers_.changes(cursor_.process(), holder(start), {start, start + size}, most);
  }

  const capture::Cursor& cursor_;
  const LastWriters& writers_;
};

class BlameSearch {
 public:
  BlameSearch(const LaunchPair& pair, const LastWriters& first, const LastWriters& second)
      : pair_{pair},
        ours_{pair.first.cursor().memory()},
        theirs_{pair.second.cursor().memory()},
        first_{pair.first.cursor(), first},
        second_{pair.second.cursor(), second},
        sees_false_differences_{!pair.has_bytes() && pair.addresses_differ()} {}

  Blame run(const std::vector<Difference>& differences) {
    for (const capture::ArgumentPointer& pointer : pair_.first.pointers())
      if (const Buffer buffer = pair_.first.buffer_of(pointer);
          buffer.pointer == &pointer && !is_left_over(pair_.first.cursor(), pointer.value))
        look_at_argument(buffer);
    const auto& module = pair_.first.cursor().kernel().module;
    for (const auto& [id, entry] : ours_.entries())
      if (module && entry.allocation.module == module) reach(entry.allocation.address, Claim::near);
    for (std::size_t next = 0; next < reached_.size() && blame_.role != Role::effect; ++next)
      look_at_target(reached_[next]);
    const bool had_differing_input = blame_.role == Role::effect;
    for (const Difference& difference : differences) look_under(difference);
    blame_.is_by_old_contents = !had_differing_input && blame_.role == Role::effect;
    // It found that memory through pointers, and may have found its inputs in the same way.
    const auto is_indirect = [](const Difference& difference) {
      return !difference.argument && difference.name.empty();
    };
    may_read_anything_ |= std::ranges::any_of(differences, is_indirect);
    for (const LaunchBuffers* side : {&pair_.first, &pair_.second}) look_for_hidden_inputs(side->cursor());
    if (may_read_anything_)
      for (const auto& [id, entry] : ours_.entries())
        if (const auto span = span_of({&entry.allocation})) examine({&entry.allocation}, *span, Claim::near);
    return blame_;
  }

 private:
  static constexpr std::size_t kMostReached = 256;
  static constexpr std::size_t kMostChunksRead = 256;

  // What is known of the launch and a span of memory.
  enum class Claim {
    near,   // it may have read some
    given,  // a buffer of its own begins there
    read,
  };
  struct Target {
    std::uint64_t address;
    Claim claim;
  };

  void doubt(Unseen unseen) {
    if (blame_.role == Role::cause) blame_ = {.role = Role::unclear, .unseen = unseen};
  }

  // Of the first run's chunk at that address, before the launch.
  std::optional<bool> holds_addresses(std::uint64_t address) const {
    const Allocation& holder = *ours_.holding(address);
    return pair_.first.cursor().process().holds_addresses(
        ours_.hash(holder.id, (address - holder.address) / kChunkSize));
  }

  void reach(std::uint64_t address, Claim claim) {
    if (std::ranges::count(reached_, address, &Target::address) != 0) return;
    may_read_anything_ |= reached_.size() == kMostReached;
    if (reached_.size() < kMostReached) reached_.push_back({address, claim});
  }

  void look_for_hidden_inputs(const capture::Cursor& cursor) {
    const capture::Launch& launch = cursor.launch();
    const capture::Kernel& kernel = cursor.kernel();
    // A texture's handle may lie anywhere, and an opaque graph has no arguments.
    may_read_anything_ |= !launch.opaque.empty() || !cursor.memory().textures().empty();
    if (std::ranges::any_of(cursor.process().modules(), [](const auto& one) { return one.second.heap.has_value(); }))
      doubt(Unseen::device_heap);
    if (!launch.opaque.empty() && cursor.info().scope != capture::Scope::all) doubt(Unseen::unrecorded);
    if (!capture::invalid_arguments(kernel, launch, cursor.memory()).empty()) doubt(Unseen::unrecorded);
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
      if (++chunks_read_ > kMostChunksRead) {
        doubt(Unseen::too_much);
        break;
      }
      const Bytes our_bytes = pair_.first.read(piece.ours, piece.size, false);
      Bytes their_bytes = pair_.second.read(piece.theirs, piece.size, false);
      pair_.equate_pointers(our_bytes, their_bytes);
      const std::size_t equal = std::ranges::mismatch(our_bytes, their_bytes).in1 - our_bytes.begin();
      if (equal < std::min(our_bytes.size(), their_bytes.size()))
        return piece.part(piece.ours + equal, piece.ours + equal + 1);
    }
    return std::nullopt;
  }

  bool is_in_buffer(Span span, Span differing) const {
    if (const capture::Block* block = ours_.block_at(span.ours);
        block != nullptr && (pair_.has_bytes() || capture::is_part(ours_.holding(span.ours)->id)))
      return block->holds(differing.ours);
    if (pair_.has_bytes())
      return first_.is_in_buffer(span.ours, differing.ours) || second_.is_in_buffer(span.theirs, differing.theirs);
    return first_.is_chunk_of_buffer(span.ours, differing.ours) &&
           second_.is_chunk_of_buffer(span.theirs, differing.theirs);
  }

  void examine(const Buffer& buffer, Span span, Claim claim) {
    if (blame_.role == Role::effect || (claim == Claim::near && blame_.input)) return;
    auto differing = first_difference(span);
    if (!differing) return;
    bool is_input = claim == Claim::read || (claim == Claim::given && is_in_buffer(span, *differing));
    // A buffer may share its first chunk with another, and have the next to itself.
    if (!is_input && claim == Claim::given && !pair_.has_bytes())
      if (const auto next = first_difference(span.part(differing->ours + differing->size, UINT64_MAX));
          next && is_in_buffer(span, *next))
        std::tie(differing, is_input) = std::pair{next, true};
    DifferingInput input =
        describe_input(pair_, buffer, {differing->ours, differing->theirs}, first_.writers(), second_.writers());
    const Writer& writer = input.writer();
    if (sees_false_differences_ && holds_addresses(differing->ours).value_or(true))
      is_input &= writer.kind == Writer::Kind::launch && RunWriters::is_suspect(writer);
    input.parts_runs &= is_input || pair_.has_bytes();
    if (is_input || !blame_.input) blame_ = {is_input ? Role::effect : Role::unclear, std::move(input)};
  }

  // One run may have written what was there already.
  bool is_output(const Buffer& buffer) const {
    const auto twin = pair_.twin(pair_.first, buffer);
    return pair_.first.is_written(buffer).value_or(false) || (twin && pair_.second.is_written(*twin).value_or(false));
  }

  void look_at_argument(const Buffer& buffer) {
    // A struct's padding may hold any old pointer.
    const bool is_plain = pair_.first.cursor().kernel().parameters[buffer.pointer->argument].size == sizeof(void*);
    const auto span = span_of(buffer);
    if (!pair_.first.cursor().in_scope(*buffer.allocation)) doubt(Unseen::unrecorded);
    if (!span && is_plain) doubt(Unseen::unpaired);
    if (!span || span->size == 0) return;
    // Hashes do not show where the pointers in a table lead.
    const numeric::TypeHints hints = pair_.first.hints_of(buffer);
    const bool may_be_table = hints.has_structs || hints.declared == numeric::ElementType::u64;
    may_read_anything_ |=
        !pair_.has_bytes() && (may_be_table || !hints.declared) && holds_addresses(span->ours).value_or(may_be_table);
    look_at(buffer, *span, is_output(buffer) ? Claim::near : Claim::given);
  }

  void look_at_target(Target target) {
    const Buffer buffer{ours_.holding(target.address)};
    const auto span = span_of(buffer);
    if (!span) return doubt(pair_.first.cursor().in_scope(*buffer.allocation) ? Unseen::unpaired : Unseen::unrecorded);
    const Claim claim = is_output(buffer) ? Claim::near : target.claim;
    if (target.address - span->ours < span->size) look_at(buffer, span->part(target.address, UINT64_MAX), claim);
  }

  void look_at(const Buffer& buffer, Span span, Claim claim) {
    constexpr std::uint64_t kTableSize = 4096;
    examine(buffer, span, claim);
    if (!pair_.has_bytes() || blame_.role == Role::effect) return;
    const Bytes table = pair_.first.read(span.ours, std::min(kTableSize, span.size), false);
    for (std::size_t at = 0; at + 8 <= table.size(); at += 8) {
      const auto word = load<std::uint64_t>(table, at);
      if (ours_.holding(word) == nullptr) continue;
      const bool is_own =
          claim == Claim::given && reached_.size() < kMostReached && first_.is_in_buffer(span.ours, span.ours + at);
      reach(word, is_own ? Claim::given : Claim::near);
      // The table may go on.
      may_read_anything_ |= span.size > kTableSize && at >= kTableSize / 2;
    }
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
        examine(piece.buffer, span->part(start, end), Claim::read);
  }

  const LaunchPair& pair_;
  const capture::MemoryState& ours_;
  const capture::MemoryState& theirs_;
  RunWriters first_;
  RunWriters second_;
  bool sees_false_differences_;  // hashes of memory that holds pointers
  bool may_read_anything_ = false;
  std::vector<Target> reached_;
  std::size_t chunks_read_ = 0;
  Blame blame_;
};

}  // namespace

DifferingInput describe_input(const LaunchPair& pair, const Buffer& buffer, std::array<std::uint64_t, 2> addresses,
                              const LastWriters& first, const LastWriters& second) {
  const std::array runs{RunWriters{pair.first.cursor(), first}, RunWriters{pair.second.cursor(), second}};
  DifferingInput input{buffer.argument(), allocation_label(*buffer.allocation)};
  input.is_whole_chunk = !pair.has_bytes();
  input.tensor = tensor_at(pair.first.cursor(), addresses[0]);
  for (const std::size_t run : {0, 1})
    input.writers.at(run) = input.is_whole_chunk ? runs.at(run).of_chunk(addresses.at(run)).front().writer
                                                 : runs.at(run).of_byte(addresses.at(run));
  const auto rank = [](const RunWriters& run, const Writer& writer) {
    return std::tuple{writer.kind > Writer::Kind::copy, !RunWriters::is_suspect(writer), run.age(writer)};
  };
  input.is_in_second_run = rank(runs[1], *input.writers[1]) < rank(runs[0], *input.writers[0]);
  input.parts_runs = !first.has_different_launch() && !second.has_different_launch() &&
                     std::ranges::all_of(input.writers, [](const auto& writer) { return writer->is_from_host; });
  return input;
}

Blame find_blame(const LaunchPair& pair, const std::vector<Difference>& differences, const LastWriters& first,
                 const LastWriters& second) {
  return BlameSearch{pair, first, second}.run(differences);
}

}  // namespace reprise::diff
