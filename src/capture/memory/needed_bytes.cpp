#include "capture/memory/needed_bytes.hpp"

#include "capture/memory/arguments.hpp"

namespace reprise::capture {

NeededBytes::NeededBytes(const LaunchMemory& scene, const Excerpt& excerpt, const Cutting& cutting)
    : scene_{scene}, cuts_only_pools_{cutting.cuts_only_pools || cutting.accessed == nullptr} {
  if (cuts_only_pools_ && scene.memory().blocks().empty()) return;
  if (cutting.accessed != nullptr) need_accessed(*cutting.accessed);
  for (const Tensor& tensor : scene.launch().tensors) need(tensor.address);
  if (scene.launch().tensors.empty())
    for (const ArgumentPointer& pointer : argument_pointers(scene.kernel(), scene.launch(), scene.memory()))
      need(pointer.value);
  for (const ChunkChange& change : scene.after().chunks)
    if (cutting.keeps(change)) need_changes(change);
  while (cutting.accessed == nullptr && !unread_.empty())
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

// The gaps of a regular stride stay, since there may be millions.
void NeededBytes::need_accessed(const ByteSet& accessed) {
  for (const auto& [address, block] : scene_.memory().blocks())
    if (accessed.first_from(address).value_or(block.end()) < block.end()) need(address);
  const std::vector<ByteSet::Step>& steps = accessed.steps();
  for (std::size_t index = 0; index + 1 < steps.size(); ++index) {
    const auto [line, mask] = steps[index];
    if (mask == 0) continue;
    const std::uint64_t start = line * ByteSet::kLine + std::countr_zero(mask);
    const std::uint64_t end = steps[index + 1].line * ByteSet::kLine - std::countl_zero(mask);
    needed_.add(Range{round_down(start, sizeof(Hash)), round_up(end, sizeof(Hash))});
  }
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
  const bool may_cut = is_pooled || (!cuts_only_pools_ && !whole.module && whole.kind != MemoryKind::array);
  return may_cut && !boost::icl::contains(needed_, range_of(allocation, chunk));
}

void NeededBytes::cut(std::uint32_t allocation, std::uint32_t chunk, Bytes& bytes, bool was_zeros) const {
  if (!cuts(allocation, chunk)) return;
  const Range range = range_of(allocation, chunk);
  // Without tensors, new code that reads one element too far lands here, and a zero would hide that in a sum.
  const std::byte filler{static_cast<std::uint8_t>(scene_.memory().blocks().empty() && !was_zeros ? 0x47 : 0)};
  for (const Range& gap : decltype(needed_){range} - needed_)
    std::fill_n(&bytes[gap.lower() - range.lower()], boost::icl::length(gap), filler);
}

}  // namespace reprise::capture
