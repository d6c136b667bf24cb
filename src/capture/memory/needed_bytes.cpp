#include "capture/memory/needed_bytes.hpp"

#include "capture/memory/arguments.hpp"

namespace reprise::capture {

NeededBytes::NeededBytes(const LaunchMemory& scene, const Excerpt& excerpt) : scene_{scene} {
  if (scene.memory().blocks().empty()) return;
  for (const Tensor& tensor : scene.launch().tensors) need(tensor.address);
  if (scene.launch().tensors.empty())
    for (const ArgumentPointer& pointer : argument_pointers(scene.kernel(), scene.launch(), scene.memory()))
      need(pointer.value);
  for (const ChunkChange& change : scene.after().chunks) need_changes(change);
  while (!unread_.empty())
    for (const Block* block : std::exchange(unread_, {})) follow_pointers(*block, excerpt);
}

NeededBytes::Range NeededBytes::range_of(std::uint32_t allocation, std::uint32_t chunk) const {
  const Allocation& whole = *scene_.memory().find(allocation);
  const std::uint64_t start = whole.address + chunk_offset(chunk);
  return {start, start + chunk_size(whole, chunk)};
}

void NeededBytes::need(std::uint64_t address) {
  const Block* block = scene_.memory().block_at(address);
  if (block == nullptr || !blocks_.emplace(block->address, block).second) return;
  unread_.push_back(block);
  // To a whole word of the hash, so that leaving the rest out moves the hashes of all results alike.
  needed_.add(Range{block->address, round_up(block->end(), sizeof(Hash))});
}

void NeededBytes::need_changes(const ChunkChange& change) {
  if (!cuts(change.allocation, change.chunk)) return;
  const Range range = range_of(change.allocation, change.chunk);
  const Bytes before = scene_.read_chunk(scene_.memory().hash(change.allocation, change.chunk), kChunkSize);
  const Bytes after = scene_.read_chunk(change.hash, kChunkSize);
  for (std::size_t at = 0; at < boost::icl::length(range); at += sizeof(Hash)) {
    if (load<Hash>(before, at) == load<Hash>(after, at)) continue;
    need(range.lower() + at);
    needed_.add(Range{range.lower() + at, range.lower() + at + sizeof(Hash)});
  }
}

void NeededBytes::follow_pointers(const Block& block, const Excerpt& excerpt) {
  const auto [lowest, highest] = scene_.memory().bounds();
  // Floats that read as a pointer are left over from an earlier tensor.
  if (block.tensor && block.tensor->dtype && is_floating(*block.tensor->dtype)) return;
  for (const auto& [id, chunks] : excerpt) {
    for (const std::uint32_t chunk : chunks) {
      const Range range = range_of(id, chunk);
      const std::uint64_t end = std::min(range.upper(), block.end());
      if (range.lower() >= block.end() || range.upper() <= block.address) continue;
      const Bytes bytes = scene_.read_chunk(scene_.memory().hash(id, chunk), kChunkSize);
      for (std::uint64_t at = std::max(range.lower(), block.address); at + 8 <= end; at += 8)
        if (const auto word = load<std::uint64_t>(bytes, at - range.lower()); word >= lowest && word < highest)
          need(word);
    }
  }
}

bool NeededBytes::cuts(std::uint32_t allocation, std::uint32_t chunk) const {
  const Allocation& whole = *scene_.memory().find(allocation);
  const Block* first = scene_.memory().block_from(whole.address);
  const bool is_pooled = is_part(allocation) || (first != nullptr && first->address < whole.address + whole.size);
  return is_pooled && !boost::icl::contains(needed_, range_of(allocation, chunk));
}

void NeededBytes::cut(std::uint32_t allocation, std::uint32_t chunk, Bytes& bytes) const {
  if (!cuts(allocation, chunk)) return;
  const Range range = range_of(allocation, chunk);
  for (const Range& gap : decltype(needed_){range} - needed_)
    std::fill_n(&bytes[gap.lower() - range.lower()], boost::icl::length(gap), std::byte{});
}

}  // namespace reprise::capture
