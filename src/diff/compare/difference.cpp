#include "diff/compare/difference.hpp"

#include <fmt/core.h>

#include "base/thread.hpp"

namespace reprise::diff {
namespace {

constexpr std::uint64_t kBins = 128;

// What is settled about a buffer before its pieces are compared.
struct Plan {
  Policy policy;
  numeric::TypeGuess guess;
  std::uint64_t extent = 0;

  std::uint64_t bin() const {
    return std::bit_ceil(std::max<std::uint64_t>(size_of(guess.type), (extent + kBins - 1) / kBins));
  }
};
using Plans = std::map<Buffer::Key, Plan>;

Plans plan_buffers(const LaunchBuffers& buffers, const std::vector<ChunkKey>& chunks,
                   const std::function<ChunkVersions(ChunkKey)>& load) {
  Plans plans;
  for (const ChunkKey chunk : chunks) {
    for (const Piece& piece : buffers.pieces_of(chunk)) {
      const auto [entry, is_new] = plans.try_emplace(piece.buffer.key());
      Plan& plan = entry->second;
      plan.extent = std::max(plan.extent, piece.offset + piece.size);
      if (!is_new) continue;
      if (const auto found = buffers.touched().find(piece.buffer.key()); found != buffers.touched().end())
        plan.extent = std::max(plan.extent, found->second.back().offset + found->second.back().size);
      plan.policy = buffers.policy_of(piece.buffer);
      if (!load) continue;
      plan.guess = buffers.type_of(piece.buffer, [&] {
        const ChunkVersions versions = load(chunk);
        numeric::Sample sample;
        add_changes(sample, piece, piece.in(versions.actual_before), piece.in(versions.actual));
        return sample;
      });
    }
  }
  return plans;
}

// `at` is the first byte of the piece that differs.
Difference begin_difference(const LaunchBuffers& buffers, const Piece& piece, const Plan& plan, std::size_t at) {
  const capture::Cursor& cursor = buffers.cursor();
  const capture::Allocation& allocation = *cursor.memory().find(piece.chunk.allocation);
  Difference difference;
  difference.buffer = piece.buffer.key();
  std::tie(difference.allocation, difference.kind, difference.name) =
      std::tie(allocation.id, allocation.kind, allocation.name);
  difference.offset = capture::chunk_offset(piece.chunk.chunk) + piece.start + at;
  difference.map = {plan.bin(), std::vector<std::uint64_t>((plan.extent + plan.bin() - 1) / plan.bin())};
  if (const capture::ArgumentPointer* pointer = piece.buffer.pointer) {
    difference.argument = pointer->argument;
    difference.argument_offset = piece.offset + at;
    if (cursor.process().kernel(cursor.launch()).parameters[pointer->argument].size != sizeof pointer->value)
      difference.member = pointer->offset;
  }
  return difference;
}

std::optional<Difference> compare_piece(const LaunchBuffers& buffers, const Piece& piece, const Plan& plan,
                                        const ChunkVersions& versions) {
  constexpr std::size_t kShown = 8;
  const ByteView expected = piece.in(versions.expected);
  const ByteView actual = piece.in(versions.actual);
  const std::size_t size = size_of(plan.guess.type);
  std::optional<Difference> difference;
  // A bin of the map at a time.
  for (std::size_t start = 0, end = 0; start < piece.size; start = end) {
    const std::uint64_t offset = piece.offset + start;
    const std::size_t rest = std::min(piece.size - start, plan.bin() - offset % plan.bin());
    // Part of an element means that the type or the alignment is wrong.
    const bool is_whole = offset % size == 0 && rest >= size;
    end = start + (is_whole ? round_down(rest, size) : std::min(rest, size - offset % size));
    const auto part = [&](const Bytes& chunk) { return piece.in(chunk).subspan(start, end - start); };
    numeric::ValueDifference values = compare_values(
        is_whole ? plan.guess : numeric::TypeGuess{}, plan.policy.tolerance,
        {part(versions.expected_before), part(versions.expected), part(versions.actual_before), part(versions.actual)});
    if (values.count == 0) continue;

    if (!difference) {
      const std::size_t first = start + values.element * size_of(values.dtype);
      const std::size_t at =
          std::mismatch(expected.begin() + first, expected.end(), actual.begin() + first).first - expected.begin();
      difference = begin_difference(buffers, piece, plan, at);
      difference->expected = copy_of(expected.subspan(at, std::min(kShown, piece.size - at)));
      difference->actual = copy_of(actual.subspan(at, std::min(kShown, piece.size - at)));
      difference->values.emplace();
    }
    difference->count += values.bytes;
    difference->map.counts[offset / plan.bin()] += is_whole ? values.count : 1;
    values.element += offset / size;
    difference->values->merge(is_whole ? values : numeric::ValueDifference{.beyond_tolerance = 1});
  }
  return difference;
}

void merge(std::map<Buffer::Key, Difference>& all, Difference part) {
  const auto known = all.find(part.buffer);
  if (known == all.end()) {
    const Buffer::Key key = part.buffer;
    all.emplace(key, std::move(part));
    return;
  }
  Difference& whole = known->second;
  if (part.argument_offset.value_or(part.offset) < whole.argument_offset.value_or(whole.offset)) std::swap(whole, part);
  whole.count += part.count;
  for (std::size_t bin = 0; bin < whole.map.counts.size(); ++bin) whole.map.counts[bin] += part.map.counts[bin];
  if (whole.values) whole.values->merge(*part.values);
}

Standing standing_of(const Difference& difference, const Policy& policy) {
  if (policy.ignore) return Standing::ignored;
  if (!difference.values) return policy.tolerance ? Standing::undecided : Standing::beyond;
  if (difference.values->beyond_tolerance != 0) return Standing::beyond;
  return difference.values->undecided != 0 ? Standing::undecided : Standing::close;
}

std::vector<Difference> judged(const LaunchBuffers& buffers, std::map<Buffer::Key, Difference>&& all,
                               const Plans& plans) {
  std::vector<Difference> differences;
  for (auto& [key, difference] : all) {
    difference.standing = standing_of(difference, plans.at(key).policy);
    if (difference.values && difference.values->count == 0) difference.values.reset();
    difference.place =
        place_at(buffers.cursor(), buffers.cursor().memory().find(difference.allocation)->address + difference.offset);
    if (difference.place && difference.expected.empty()) difference.place->index.reset();
    differences.push_back(std::move(difference));
  }
  std::ranges::stable_sort(differences, std::greater{}, &Difference::standing);
  return differences;
}

}  // namespace

std::vector<Difference> compare_bytes(const LaunchBuffers& buffers, const std::vector<ChunkKey>& chunks,
                                      const std::function<ChunkVersions(ChunkKey)>& load) {
  constexpr std::size_t kBatch = 2048;
  const Plans plans = plan_buffers(buffers, chunks, load);
  std::map<Buffer::Key, Difference> all;
  for (std::size_t first = 0; first < chunks.size(); first += kBatch) {
    std::vector<std::vector<Difference>> found(std::min(kBatch, chunks.size() - first));
    parallel_for(found.size(), [&](std::size_t i) {
      const ChunkVersions versions = load(chunks[first + i]);
      for (const Piece& piece : buffers.pieces_of(chunks[first + i]))
        if (auto difference = compare_piece(buffers, piece, plans.at(piece.buffer.key()), versions))
          found[i].push_back(std::move(*difference));
    });
    for (std::vector<Difference>& parts : found)
      for (Difference& part : parts) merge(all, std::move(part));
  }
  return judged(buffers, std::move(all), plans);
}

std::vector<Difference> compare_hashes(const LaunchBuffers& buffers, const std::vector<ChunkKey>& chunks) {
  const Plans plans = plan_buffers(buffers, chunks, {});
  std::map<Buffer::Key, Difference> all;
  for (const ChunkKey chunk : chunks) {
    const std::vector<Piece> pieces = buffers.pieces_of(chunk);
    for (const Piece& piece : pieces) {
      // What lies below an argument's pointer in the same chunk is seldom the launch's.
      if (piece.buffer.pointer == nullptr &&
          std::ranges::any_of(pieces, [](const Piece& one) { return one.buffer.pointer; }))
        continue;
      Difference part = begin_difference(buffers, piece, plans.at(piece.buffer.key()), 0);
      part.count = piece.size;
      for (std::uint64_t at = piece.offset, end = 0; at < piece.offset + piece.size; at = end) {
        end = std::min(round_down(at, part.map.bin) + part.map.bin, piece.offset + piece.size);
        part.map.counts[at / part.map.bin] = end - at;
      }
      merge(all, std::move(part));
    }
  }
  return judged(buffers, std::move(all), plans);
}

Standing worst_standing(const std::vector<Difference>& differences) {
  return differences.empty() ? Standing::ignored
                             : std::ranges::max_element(differences, {}, &Difference::standing)->standing;
}

std::vector<std::string> rules_to_state_types(const std::string& symbol, const std::vector<Difference>& differences) {
  std::vector<std::string> rules;
  for (const Difference& difference : differences) {
    if (difference.standing != Standing::undecided || !difference.values) continue;
    Rule rule = rule_for(symbol, difference.argument);
    rule.dtype = difference.values->dtype;
    if (const std::string text = rule_text(rule); std::ranges::count(rules, text) == 0) rules.push_back(text);
  }
  return rules;
}

}  // namespace reprise::diff
