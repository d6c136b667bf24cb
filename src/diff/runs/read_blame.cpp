#include "diff/runs/read_blame.hpp"

namespace reprise::diff {
namespace {

struct DifferingRead {
  Buffer buffer;  // of the first run
  std::array<std::uint64_t, 2> addresses;
};

struct ReadComparison {
  std::optional<DifferingRead> first_difference{};
  bool is_whole = true;
};

// Of bytes that one run read, in one piece of a chunk.
void compare_piece(const LaunchPair& pair, std::size_t run, const Piece& piece, const ByteSet& reads,
                   ReadComparison& result) {
  const LaunchBuffers& side = run == 0 ? pair.first : pair.second;
  const LaunchBuffers& other = pair.other_than(side);
  const std::uint64_t start = piece.buffer.start() + piece.offset;
  if (reads.first_from(start).value_or(UINT64_MAX) >= start + piece.size) return;
  const std::optional<Buffer> twin = pair.twin(side, piece.buffer);
  if (!twin || !side.cursor().in_scope(*piece.buffer.allocation) || !other.cursor().in_scope(*twin->allocation))
    return void(result.is_whole = false);
  std::array starts{start, start};
  starts.at(1 - run) = twin->start() + piece.offset;
  const Bytes ours = pair.first.read(starts[0], piece.size, false);
  Bytes theirs = pair.second.read(starts[1], piece.size, false);
  if (ours != theirs) pair.equate_pointers(ours, theirs);
  const std::size_t common = std::min(ours.size(), theirs.size());
  result.is_whole &= reads.first_from(start + common).value_or(UINT64_MAX) >= start + piece.size;
  for (std::size_t at = 0; at < common; ++at)
    if (ours[at] != theirs[at] && reads.contains(start + at))
      return void(result.first_difference = {run == 0 ? piece.buffer : *twin, {starts[0] + at, starts[1] + at}});
}

void compare_reads(const LaunchPair& pair, std::size_t run, const ByteSet& reads, ReadComparison& result) {
  const LaunchBuffers& side = run == 0 ? pair.first : pair.second;
  for (auto at = reads.first_from(0); at && !result.first_difference;) {
    const capture::Allocation* holder = side.cursor().memory().holding(*at);
    if (holder == nullptr) return void(result.is_whole = false);
    const auto chunk = static_cast<std::uint32_t>((*at - holder->address) / kChunkSize);
    for (const Piece& piece : side.pieces_of({holder->id, chunk}))
      if (!result.first_difference) compare_piece(pair, run, piece, reads, result);
    at = reads.first_from(holder->address + capture::chunk_offset(chunk) + chunk_size(*holder, chunk));
  }
}

}  // namespace

void ReadBlame::trace_from(std::uint32_t index) {
  constexpr std::size_t kMostTraced = 32;
  std::array<std::vector<std::uint64_t>, 2> launches;
  for (std::uint32_t next = index; next < runs_[0]->work.size() && launches[0].size() < kMostTraced; ++next) {
    const Work& ours = runs_[0]->work[next];
    if (ours.kernel == nullptr || ours.twin == kNone) continue;
    const Work& theirs = runs_[1]->work[ours.twin];
    if (next != index && ours.results == theirs.results) continue;
    launches[0].push_back(ours.number);
    launches[1].push_back(theirs.number);
  }
  for (const std::size_t run : {0, 1})
    if (run == 0 || !accesses_[0].empty())
      accesses_.at(run) = exact_accesses_(runs_.at(run)->process, launches.at(run));
}

std::optional<Blame> ReadBlame::find(std::uint32_t index, const LaunchPair& pair, const LastWriters& first,
                                     const LastWriters& second) {
  if (!exact_accesses_ || !pair.has_bytes()) return std::nullopt;
  if (!std::exchange(has_traced_, true)) trace_from(index);
  const std::array found{accesses_[0].extract(pair.first.cursor().launch().number),
                         accesses_[1].extract(pair.second.cursor().launch().number)};
  if (!found[0] || !found[1]) return std::nullopt;
  ReadComparison comparison;
  // What it both read and wrote, it may have written first.
  for (const bool is_overwritten : {false, true}) {
    for (const std::size_t run : {0, 1}) {
      const auto& [reads, writes] = found.at(run).mapped();
      compare_reads(pair, run, is_overwritten ? reads & writes : reads - writes, comparison);
    }
    if (const auto& read = comparison.first_difference)
      return Blame{
          Role::effect, describe_input(pair, read->buffer, read->addresses, first, second), is_overwritten, {}, true};
  }
  return comparison.is_whole ? std::optional{Blame{.is_by_reads = true}} : std::nullopt;
}

}  // namespace reprise::diff
