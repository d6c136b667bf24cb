#include "diff/launch_diff.hpp"

#include <set>

#include "base/thread.hpp"

namespace reprise::diff {
namespace {

using capture::Allocation;
using capture::Cursor;

bool are_alike(const Allocation& first, const Allocation& second) {
  return first.size == second.size && first.kind == second.kind && first.name == second.name;
}

class Side {
 public:
  Side(const Cursor& cursor, bool same_allocations)
      : cursor_{cursor},
        same_allocations_{same_allocations},
        pointers_{
            capture::argument_pointers(cursor.process().kernel(cursor.launch()), cursor.launch(), cursor.memory())} {}

  const Cursor& cursor() const { return cursor_; }
  const std::vector<capture::ArgumentPointer>& pointers() const { return pointers_; }
  bool has_bytes() const { return cursor_.process().info().state == capture::StateLevel::full; }

  Bytes before(const Allocation& allocation, std::uint32_t chunk) const {
    return read(cursor_.memory().hash(allocation.id, chunk), allocation, chunk);
  }
  Bytes after(const Allocation& allocation, std::uint32_t chunk) const {
    return read(cursor_.hash_after(allocation.id, chunk), allocation, chunk);
  }

  // This run's allocation that plays the part that `theirs` plays in the other run.
  const Allocation* counterpart(const Side& other, const Allocation& theirs) const {
    // Arguments are only a guide when the runs allocated differently: here, another argument is the wrong buffer.
    if (same_allocations_) return cursor_.memory().find(theirs.id);
    const auto fits = [&](const Allocation* ours) { return ours != nullptr && are_alike(*ours, theirs); };
    for (const capture::ArgumentPointer& their : other.pointers_)
      for (const capture::ArgumentPointer& our : pointers_)
        if (their.allocation == &theirs && our.argument == their.argument && our.offset == their.offset &&
            fits(our.allocation))
          return our.allocation;
    for (const Allocation* ours : {cursor_.memory().find(theirs.id), cursor_.memory().holding(theirs.address)})
      if (fits(ours)) return ours;
    for (const auto& [id, entry] : cursor_.memory().entries())
      if (!theirs.name.empty() && fits(&entry.allocation)) return &entry.allocation;
    return nullptr;
  }

 private:
  Bytes read(Hash hash, const Allocation& allocation, std::uint32_t chunk) const {
    return cursor_.process().chunks().read(hash, capture::chunk_size(allocation, chunk));
  }

  const Cursor& cursor_;
  bool same_allocations_;
  std::vector<capture::ArgumentPointer> pointers_;
};

struct ChunkPair {
  const Allocation* first;
  const Allocation* second;
  std::uint32_t chunk;

  bool operator<(const ChunkPair& other) const {
    return std::tuple{first->id, chunk, second->id} < std::tuple{other.first->id, other.chunk, other.second->id};
  }
};

// Pointers to the same place are equal, although the two runs may have put that place at different addresses.
bool is_same_pointer(const Side& first, std::uint64_t ours, const Side& second, std::uint64_t theirs) {
  const Allocation* our_target = first.cursor().memory().holding(ours);
  const Allocation* their_target = our_target ? second.cursor().memory().holding(theirs) : nullptr;
  return their_target != nullptr && ours - our_target->address == theirs - their_target->address &&
         second.counterpart(first, *our_target) == their_target;
}

// The two results, made equal wherever a difference does not count.
std::pair<Bytes, Bytes> results_that_count(const Side& first, const Side& second, const ChunkPair& pair) {
  const Bytes first_before = first.before(*pair.first, pair.chunk);
  const Bytes second_before = second.before(*pair.second, pair.chunk);
  Bytes ours = first.after(*pair.first, pair.chunk);
  const Bytes second_after = second.after(*pair.second, pair.chunk);
  Bytes theirs = second_after;
  for (std::size_t at = 0; at + 8 <= ours.size(); at += 8) {
    const auto our_word = load<std::uint64_t>(ours, at);
    const auto their_word = load<std::uint64_t>(theirs, at);
    if (our_word != their_word && is_same_pointer(first, our_word, second, their_word)) store(theirs, at, our_word);
  }
  for (std::size_t i = 0; i < ours.size(); ++i)
    if (first_before[i] == ours[i] && second_before[i] == second_after[i]) theirs[i] = ours[i];
  return {std::move(ours), std::move(theirs)};
}

// Adds the chunks that `side` changed and that end up with other contents in the other run. Returns what it could
// not pair.
std::string find_unequal(const Side& side, const Side& other, bool is_first, std::set<ChunkPair>& pairs) {
  std::string problem;
  const Allocation* ours = nullptr;
  const Allocation* theirs = nullptr;
  for (const capture::ChunkChange& change : side.cursor().after().chunks) {
    if (ours == nullptr || ours->id != change.allocation) {
      ours = side.cursor().memory().find(change.allocation);
      theirs = other.counterpart(side, *ours);
    }
    if (theirs == nullptr || !other.cursor().in_scope(*theirs)) {
      problem = fmt::format("in the {} run it changed {}, which the other run {}", is_first ? "first" : "second",
                            allocation_label(*ours), theirs ? "did not have in scope" : "has no counterpart of");
    } else if (change.hash != other.cursor().hash_after(theirs->id, change.chunk)) {
      pairs.insert(is_first ? ChunkPair{ours, theirs, change.chunk} : ChunkPair{theirs, ours, change.chunk});
    }
  }
  return problem;
}

void tally_bytes(const Side& first, const Side& second, const std::vector<ChunkPair>& pairs, DifferenceTally& tally) {
  constexpr std::size_t kBatch = 256;
  first.cursor().process().chunks();  // opened here, and not by several threads at once
  second.cursor().process().chunks();
  for (std::size_t start = 0; start < pairs.size(); start += kBatch) {
    std::vector<std::pair<Bytes, Bytes>> results(std::min(kBatch, pairs.size() - start));
    parallel_for(results.size(),
                 [&](std::size_t i) { results[i] = results_that_count(first, second, pairs[start + i]); });
    for (std::size_t i = 0; i < results.size(); ++i)
      tally.add(*pairs[start + i].first, pairs[start + i].chunk, results[i].first, results[i].second);
  }
}

}  // namespace

std::optional<LaunchComparison> without_results(const capture::Launch& first, const capture::Launch& second) {
  for (const capture::Launch* launch : {&first, &second}) {
    const char* run = launch == &first ? "first" : "second";
    if (!launch->gap.empty()) return {{Outcome::skipped, fmt::format("in the {} run, {}", run, launch->gap)}};
    if (!launch->before) return {{Outcome::skipped, fmt::format("the {} run was recorded with --state none", run)}};
  }
  if (first.after && second.after) return std::nullopt;
  if (!first.after && !second.after) return {{Outcome::skipped, "it finished in neither run"}};
  return {{Outcome::different, fmt::format("it finished only in the {} run", first.after ? "first" : "second")}};
}

LaunchComparison compare_launch(const Cursor& first_cursor, const Cursor& second_cursor) {
  if (auto early = without_results(first_cursor.launch(), second_cursor.launch())) return *early;
  const bool same_allocations = first_cursor.memory().layout() == second_cursor.memory().layout();
  const Side first{first_cursor, same_allocations};
  const Side second{second_cursor, same_allocations};
  std::set<ChunkPair> unequal;
  std::string problem = find_unequal(first, second, true, unequal);
  if (std::string other = find_unequal(second, first, false, unequal); problem.empty()) problem = std::move(other);

  DifferenceTally tally{first.pointers()};
  const bool has_bytes = first.has_bytes() && second.has_bytes();
  if (has_bytes && !unequal.empty()) tally_bytes(first, second, {unequal.begin(), unequal.end()}, tally);
  if (!has_bytes)
    for (const ChunkPair& pair : unequal) tally.add_whole(*pair.first, pair.chunk);

  auto differences = tally.differences();
  if (!differences.empty() && (first_cursor.launch().overlapped || second_cursor.launch().overlapped))
    return {Outcome::skipped, fmt::format("memory differs after it, but {}", capture::kOverlapped),
            std::move(differences)};
  if (!differences.empty())
    return {Outcome::different,
            has_bytes ? "it wrote other bytes"
                      : "the hashes of what it wrote differ; record with --state full to see the bytes",
            std::move(differences)};
  return {problem.empty() ? Outcome::equal : Outcome::skipped, problem};
}

}  // namespace reprise::diff
