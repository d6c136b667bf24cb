#include "check/ownership.hpp"

#include "capture/memory/arguments.hpp"
#include "capture/read/cursor.hpp"
#include "check/accesses.hpp"

namespace reprise::checking {
namespace {

ByteSet extent_of(const capture::Block& block) { return ByteSet::of_range(block.address, block.size); }
ByteSet extent_of(const capture::Allocation& allocation) {
  return ByteSet::of_range(allocation.address, allocation.size);
}

// From a map by address, whose entries do not overlap.
template <class Entry, class End>
std::vector<Entry> take_overlapping(std::map<std::uint64_t, Entry>& entries, std::uint64_t start, std::uint64_t end,
                                    const End& end_of) {
  std::vector<Entry> taken;
  for (auto next = entries.lower_bound(end);
       next != entries.begin() && std::invoke(end_of, std::prev(next)->second) > start;)
    taken.push_back(std::move(entries.extract(std::prev(next)).mapped()));
  return taken;
}

}  // namespace

std::string Ownership::Freed::text() const {
  return line ? fmt::format("which was freed at {}:{}", line->file, line->line)
              : fmt::format("which was freed before launch {}", next_launch);
}

void Ownership::note_freed(Freed freed) {
  const std::uint64_t start = freed.region.start;
  take_overlapping(freed_, start, freed.region.end, [](const Freed& old) { return old.region.end; });
  freed_.emplace(start, std::move(freed));
}

const Ownership::Freed* Ownership::freed_at(std::uint64_t address) const {
  const auto above = freed_.upper_bound(address);
  return above != freed_.begin() && std::prev(above)->second.region.end > address ? &std::prev(above)->second : nullptr;
}

ByteSet Ownership::add(const capture::Allocation& allocation) {
  using enum capture::MemoryKind;
  if (capture::is_part(allocation.id) || !allocations_.emplace(allocation.id, allocation).second) return {};
  const bool is_alias = allocation.physical && std::ranges::any_of(allocations_, [&](const auto& other) {
                          return other.first != allocation.id && other.second.physical == allocation.physical;
                        });
  const capture::MemoryKind kind = allocation.kind;
  return (kind == device || kind == pool || kind == mapped) && !is_alias ? extent_of(allocation) : ByteSet{};
}

void Ownership::note_pool(const capture::Block& block) {
  if (pools_.contains(block.address) && (!block.captured || belongs_to_graphs(block.address))) return;
  for (const auto& [id, allocation] : allocations_) {
    if (allocation.address >= block.end() || block.address >= allocation.address + allocation.size) continue;
    pools_ |= extent_of(allocation);
    if (block.captured) of_graphs_ |= extent_of(allocation);
  }
}

// A framework may make a new tensor of what a graph has left in its pool.
ByteSet Ownership::add(const capture::Block& block) {
  note_pool(block);
  const Freed* freed = freed_at(block.address);
  // With snapshots, a graph's blocks are logged again whenever it runs.
  if (freed != nullptr && freed->block == block.id) return {};
  const std::vector<capture::Block> replaced =
      take_overlapping(blocks_, block.address, block.end(), &capture::Block::end);
  blocks_.emplace(block.address, block);
  const bool is_known = std::ranges::count(replaced, block.id, &capture::Block::id) != 0;
  return is_known || belongs_to_graphs(block.address) ? ByteSet{} : extent_of(block);
}

// A temporary is new if the graph has had another in its place. A copy may have filled it before its first launch.
ByteSet Ownership::add_node(const capture::Launch& node) {
  const std::pair graph_launch{node.graph.value().graph, node.graph.value().launch};
  if (std::exchange(graph_launch_, graph_launch) != graph_launch) temporaries_.clear();
  ByteSet fresh;
  for (const capture::Block& block : node.blocks) {
    note_pool(block);
    if (!block.captured) continue;
    const auto replaced = take_overlapping(temporaries_, block.address, block.end(), &capture::Block::end);
    temporaries_.emplace(block.address, block);
    for (const capture::Block& old : replaced)
      if (old.id != block.id) fresh |= (extent_of(old) & extent_of(block)) - copied_;
    copied_ -= extent_of(block);
  }
  return fresh;
}

ByteSet Ownership::follow(const capture::Record& record) {
  const capture::Labels& labels = scene_.labels();
  if (const auto* allocation = std::get_if<capture::Allocation>(&record)) return add(*allocation);
  if (const auto* block = std::get_if<capture::Block>(&record)) return add(*block);
  if (const auto* launch = std::get_if<capture::Launch>(&record)) return launch->graph ? add_node(*launch) : ByteSet{};
  if (const auto* call = std::get_if<capture::Call>(&record); call != nullptr && is_copy(*call) && !of_graphs_.empty())
    copied_ |= accesses_of(*call, scene_.memory()).writes & of_graphs_;
  if (const auto* keyframe = std::get_if<capture::Keyframe>(&record); keyframe != nullptr && allocations_.empty()) {
    for (const capture::Allocation& allocation : keyframe->allocations) add(allocation);
    for (const capture::Block& block : keyframe->blocks) add(block);
  }
  if (const auto* free = std::get_if<capture::BlockFree>(&record))
    if (const auto gone = blocks_.extract(free->address))
      note_freed({region_of(labels, gone.mapped()), gone.mapped().id, labels.line(free->site), free->next_launch});
  if (const auto* free = std::get_if<capture::Free>(&record); free != nullptr && !free->divided) {
    if (const auto gone = allocations_.extract(free->id)) {
      const capture::Allocation& allocation = gone.mapped();
      if (!pools_.contains(allocation.address))
        note_freed({region_of(allocation), {}, labels.line(free->site), free->next_launch.value_or(0)});
      pools_ -= extent_of(allocation);
      of_graphs_ -= extent_of(allocation);
    }
  }
  return {};
}

// A graph's pool lives as long as the graph does, whatever becomes of its tensors.
void Ownership::give(Given& given, const capture::Block& block, bool is_live) const {
  if (is_live || block.captured || belongs_to_graphs(block.address)) return given.bytes.add(block.address, block.size);
  const Freed* freed = freed_at(block.address);
  given.freed.push_back(freed != nullptr && freed->block == block.id
                            ? *freed
                            : Freed{region_of(scene_.labels(), block), block.id, {}, scene_.launch().number});
}

void Ownership::add_pointer(Given& given, std::uint64_t pointer) const {
  constexpr std::uint64_t kLargestElement = 16;
  const capture::MemoryState& memory = scene_.memory();
  const capture::Launch& launch = scene_.launch();
  const auto is_stale = [&](const Freed& freed) { return pointer >= freed.region.start && pointer < freed.region.end; };
  if (given.bytes.contains(pointer) || std::ranges::any_of(given.freed, is_stale)) return;
  const capture::Allocation* allocation = memory.holding(pointer);
  // Nothing tells which of its temporaries a node has there, and torch.compile keeps tensors there without blocks.
  if (allocation != nullptr && belongs_to_graphs(pointer) && (launch.graph || memory.block_at(pointer) == nullptr))
    return void(given.bytes |= extent_of(*allocation));
  if (const capture::Block* block = memory.block_at(pointer)) {
    const Freed* freed = freed_at(pointer);
    return give(given, *block, freed == nullptr || freed->block != block->id);
  }
  if (allocation != nullptr && !pools_.contains(pointer)) {
    given.bytes |= extent_of(*allocation);
    for (const auto& [id, other] : allocations_)
      if (allocation->reservation && other.reservation == allocation->reservation)
        given.bytes |= extent_of(other) - pools_;
    return;
  }
  // It may be meant for indices that start at 1, or be the end of a range.
  for (const std::uint64_t near : {pointer + kLargestElement, pointer - 1}) {
    const capture::Block* block = memory.block_at(near);
    const capture::Allocation* whole = pools_.contains(near) ? nullptr : memory.holding(near);
    if (block != nullptr && (near > pointer || freed_at(pointer) == nullptr)) given.bytes |= extent_of(*block);
    if (whole != nullptr) given.bytes |= extent_of(*whole);
  }
  if (const Freed* freed = freed_at(pointer)) given.freed.push_back(*freed);
}

std::optional<Ownership::Given> Ownership::given_to_copy(std::uint64_t pointer) const {
  if (!pools_.contains(pointer) || belongs_to_graphs(pointer)) return std::nullopt;
  if (const capture::Block* block = scene_.memory().block_at(pointer)) return Given{extent_of(*block), {}};
  const Freed* freed = freed_at(pointer);
  return freed != nullptr && freed->block ? std::optional{Given{{}, {*freed}}} : std::nullopt;
}

Ownership::Given Ownership::given() const {
  const capture::MemoryState& memory = scene_.memory();
  const capture::Launch& launch = scene_.launch();
  Given given;
  for (const capture::Block& block : launch.blocks) {
    const capture::Block* live = memory.block_at(block.address);
    give(given, block, live != nullptr && live->id == block.id);
  }
  for (const capture::Tensor& tensor : launch.tensors) add_pointer(given, tensor.address);
  capture::each_possible_pointer(launch.arguments,
                                 [&](std::size_t /*offset*/, std::uint64_t pointer) { add_pointer(given, pointer); });
  return given;
}

}  // namespace reprise::checking
