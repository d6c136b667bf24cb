#include "diff/launch_diff.hpp"

#include <set>

namespace reprise::diff {
namespace {

using capture::Allocation;
using capture::Cursor;

// The hash is a sum over words, so this depends only on the words that the launch changed.
std::array<std::uint32_t, 4> change_of_hash(const Cursor& cursor, ChunkKey key) {
  auto after = std::bit_cast<std::array<std::uint32_t, 4>>(cursor.hash_after(key.allocation, key.chunk));
  const auto before = std::bit_cast<std::array<std::uint32_t, 4>>(cursor.memory().hash(key.allocation, key.chunk));
  std::ranges::transform(after, before, after.begin(), std::minus{});
  return after;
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

OutputComparison compare_in_place(const LaunchPair& pair) {
  ChunkPairs unequal;
  OutputComparison result;
  result.problem = find_unequal(pair, pair.first, unequal);
  if (std::string other = find_unequal(pair, pair.second, unequal); result.problem.empty())
    result.problem = std::move(other);
  if (unequal.empty()) return result;
  std::vector<ChunkKey> chunks;
  for (const auto& [ours, theirs] : unequal) chunks.push_back(ours);
  if (!pair.has_bytes()) {
    result.differences = compare_hashes(pair.first, chunks);
    return result;
  }
  result.differences = compare_bytes(pair.first, chunks, [&](ChunkKey ours) {
    const ChunkKey theirs = unequal.at(ours);
    ChunkVersions versions{pair.first.before(ours), pair.first.after(ours), pair.second.before(theirs),
                           pair.second.after(theirs)};
    pair.equate_pointers(versions.expected, versions.actual);
    return versions;
  });
  return result;
}

// The first run's chunk, and what lies as far from the same arguments' pointers in the second.
ChunkVersions versions_by_argument(const LaunchPair& pair, ChunkKey chunk) {
  ChunkVersions versions{pair.first.before(chunk), pair.first.after(chunk), {}, {}};
  versions.actual_before = versions.actual = versions.expected_before;
  for (const Piece& piece : pair.first.pieces_of(chunk)) {
    const auto twin = pair.twin(pair.first, piece.buffer);
    const std::uint64_t room = twin ? pair.second.room_of(*twin) : 0;
    if (piece.offset >= room) continue;
    for (Bytes* version : {&versions.actual_before, &versions.actual})
      std::ranges::copy(pair.second.read(twin->start() + piece.offset, std::min(piece.size, room - piece.offset),
                                         version == &versions.actual),
                        version->begin() + piece.start);
  }
  pair.equate_pointers(versions.expected, versions.actual);
  return versions;
}

OutputComparison compare_by_argument(const LaunchPair& pair) {
  OutputComparison result;
  std::set<ChunkKey> chunks;
  for (const capture::ChunkChange& change : pair.first.cursor().after().chunks)
    chunks.insert({change.allocation, change.chunk});
  for (const auto& [key, pieces] : pair.second.touched()) {
    const auto twin = pair.twin(pair.second, pieces[0].buffer);
    const std::uint64_t room = twin ? pair.first.room_of(*twin) : 0;
    for (const Piece& piece : pieces) {
      const std::size_t shared = std::min(piece.size, room - std::min(room, piece.offset));
      for (std::size_t end = 0; end < 2 && shared != 0; ++end) {
        const std::uint64_t address = twin->start() + piece.offset + end * (shared - 1);
        const Allocation& ours = *pair.first.cursor().memory().holding(address);
        chunks.insert({ours.id, static_cast<std::uint32_t>((address - ours.address) / kChunkSize)});
      }
      if (shared < piece.size && !std::ranges::equal(piece.in(pair.second.before(piece.chunk)).subspan(shared),
                                                     piece.in(pair.second.after(piece.chunk)).subspan(shared)))
        result.finding = fmt::format("in the second run it wrote to a part of {} that the first has no counterpart of",
                                     allocation_label(*piece.buffer.allocation));
    }
  }
  pair.second.cursor().process().chunks();
  result.differences = compare_bytes(pair.first, {chunks.begin(), chunks.end()},
                                     [&](ChunkKey chunk) { return versions_by_argument(pair, chunk); });
  return result;
}

}  // namespace

OutputComparison compare_outputs(const LaunchPair& pair) {
  OutputComparison result = compare_in_place(pair);
  if (result.differences.empty() && result.problem.empty()) return result;
  const auto has_moved = [&](const auto& entry) {
    const Buffer& buffer = entry.second[0].buffer;
    return pair.has_moved(buffer) && pair.first.is_written(buffer).value_or(true);
  };
  if (std::ranges::none_of(pair.first.touched(), has_moved)) return result;
  if (!pair.has_bytes())
    return {{}, {}, "its buffers lie elsewhere in the second run, which hashes cannot follow", true};
  result = compare_by_argument(pair);
  if (!pair.may_move())
    result.problem = "it wrote the same values, but at another place, although the runs had allocated alike";
  return result;
}

bool may_be_only_pointers(const LaunchPair& pair, const std::vector<Difference>& differences) {
  if (pair.has_bytes() || !pair.addresses_differ()) return false;
  return std::ranges::all_of(differences, [&](const Difference& difference) {
    const auto pieces = pair.first.touched().find(difference.buffer);
    if (pieces == pair.first.touched().end()) return difference.standing == Standing::ignored;
    const Buffer& buffer = pieces->second[0].buffer;
    const numeric::TypeGuess& guess = pair.first.type_of(buffer);
    const bool holds_numbers = guess.certainty <= numeric::Certainty::name && guess.type != numeric::ElementType::u64;
    if (!holds_numbers && (guess.is_stated() || pieces->second.size() <= 2)) return true;
    // At its two ends, a buffer shares a chunk with whatever lay there before, old pointers included.
    const Allocation& ours = *pair.first.cursor().memory().find(difference.allocation);
    const auto chunk = static_cast<std::uint32_t>(difference.offset / kChunkSize);
    const Allocation* theirs = pair.counterpart(pair.first, ours);
    return difference.count <= 2 * kChunkSize && theirs != nullptr &&
           pair.first.cursor().memory().hash(ours.id, chunk) != pair.second.cursor().memory().hash(theirs->id, chunk);
  });
}

}  // namespace reprise::diff
