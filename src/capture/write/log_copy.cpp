#include "capture/write/log_copy.hpp"

#include "base/thread.hpp"
#include "capture/read/journal_reader.hpp"

namespace reprise::capture {
namespace {

MemoryState memory_of(const Keyframe& keyframe, const StateChange& state) {
  MemoryState memory;
  for (const Allocation& allocation : keyframe.allocations) memory.add(allocation);
  for (const Texture& texture : keyframe.textures) memory.add(texture);
  for (const Block& block : keyframe.blocks) memory.add(block);
  memory.apply(state.chunks);
  return memory;
}

void copy_segment(const ProcessFiles& segment, bool is_first, ProcessWriter& writer, std::vector<Hash>& needed) {
  StateReader states{segment.states()};
  const auto need = [&](const StateChange& state) {
    for (const ChunkChange& change : state.chunks) needed.push_back(change.hash);
  };
  std::vector<std::pair<std::uint64_t, std::uint64_t>> moved;  // each line's offsets, there and here
  const auto moved_to = [&](std::uint64_t offset) {
    return std::ranges::lower_bound(moved, std::pair{offset, 0UL})->second;
  };
  bool has_begun = false;
  for (JournalReader journal{segment.journal(), 0, UINT64_MAX}; auto record = journal.next_as_stored();) {
    moved.emplace_back(journal.record_offset(), writer.journal_size());
    if (const auto* keyframe = std::get_if<Keyframe>(&*record)) {
      if (std::exchange(has_begun, true) || !is_first) continue;
      const StateChange state = states.read(keyframe->state).change;
      need(state);
      writer.begin_at(memory_of(*keyframe, state), keyframe->next_launch);
      continue;
    }
    has_begun |= !is_definition(*record);
    if (std::holds_alternative<Count>(*record) || (!has_begun && !is_first)) continue;
    if (auto* state = std::get_if<State>(&*record)) {
      const StateChange change = states.read(state->offset).change;
      if (!state->unstored) need(change);
      state->offset = writer.append_state(change);
    } else if (auto* repeat = std::get_if<Repeat>(&*record)) {
      std::tie(repeat->from, repeat->to) = std::pair{moved_to(repeat->from), moved_to(repeat->to)};
    } else if (const auto* read = std::get_if<Readback>(&*record); read != nullptr && !read->output) {
      needed.insert(needed.end(), read->chunks.begin(), read->chunks.end());
    } else if (const auto* module = std::get_if<Module>(&*record)) {
      needed.insert(needed.end(), module->chunks.begin(), module->chunks.end());
    }
    writer.append(*record);
  }
}

}  // namespace

void copy_log(std::span<const ProcessFiles> segments, const ChunkReader& chunks, ProcessWriter& writer,
              const std::function<void(std::uint64_t, std::uint64_t)>& progress) {
  constexpr std::size_t kBatch = 4096;
  std::vector<Hash> needed;
  for (const ProcessFiles& segment : segments) copy_segment(segment, &segment == segments.data(), writer, needed);
  std::ranges::sort(needed);
  needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
  for (std::size_t first = 0; first < needed.size(); first += kBatch) {
    progress(first, needed.size());
    parallel_for(std::min(kBatch, needed.size() - first), [&](std::size_t i) {
      const Hash hash = needed[first + i];
      writer.chunks().store({{hash, chunks.read(hash, kChunkSize)}}, Effort::normal);
    });
  }
}

}  // namespace reprise::capture
