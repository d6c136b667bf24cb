#include "diff/runs/launch_diff.hpp"

#include <atomic>
#include <set>

namespace reprise::diff {
namespace {

using capture::Allocation;
using capture::Cursor;

Hash change_of_hash(const Cursor& cursor, ChunkKey key) {
  return difference_of(cursor.hash_after(key.allocation, key.chunk), cursor.memory().hash(key.allocation, key.chunk));
}

// From the first run's chunks to the second's.
using ChunkPairs = std::map<ChunkKey, ChunkKey>;

// Adds the chunks that `side` changed and that the other run did not change alike. Returns what it could not pair.
std::string find_unequal(const LaunchPair& pair, const LaunchBuffers& side, ChunkPairs& unequal) {
  const bool is_first = &side == &pair.first;
  const Cursor& other = pair.other_than(side).cursor();
  std::string problem;
  const Allocation* ours = nullptr;
  const Allocation* theirs = nullptr;
  for (const capture::ChunkChange& change : side.cursor().after().chunks) {
    if (ours == nullptr || ours->id != change.allocation) {
      ours = side.cursor().memory().find(change.allocation);
      theirs = pair.counterpart(side, *ours);
    }
    if (theirs == nullptr || !other.in_scope(*theirs)) {
      problem = fmt::format("in the {} run it changed {}, which the other run {}", is_first ? "first" : "second",
                            allocation_label(*ours), theirs ? "did not have in scope" : "has no counterpart of");
      continue;
    }
    const ChunkKey our_key{ours->id, change.chunk};
    const ChunkKey their_key{theirs->id, change.chunk};
    if (change.hash == other.hash_after(theirs->id, change.chunk) ||
        change_of_hash(side.cursor(), our_key) == change_of_hash(other, their_key))
      continue;
    unequal.insert(is_first ? std::pair{our_key, their_key} : std::pair{their_key, our_key});
  }
  return problem;
}

bool both_changed_a_word(const ChunkVersions& versions) {
  constexpr std::size_t kWord = 4;
  for (std::size_t at = 0; at < versions.expected.size(); at += kWord) {
    const auto differ = [&](const Bytes& one, const Bytes& other) {
      return std::memcmp(&one[at], &other[at], std::min(kWord, one.size() - at)) != 0;
    };
    if (differ(versions.expected, versions.actual) && differ(versions.expected, versions.expected_before) &&
        differ(versions.actual, versions.actual_before))
      return true;
  }
  return false;
}

// `load` gives each of the first run's chunks with what stands for it in the second.
void compare_chunks(const LaunchPair& pair, const std::vector<ChunkKey>& chunks,
                    const std::function<ChunkVersions(ChunkKey)>& load, OutputComparison& result) {
  std::atomic<bool> may_be_timing = true;
  result.differences = compare_bytes(pair.first, chunks, [&](ChunkKey chunk) {
    ChunkVersions versions = load(chunk);
    pair.equate_pointers(versions.expected, versions.actual);
    if (may_be_timing && is_shared(pair.first.cursor().memory().find(chunk.allocation)->kind) &&
        both_changed_a_word(versions))
      may_be_timing = false;
    return versions;
  });
  result.may_be_timing = may_be_timing;
}

OutputComparison compare_in_place(const LaunchPair& pair, bool compares_values) {
  ChunkPairs unequal;
  OutputComparison result;
  result.problem = find_unequal(pair, pair.first, unequal);
  if (std::string other = find_unequal(pair, pair.second, unequal); result.problem.empty())
    result.problem = std::move(other);
  if (unequal.empty()) return result;
  std::vector<ChunkKey> chunks;
  for (const auto& [ours, theirs] : unequal) chunks.push_back(ours);
  if (!compares_values) {
    result.differences = compare_hashes(pair.first, chunks);
    result.may_be_leftovers = std::ranges::all_of(unequal, [&](const auto& keys) {
      return pair.first.cursor().memory().hash(keys.first.allocation, keys.first.chunk) !=
             pair.second.cursor().memory().hash(keys.second.allocation, keys.second.chunk);
    });
    return result;
  }
  const auto load = [&](ChunkKey ours) {
    const ChunkKey theirs = unequal.at(ours);
    return ChunkVersions{pair.first.before(ours), pair.first.after(ours), pair.second.before(theirs),
                         pair.second.after(theirs)};
  };
  compare_chunks(pair, chunks, load, result);
  return result;
}

// Compares each buffer from its argument's pointer, for when an allocator has put some elsewhere.
class MovedOutputs {
 public:
  explicit MovedOutputs(const LaunchPair& pair) : pair_{pair} {}

  OutputComparison compare() && {
    for (const LaunchBuffers* side : {&pair_.first, &pair_.second})
      for (const auto& [key, pieces] : side->touched()) place(*side, pieces);
    const std::vector<ChunkKey> chunks{unequal_.begin(), unequal_.end()};
    if (pair_.has_bytes()) {
      compare_chunks(
          pair_, chunks, [&](ChunkKey chunk) { return versions_of(chunk); }, result_);
    } else {
      result_.differences = compare_hashes(pair_.first, chunks);
    }
    return std::move(result_);
  }

 private:
  static std::uint64_t address_of(const Piece& piece) { return piece.buffer.start() + piece.offset; }

  // The other run's chunk that starts where this piece's does.
  std::optional<ChunkKey> chunk_at(const LaunchBuffers& side, const Piece& piece, std::uint64_t shift) const {
    const Cursor& other = pair_.other_than(side).cursor();
    const std::uint64_t start = address_of(piece) - piece.start + shift;
    const Allocation* theirs = other.memory().holding(start);
    if (theirs == nullptr || !other.in_scope(*theirs) || (start - theirs->address) % kChunkSize != 0) return {};
    return ChunkKey{theirs->id, static_cast<std::uint32_t>((start - theirs->address) / kChunkSize)};
  }

  // Whether the other run ends with all that this one changed in the piece.
  bool agrees(const LaunchBuffers& side, const Piece& piece, std::uint64_t shift) const {
    const LaunchBuffers& other = pair_.other_than(side);
    if (const auto theirs = chunk_at(side, piece, shift))
      if (side.cursor().hash_after(piece.chunk.allocation, piece.chunk.chunk) ==
              other.cursor().hash_after(theirs->allocation, theirs->chunk) ||
          change_of_hash(side.cursor(), piece.chunk) == change_of_hash(other.cursor(), *theirs))
        return true;
    if (!pair_.has_bytes()) return false;
    const Bytes before = side.before(piece.chunk);
    const Bytes after = side.after(piece.chunk);
    const Bytes theirs = other.read(address_of(piece) + shift, piece.size, true);
    if (std::ranges::equal(piece.in(after), theirs)) return true;
    for (std::size_t at = 0; at < piece.size; ++at)
      if (after[piece.start + at] != before[piece.start + at] &&
          (at >= theirs.size() || after[piece.start + at] != theirs[at]))
        return false;
    return true;
  }

  // Its own pointer's comes first. A struct's padding may hold any old pointer, so after a member come those below it.
  std::vector<std::uint64_t> shifts_for(const LaunchBuffers& side, const Buffer& buffer) const {
    std::vector<std::uint64_t> shifts;
    if (const auto twin = pair_.twin(side, buffer)) shifts.push_back(twin->start() - buffer.start());
    if (buffer.pointer == nullptr || !side.is_member(*buffer.pointer)) return shifts;
    for (const capture::ArgumentPointer& pointer : side.pointers())
      if (const auto* twin = pointer.allocation == buffer.allocation ? pair_.twin(side, pointer) : nullptr)
        if (pointer.value <= buffer.start() && std::ranges::count(shifts, twin->value - pointer.value) == 0)
          shifts.push_back(twin->value - pointer.value);
    if (buffer.block != nullptr)
      std::ranges::stable_partition(shifts,
                                    [&](std::uint64_t shift) { return leads_to_like_output(side, buffer, shift); });
    return shifts;
  }

  bool leads_to_like_output(const LaunchBuffers& side, const Buffer& buffer, std::uint64_t shift) const {
    return std::ranges::any_of(pair_.other_than(side).touched(), [&](const auto& entry) {
      const capture::Block* block = entry.second[0].buffer.block;
      return block != nullptr && block->address == buffer.block->address + shift && block->size == buffer.block->size;
    });
  }

  void place(const LaunchBuffers& side, const std::vector<Piece>& pieces) {
    const Buffer& buffer = pieces[0].buffer;
    if (!side.is_written(buffer).value_or(true)) return;
    auto& chosen = result_.shifts.at(&side == &pair_.first ? 0 : 1);
    const std::vector<std::uint64_t> shifts = shifts_for(side, buffer);
    for (const std::uint64_t shift : shifts) {
      if (!std::ranges::all_of(pieces, [&](const Piece& piece) { return agrees(side, piece, shift); })) continue;
      chosen[buffer.key()] = shift;
      return;
    }
    if (shifts.empty()) {
      result_.problem = fmt::format("in the {} run it changed {}, which the other run has no counterpart of",
                                    &side == &pair_.first ? "first" : "second", allocation_label(*buffer.allocation));
      return;
    }
    chosen[buffer.key()] = shifts[0];
    for (const Piece& piece : pieces)
      if (!agrees(side, piece, shifts[0])) add_unequal(side, piece, shifts[0]);
  }

  void add_unequal(const LaunchBuffers& side, const Piece& piece, std::uint64_t shift) {
    const bool is_first = &side == &pair_.first;
    if (!pair_.has_bytes()) {
      // Hashes show a difference only in a chunk that is this buffer's alone, and that was equal.
      const auto theirs = chunk_at(side, piece, shift);
      if (theirs && side.pieces_of(piece.chunk).size() == 1 && pair_.other_than(side).pieces_of(*theirs).size() == 1 &&
          side.cursor().memory().hash(piece.chunk.allocation, piece.chunk.chunk) ==
              pair_.other_than(side).cursor().memory().hash(theirs->allocation, theirs->chunk)) {
        unequal_.insert(is_first ? piece.chunk : *theirs);
      } else {
        result_.problem = "its buffers lie elsewhere in the second run, which hashes cannot follow";
        result_.needs_bytes = true;
      }
      return;
    }
    if (is_first) return void(unequal_.insert(piece.chunk));
    const auto twin = pair_.twin(side, piece.buffer);
    const std::uint64_t room = twin ? pair_.first.room_of(*twin) : 0;
    const std::size_t shared = std::min(piece.size, room - std::min(room, piece.offset));
    for (std::size_t end = 0; end < 2 && shared != 0; ++end) {
      const std::uint64_t address = address_of(piece) + shift + end * (shared - 1);
      const Allocation& ours = *pair_.first.cursor().memory().holding(address);
      unequal_.insert({ours.id, static_cast<std::uint32_t>((address - ours.address) / kChunkSize)});
    }
    const Piece beyond{piece.buffer, piece.chunk, piece.start + shared, piece.size - shared, piece.offset + shared};
    if (beyond.size != 0 && !agrees(side, beyond, shift))
      result_.finding = fmt::format("in the second run it wrote to a part of {} that the first has no counterpart of",
                                    allocation_label(*piece.buffer.allocation));
  }

  // The first run's chunk, and what lies as far from the same arguments' pointers in the second.
  ChunkVersions versions_of(ChunkKey chunk) const {
    ChunkVersions versions{pair_.first.before(chunk), pair_.first.after(chunk), {}, {}};
    versions.actual_before = versions.actual = versions.expected_before;
    for (const Piece& piece : pair_.first.pieces_of(chunk)) {
      const auto twin = pair_.twin(pair_.first, piece.buffer);
      const auto chosen = result_.shifts[0].find(piece.buffer.key());
      if ((!twin || is_left_over(pair_.first.cursor(), piece.buffer.start())) && chosen == result_.shifts[0].end())
        continue;
      const std::uint64_t shift =
          chosen != result_.shifts[0].end() ? chosen->second : twin->start() - piece.buffer.start();
      const Bytes after = pair_.second.read(address_of(piece) + shift, piece.size, true);
      for (Bytes* version : {&versions.actual_before, &versions.actual})
        std::ranges::copy(after, version->begin() + piece.start);
      // What the second run changed past the end of this buffer belongs to another.
      const std::uint64_t room =
          twin && twin->start() == piece.buffer.start() + shift ? pair_.second.room_of(*twin) : 0;
      if (piece.offset < room)
        std::ranges::copy(
            pair_.second.read(address_of(piece) + shift, std::min(piece.size, room - piece.offset), false),
            versions.actual_before.begin() + piece.start);
    }
    return versions;
  }

  const LaunchPair& pair_;
  OutputComparison result_;
  std::set<ChunkKey> unequal_;  // of the first run
};

bool any_output_moved(const LaunchPair& pair) {
  for (const LaunchBuffers* side : {&pair.first, &pair.second}) {
    for (const auto& [key, pieces] : side->touched()) {
      const Buffer& buffer = pieces[0].buffer;
      const auto ours = side == &pair.first ? buffer : pair.twin(*side, buffer);
      if (ours && pair.has_moved(*ours) && side->is_written(buffer).value_or(true)) return true;
    }
  }
  return false;
}

// Whether the words that differ, in the first chunk that does, are in both runs addresses outside every allocation:
// those of the host, or of the device heap.
bool are_untracked_addresses(const LaunchPair& pair, const Difference& difference, bool has_heap) {
  const Allocation& ours = *pair.first.cursor().memory().find(difference.allocation);
  const Allocation* theirs = pair.counterpart(pair.first, ours);
  if (theirs == nullptr) return false;
  const std::uint64_t start = round_down(difference.offset, 8);
  const std::uint64_t size = std::min(ours.size, round_down(start, kChunkSize) + kChunkSize) - start;
  const Bytes our_bytes = pair.first.read(ours.address + start, size, true);
  Bytes their_bytes = pair.second.read(theirs->address + start, size, true);
  pair.equate_pointers(our_bytes, their_bytes);
  const auto is_address = [&](const LaunchBuffers& side, std::uint64_t word) {
    return (has_heap ? word > UINT32_MAX && word < kHostAddressEnd : is_like_host_address(word)) &&
           side.cursor().memory().holding(word) == nullptr;
  };
  std::uint64_t bytes_seen = 0;
  for (std::size_t at = 0; at + 8 <= std::min(our_bytes.size(), their_bytes.size()) && bytes_seen < difference.count;
       at += 8) {
    const auto our_word = load<std::uint64_t>(our_bytes, at);
    const auto their_word = load<std::uint64_t>(their_bytes, at);
    if (our_word == their_word) continue;
    if (!is_address(pair.first, our_word) || !is_address(pair.second, their_word)) return false;
    for (std::uint64_t rest = our_word ^ their_word; rest != 0; rest >>= 8) bytes_seen += (rest & 0xff) != 0;
  }
  return bytes_seen != 0;
}

// Whether any chunk that the launch changed seems to hold addresses, if the capture tells.
std::optional<bool> changed_addresses(const LaunchBuffers& side) {
  const capture::Process& process = side.cursor().process();
  if (!process.info().lists_addresses) return std::nullopt;
  return std::ranges::any_of(side.cursor().after().chunks,
                             [&](const auto& change) { return process.holds_addresses(change.hash).value(); });
}

}  // namespace

std::optional<std::uint64_t> OutputComparison::shift_of(const LaunchPair& pair, const LaunchBuffers& side,
                                                        const Buffer& buffer) const {
  if (!shifts[0].empty() || !shifts[1].empty()) {
    const auto& own = shifts.at(&side == &pair.first ? 0 : 1);
    return own.contains(buffer.key()) ? std::optional{own.at(buffer.key())} : std::nullopt;
  }
  const Allocation* theirs = pair.counterpart(side, *buffer.allocation);
  return theirs != nullptr ? std::optional{theirs->address - buffer.allocation->address} : std::nullopt;
}

OutputComparison compare_outputs(const LaunchPair& pair) {
  OutputComparison by_hash = compare_in_place(pair, false);
  if (by_hash.differences.empty() && by_hash.problem.empty()) return by_hash;
  if (!any_output_moved(pair)) return pair.has_bytes() ? compare_in_place(pair, true) : by_hash;
  return MovedOutputs{pair}.compare();
}

bool may_be_only_pointers(const LaunchPair& pair, const std::vector<Difference>& differences) {
  const capture::Process& process = pair.first.cursor().process();
  const bool has_heap =
      std::ranges::any_of(process.modules(), [](const auto& one) { return one.second.heap.has_value(); });
  const capture::Module* module = process.module(pair.first.cursor().launch());
  const bool uses_heap = module != nullptr && module->heap;
  return std::ranges::all_of(differences, [&](const Difference& difference) {
    const auto pieces = pair.first.touched().find(difference.buffer);
    if (pieces == pair.first.touched().end()) return difference.standing == Standing::ignored;
    const numeric::TypeGuess& guess = pair.first.type_of(pieces->second[0].buffer);
    const bool holds_numbers = guess.certainty <= numeric::Certainty::name && guess.type != numeric::ElementType::u64;
    if (pair.has_bytes()) return (has_heap || !holds_numbers) && are_untracked_addresses(pair, difference, has_heap);
    if (holds_numbers) return false;
    const auto listed = changed_addresses(pair.first);
    const auto theirs = changed_addresses(pair.second);
    if (uses_heap || (!listed && !theirs))
      return (uses_heap || pair.addresses_differ()) && (guess.is_stated() || pieces->second.size() <= 2);
    return listed.value_or(true) && theirs.value_or(true) && pair.addresses_differ();
  });
}

}  // namespace reprise::diff
