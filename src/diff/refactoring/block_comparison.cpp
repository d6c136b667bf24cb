#include "diff/refactoring/block_comparison.hpp"

#include "base/thread.hpp"

namespace reprise::diff {
namespace {

// A block's contents at one moment.
struct Contents {
  struct Stretch {
    std::uint64_t offset;  // in the block
    std::uint64_t start;   // in the chunk
    Hash chunk;
    bool operator==(const Stretch&) const = default;
  };
  std::vector<Stretch> stretches;  // empty if some of it is out of scope

  Contents(const capture::Cursor& cursor, const BlockPeriod& block, bool is_after) {
    for (std::uint64_t offset = 0; offset < block.size;) {
      const capture::Allocation* allocation = cursor.memory().holding(block.address + offset);
      if (allocation == nullptr || !cursor.in_scope(*allocation)) {
        stretches.clear();
        return;
      }
      const std::uint64_t at = block.address + offset - allocation->address;
      const auto chunk = static_cast<std::uint32_t>(at / kChunkSize);
      stretches.push_back(
          {offset, at % kChunkSize,
           is_after ? cursor.hash_after(allocation->id, chunk) : cursor.memory().hash(allocation->id, chunk)});
      offset += capture::chunk_size(*allocation, chunk) - at % kChunkSize;
    }
  }

  Bytes read(const capture::Process& process, std::uint64_t offset, std::uint64_t size) const {
    Bytes bytes;
    for (auto next = std::ranges::upper_bound(stretches, offset, {}, &Stretch::offset); bytes.size() < size; ++next) {
      const Stretch& own = *std::prev(next);
      const std::uint64_t at = offset + bytes.size();
      const std::uint64_t end = next == stretches.end() ? offset + size : std::min(offset + size, next->offset);
      append(bytes, slice(process.chunks().read(own.chunk, kChunkSize), own.start + at - own.offset, end - at));
      if (next == stretches.end()) break;
    }
    return bytes;
  }
};

// Two kernels may lay the same values out differently.
bool are_laid_out_alike(const capture::Tensor& one, const capture::Tensor& other) {
  return !one.dtype || !other.dtype || (one.is_row_major() && other.is_row_major()) ||
         (one.shape == other.shape && one.strides == other.strides);
}

}  // namespace

const capture::Cursor& BlockComparison::cursor_at(std::size_t run, std::uint64_t launch) {
  constexpr std::size_t kMostCursors = 8;
  std::list<capture::Cursor>& cursors = cursors_.at(run);
  const auto distance = [&](const capture::Cursor& one) { return launch - one.launch().number; };
  auto best = std::ranges::min_element(cursors, {}, distance);
  if (best == cursors.end() || best->launch().number > launch) {
    if (cursors.size() == kMostCursors) cursors.pop_back();
    best = cursors.emplace(cursors.begin(), *processes_.at(run), launch);
    best->next();
  }
  cursors.splice(cursors.begin(), cursors, best);
  while (best->launch().number < launch && best->next()) continue;
  return *best;
}

BlockComparison::Result BlockComparison::compare(const std::array<BlockPeriod, 2>& blocks) {
  std::vector<Contents> versions;  // before and after, in each run
  std::array<capture::Tensor, 2> layouts;
  const capture::Cursor* first = nullptr;
  for (const std::size_t run : {0, 1}) {
    const BlockPeriod& block = blocks.at(run);
    const LaunchMoment start = block.start.value_or(block.end);
    versions.emplace_back(cursor_at(run, start.launch), block, start.is_after);
    if (!block.start)
      for (Contents::Stretch& stretch : versions.back().stretches) stretch.chunk = {};
    const capture::Cursor& cursor = cursor_at(run, block.end.launch);
    versions.emplace_back(cursor, block, block.end.is_after);
    layouts.at(run) = tensor_at(cursor, block.address).value_or(KnownTensor{}).layout;
    if (run == 0) first = &cursor;
  }
  if (std::ranges::any_of(versions, [](const Contents& one) { return one.stretches.empty(); }) ||
      (layouts[0].dtype && layouts[1].dtype && layouts[0].dtype != layouts[1].dtype))
    return {.is_comparable = false};
  Result result{.have_like_layouts = are_laid_out_alike(layouts[0], layouts[1])};
  if (versions[1].stretches == versions[3].stretches) return result;

  const std::uint64_t address = blocks[0].address;
  const std::uint64_t size = blocks[0].size;
  const LaunchBuffers buffers{*first, rules_};
  const capture::Allocation& allocation = *first->memory().holding(address);
  const Buffer buffer = buffers.buffer_at(allocation, address);
  const Policy policy = buffers.policy_of(buffer);
  Difference difference;
  std::tie(difference.allocation, difference.kind, difference.buffer) =
      std::tuple{allocation.id, allocation.kind, buffer.key()};
  difference.offset = address - allocation.address;
  difference.place = place_at(*first, address);
  if (!buffers.has_bytes() || processes_[1]->info().state != capture::StateLevel::full) {
    difference.count = size;
    if (difference.place) difference.place->index.reset();
    const bool may_be_leftovers = versions[0].stretches != versions[2].stretches;
    difference.standing = policy.ignore                          ? Standing::ignored
                          : policy.tolerance || may_be_leftovers ? Standing::undecided
                                                                 : Standing::beyond;
    return result.difference = difference, result;
  }

  numeric::TypeGuess guess = buffers.type_of(buffer);
  if (layouts[1].dtype && guess.certainty > numeric::Certainty::tensor)
    guess = {*layouts[1].dtype, numeric::Certainty::tensor, !is_floating(*layouts[1].dtype)};
  if (size % size_of(guess.type) != 0) guess = {};
  std::vector<numeric::ValueDifference> parts((size + kChunkSize - 1) / kChunkSize);
  parallel_for(parts.size(), [&](std::size_t part) {
    const std::uint64_t offset = part * kChunkSize;
    const auto read = [&](std::size_t version) {
      return versions[version].read(*processes_.at(version / 2), offset,
                                    std::min<std::uint64_t>(kChunkSize, size - offset));
    };
    parts[part] = compare_values(guess, policy.tolerance, {read(0), read(1), read(2), read(3)});
    parts[part].element += offset / size_of(guess.type);
  });
  numeric::ValueDifference& values = difference.values.emplace();
  for (const numeric::ValueDifference& part : parts) values.merge(part);
  if (values.count == 0) {
    // Either both runs left it alone, or each wrote what lay there already.
    const auto whole = [&](std::size_t version) {
      return versions[version].read(*processes_.at(version / 2), 0, size);
    };
    result.is_comparable = whole(1) == whole(3) || whole(0) != whole(1) || whole(2) != whole(3);
    return result;
  }
  const std::uint64_t offset = values.element * size_of(guess.type);
  difference.offset += offset;
  difference.count = values.bytes;
  difference.expected = versions[1].read(*processes_[0], offset, size_of(guess.type));
  difference.actual = versions[3].read(*processes_[1], offset, size_of(guess.type));
  difference.place = place_at(*first, address + offset);
  const bool may_be_pointer =
      offset % 8 == 0 && size - offset >= 8 && !is_floating(guess.type) &&
      first->memory().holding(load<std::uint64_t>(versions[1].read(*processes_[0], offset, 8))) != nullptr;
  difference.standing = policy.ignore                                     ? Standing::ignored
                        : values.beyond_tolerance != 0 && !may_be_pointer ? Standing::beyond
                        : values.beyond_tolerance + values.undecided != 0 ? Standing::undecided
                                                                          : Standing::close;
  return result.difference = difference, result;
}

}  // namespace reprise::diff
