#include "replay/forward/logged_operations.hpp"

#include "capture/memory/arguments.hpp"

namespace reprise::replay {
namespace {

using Operation = Dependencies::Operation;

// The block that a pointer leads to, or else all that lies between the blocks there.
capture::AddressRange extent_around(const capture::MemoryState& memory, const capture::Launch& launch,
                                    const capture::Allocation& allocation, std::uint64_t pointer) {
  for (const capture::Block& block : launch.blocks)
    if (block.holds(pointer)) return {block.address, block.end()};
  if (const capture::Block* block = memory.block_at(pointer)) return {block->address, block->end()};
  capture::AddressRange gap = allocation.extent();
  const auto next = memory.blocks().upper_bound(pointer);
  if (next != memory.blocks().end()) gap.end = std::min(gap.end, next->first);
  if (next != memory.blocks().begin()) gap.start = std::max(gap.start, std::prev(next)->second.end());
  return gap;
}

class OperationReader {
 public:
  OperationReader(const capture::Cursor& cursor, GpuMemory& memory) : cursor_{cursor}, memory_{memory} {}

  std::vector<Operation> read(IntervalPlayer& intervals) {
    memory_.rescan();
    for (const ChunkKey key : memory_.stale_chunks())
      if (const auto module = cursor_.memory().find(key.allocation)->module) variables_[*module].insert(key.allocation);
    intervals.rewind();
    for (const auto& [address, block] : cursor_.memory().blocks()) blocks_.insert(block.id);
    while (const auto record = intervals.next()) std::visit([this](const auto& known) { add(known); }, *record);
    return std::move(operations_);
  }

 private:
  void add(const auto& /*other record*/) {}

  void add(const capture::Call& call) {
    if (!is_copy(call)) return;
    Operation& copy = operations_.emplace_back(Operation{cursor_.line(), {}, {}});
    give_copy(call);
    if (!call.rows && !call.source_rows && copy.ranges.size() == (call.value ? 1 : 2))
      copy.kind = call.value ? Operation::Kind::overwrite : Operation::Kind::copy;
    if (copy.kind == Operation::Kind::work && copy.ranges.size() < 2) operations_.pop_back();
  }

  void add(const capture::Block& block) {
    if (block.size != 0 && blocks_.insert(block.id).second)
      replace({block.address, block.end()}, Operation::Kind::new_block);
  }

  void add(const capture::Allocation& made) { replace(made.extent(), Operation::Kind::overwrite); }

  void add(const capture::Readback& input) {
    if (input.output) return;
    if (input.height == 1 && !input.node)
      replace({input.address, input.address + input.width}, Operation::Kind::overwrite);
    const capture::Allocation* given = cursor_.memory().holding(input.address);
    if (given != nullptr && given->module && still_holds(*given, input)) variables_[*given->module].erase(given->id);
  }

  void add(const capture::Launch& launch) {
    if (launch.collective) return;
    operations_.push_back({cursor_.line(), {{launch.kernel, launch.site}}, {}});
    give_pointers(launch.arguments);
    for (const capture::StoredNode& node : launch.nodes) {
      give_pointers(node.arguments);
      for (const capture::Call& copy : node.copies) give_copy(copy);
    }
    if (const auto module = cursor_.process().kernel(launch).module)
      for (const std::uint32_t id : variables_[*module])
        if (const capture::Allocation* variable = cursor_.memory().find(id)) give(variable->address);
  }

  void replace(capture::AddressRange range, Operation::Kind kind) {
    operations_.push_back({cursor_.line(), {}, {}, {range}, kind});
  }

  // These three add to the latest operation.
  void give(std::uint64_t pointer) {
    const capture::Allocation* allocation = cursor_.memory().holding(pointer);
    if (allocation == nullptr) return;
    operations_.back().allocations.push_back(allocation->id);
    operations_.back().ranges.push_back(extent_around(cursor_.memory(), cursor_.launch(), *allocation, pointer));
  }

  void give_pointers(ByteView arguments) {
    capture::each_possible_pointer(arguments, [this](std::size_t /*offset*/, std::uint64_t pointer) { give(pointer); });
  }

  void give_copy(const capture::Call& copy) {
    for (const std::uint64_t start : {copy.address.value(), copy.source.value_or(0)}) {
      const capture::Allocation* allocation = cursor_.memory().holding(start);
      if (allocation == nullptr || copy.size.value_or(0) == 0) continue;
      const bool is_dense = !copy.rows && !copy.source_rows;
      operations_.back().allocations.push_back(allocation->id);
      operations_.back().ranges.push_back(is_dense ? capture::AddressRange{start, start + *copy.size}
                                                   : extent_around(cursor_.memory(), {}, *allocation, start));
    }
  }

  bool still_holds(const capture::Allocation& allocation, const capture::Readback& input) const {
    if (memory_.held().find(allocation.id) == nullptr || input.size() != allocation.size) return false;
    for (std::uint32_t chunk = 0; capture::chunk_offset(chunk) < allocation.size; ++chunk)
      if (memory_.hash({allocation.id, chunk}) != (input.chunks.empty() ? Hash{} : input.chunks[chunk])) return false;
    return true;
  }

  const capture::Cursor& cursor_;
  GpuMemory& memory_;
  // By module. Its variables would join all its launches, so those do not count that still hold what a checkpoint or an
  // input gave them.
  std::map<std::uint32_t, std::set<std::uint32_t>> variables_;
  std::set<std::uint64_t> blocks_;  // one may be logged again
  std::vector<Operation> operations_;
};

}  // namespace

std::vector<Operation> logged_operations(const capture::Cursor& cursor, GpuMemory& memory, IntervalPlayer& intervals) {
  return OperationReader{cursor, memory}.read(intervals);
}

}  // namespace reprise::replay
