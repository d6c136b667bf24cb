#include "diff/timeline/block_uses.hpp"

namespace reprise::diff {

BlockUses::OfWork& BlockUses::begin(std::uint32_t work) {
  by_work_.resize(work + 1);
  return by_work_.back();
}

BlockUses::Life& BlockUses::life_of(const capture::Block& block) {
  return lives_.try_emplace(block.id, Life{block.address, block.size, block.next_launch}).first->second;
}

void BlockUses::add_named(const capture::Cursor& cursor) {
  constexpr std::string_view kCompiled = "_orig_mod.";  // torch.compile puts this into each path
  const auto& names = cursor.labels().names;
  for (auto next = last_block_ ? names.upper_bound(*last_block_) : names.begin(); next != names.end(); ++next) {
    const capture::Block* block = cursor.memory().block_at(next->second.tensor.address);
    if (block == nullptr || block->id != next->first) continue;
    last_block_ = block->id;
    std::string name = next->second.name;
    if (const std::size_t at = name.find(kCompiled); at != std::string::npos) name.erase(at, kCompiled.size());
    life_of(*block).is_workspace = false;
    named_.emplace(life_of(*block).name = name, block->id);
  }
}

std::optional<std::uint64_t> BlockUses::named(const std::string& name) const {
  return named_.count(name) == 1 ? std::optional{named_.find(name)->second} : std::nullopt;
}

BlockUses::Life& BlockUses::use(std::uint32_t work, const capture::Block& block, bool writes,
                                const capture::Tensor& view) {
  Life& life = life_of(block);
  if (life.uses.empty() || life.uses.back().work != work) {
    const std::uint64_t order = view.is_row_major() ? 0 : checksum(std::as_bytes(std::span{view.strides}));
    life.uses.push_back({work, false, view.address - block.address + order});
    by_work_[work].blocks.push_back(block.id);
  }
  life.uses.back().writes |= writes;
  life.is_workspace &= !block.tensor || !block.tensor->dtype;
  life.freed_before = UINT32_MAX;  // a graph's blocks come back
  return life;
}

void BlockUses::add_launch(std::uint32_t work, const analysis::LaunchBuffers& buffers) {
  const capture::Cursor& cursor = buffers.cursor();
  const capture::Launch& launch = cursor.launch();
  if (cursor.memory().blocks().empty()) return;
  const capture::Site* site = cursor.labels().site(launch.site);
  const bool is_aten = site != nullptr && site->operation.starts_with("aten::");
  add_named(cursor);
  OfWork& own = begin(work);
  for (const capture::Tensor& tensor : launch.tensors)
    if (const capture::Block* block = cursor.memory().block_at(tensor.address))
      use(work, *block, false, tensor.dtype ? tensor : block->tensor.value_or(tensor)).is_workspace &=
          is_aten && !tensor.dtype;
  own.given = own.blocks.size();
  own.is_whole = launch.after && launch.skip_reason.empty() && launch.opaque.empty() && !launch.overlapped;
  for (const auto& [key, pieces] : buffers.touched()) {
    const analysis::Buffer& buffer = pieces[0].buffer;
    if (!buffers.is_written(buffer).value_or(true)) continue;
    own.is_whole &= buffer.block != nullptr;
    if (buffer.block != nullptr) use(work, *buffer.block, true, {buffer.start()}).is_workspace &= is_aten;
  }
}

void BlockUses::add_copy(std::uint32_t work, const capture::MemoryState& memory, const capture::Call& call) {
  if (memory.blocks().empty()) return;
  OfWork& own = begin(work);
  if (const capture::Block* source = memory.block_at(call.source.value_or(0)))
    use(work, *source, false, call.source_tensor.value_or(capture::Tensor{call.source.value_or(0)})).is_workspace =
        false;
  const capture::Block* target = memory.block_at(call.address.value_or(0));
  if (target != nullptr) use(work, *target, true, {call.address.value_or(0)});
  own.given = own.blocks.size();
  own.is_whole = target != nullptr;
}

void BlockUses::add_free(std::uint32_t next_work, const capture::Cursor& cursor, const capture::BlockFree& free) {
  const capture::Block* block = cursor.memory().block_at(free.address);
  if (block == nullptr || !lives_.contains(block->id)) return;
  Life& life = lives_[block->id];
  // As a program ends it frees all, and its results and state are among that.
  const capture::Site* site = cursor.labels().site(free.site);
  if (free.next_launch == cursor.process().index().seen &&
      (site == nullptr || !site->python || (!site->module && (life.uses.empty() || life.uses.back().writes))))
    return;
  life.freed_before = next_work;
}

std::span<const std::uint64_t> BlockUses::blocks_of(std::uint32_t work) const {
  return work < by_work_.size() ? by_work_[work].blocks : std::span<const std::uint64_t>{};
}

}  // namespace reprise::diff
