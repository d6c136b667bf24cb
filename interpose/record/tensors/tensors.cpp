#include "record/tensors/tensors.hpp"

#include "base/thread.hpp"
#include "record/tensors/operator_tensors.hpp"

namespace reprise::interpose {
namespace {

constexpr std::size_t kMostTensorNames = 1 << 18;

// On the journal's thread. An operator ends microseconds after its launch, unless it is stuck in the driver.
std::function<void(capture::Record&)> await_tensor(const SharedBlock& block) {
  constexpr std::chrono::milliseconds kPatience{250};
  return [block, deadline = std::chrono::steady_clock::now() + kPatience](capture::Record& record) {
    while (block->is_awaited && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds{20});
    std::get<capture::Block>(record).tensor = block->tensor();
  };
}

capture::Block record_of(const LiveBlock& block) {
  const LiveBlock::Facts& facts = block.facts;
  capture::Block record{block.id, facts.address, facts.size, facts.next_launch, {}, facts.site, block.tensor()};
  if (facts.is_captured) record.captured = true;
  return record;
}

}  // namespace

Tensors::Tensors(Journal& journal, Sites& sites, Replace replace)
    : journal_{journal}, sites_{sites}, replace_{std::move(replace)} {
  sites.follow_tensors(std::bind_front(&Tensors::name_object, this));
}

SharedBlock Tensors::add(LiveBlock::Facts facts) {
  facts.is_early = !sites_.is_following();
  facts.is_captured = captures_ > 0;
  facts.site = sites_.site_if_following();
  SharedBlock block = table_.add(facts);
  if (!facts.is_early) operator_tensors::note_allocated(block);
  return block;
}

void Tensors::block_allocated(std::uint64_t address, std::uint64_t size, const void* stream) {
  if (size == 0 || size > capture::kLargestAllocation || address >= capture::kAddressLimit) return;
  if (!sites_.is_following()) return table_.note_for_later({address, size, journal_.next_launch(), stream});
  add({address, size, journal_.next_launch(), {}, stream, true});
}

void Tensors::block_freed(std::uint64_t address) {
  const std::uint64_t next_launch = journal_.next_launch();
  sites_.is_following() ? table_.remove(address, 1, next_launch) : table_.note_for_later({address, 0, next_launch});
}

void Tensors::block_released(std::uint64_t address) {
  if (const SharedBlock block = sites_.is_following() ? table_.holding(address) : nullptr; block && block->is_logged)
    block->free_site = sites_.site_if_following();
}

void Tensors::allocated(const capture::Allocation& allocation) {
  using enum capture::MemoryKind;
  if (allocation.kind == device || allocation.kind == mapped)
    torch_allocator::follow(*this, allocation.address, allocation.size);
  // Under cudaMallocAsync, or with caching off, it is the tensor. Otherwise a block takes its place at once.
  if ((allocation.kind == device && operator_tensors::is_inside()) ||
      (allocation.kind == pool && torch_operators::is_loaded()))
    add({allocation.address, allocation.size, journal_.next_launch()});
  if (allocation.kind == peer) return;
  const std::lock_guard lock{logging_};
  allocations_[allocation.address] = allocation.address + allocation.size;
  if (replace_) subdivision_.add(allocation);
  replace_allocations();
}

void Tensors::releasing(const capture::Allocation& allocation, bool is_only_renamed) {
  if (allocation.kind == capture::MemoryKind::peer) return;
  if (!is_only_renamed) {
    block_released(allocation.address);
    table_.remove(allocation.address, allocation.size, journal_.next_launch());
  }
  const std::lock_guard lock{logging_};
  allocations_.erase(allocation.address);
  for (auto next = logged_.lower_bound(allocation.address);
       !is_only_renamed && next != logged_.end() && allocation.holds(next->first);)
    log_free(SharedBlock{next++->second}, journal_.next_launch());
  subdivision_.remove(allocation);
  replace_allocations();
}

void Tensors::name_array(std::uint64_t address, std::uint64_t size, const std::string& name) {
  std::unique_lock lock{logging_};
  const auto allocation = allocations_.find(address);
  if (allocation == allocations_.end() || size == 0 || size > allocation->second - address) return;
  const std::uint64_t start = allocation->second - size;
  lock.unlock();
  add_name(*add({start, size, journal_.next_launch()}), name, {start});
}

void Tensors::name_object(const std::string& name, const void* object, bool is_parameter) {
  std::vector<torch_tensors::View> views;
  add_view_of_object(object, views);
  for (const torch_tensors::View& view : views) {
    const SharedBlock block = table_.holding(view.storage);
    if (!block || view.address + view.span > block->end()) continue;
    add_name(*block, name, view.tensor());
    if (view.span == block->facts.size && !block->tensor()) block->set_tensor(view.tensor());
    if (is_parameter) block->is_parameter = true;
    if (const std::lock_guard lock{names_mutex_}; is_parameter && lasting_.size() < kMostTensorNames)
      lasting_.insert(block);
  }
}

std::vector<SharedBlock> Tensors::lasting_blocks() {
  std::vector<SharedBlock> blocks = table_.all();
  const std::lock_guard lock{names_mutex_};
  for (const SharedBlock& block : std::exchange(lasting_, {blocks.begin(), blocks.end()}))
    if (!block->is_live && block->freed_before == journal_.next_launch() && !table_.holding(block->facts.address))
      blocks.push_back(block);
  return blocks;
}

// As in named_parameters(), a tensor that several modules share keeps its first name.
void Tensors::add_name(const LiveBlock& block, const std::string& name, const capture::Tensor& tensor) {
  if (!name_of(block, tensor.address).empty()) return;
  {
    const std::lock_guard lock{names_mutex_};
    if (names_.size() == kMostTensorNames) return;
    names_.emplace(block.id, std::pair{tensor.address, name});
  }
  journal_.add(capture::TensorName{block.id, name, tensor});
}

std::string Tensors::name_of(const LiveBlock& block, std::uint64_t address) {
  const std::lock_guard lock{names_mutex_};
  for (auto [named, end] = names_.equal_range(block.id); named != end; ++named)
    if (named->second.first == address) return named->second.second;
  return {};
}

std::shared_ptr<const LaunchTensors> Tensors::find(std::span<const capture::Parameter> parameters, ByteView arguments) {
  if (table_.is_empty()) return nullptr;
  if (torch_tensors::are_unreadable()) cannot_follow("tensors have no types: reprise cannot read this PyTorch's");
  std::vector<torch_tensors::View> passed;
  for (const void* object : sites_.triton_tensors()) add_view_of_object(object, passed);
  return std::make_shared<LaunchTensors>(find_tensors(table_, parameters, arguments, passed));
}

void Tensors::log(const SharedBlock& block) {
  const LiveBlock::Facts& facts = block->facts;
  if (const auto same = logged_.find(facts.address); same != logged_.end() && same->second == block) return;
  // A graph may outlive its memory.
  const auto above = allocations_.upper_bound(facts.address);
  if (above == allocations_.begin() || std::prev(above)->second <= facts.address) return;
  for (auto next = logged_.lower_bound(block->end());
       next != logged_.begin() && std::prev(next)->second->end() > facts.address; next = logged_.erase(std::prev(next)))
    if (std::prev(next)->second->is_live) displaced_.push_back(std::prev(next)->second);
  logged_.emplace(facts.address, block);

  const bool is_awaited = block->is_awaited;
  capture::Block record = record_of(*block);
  if (is_awaited) record.tensor.reset();
  if (const auto stream = facts.stream ? streams_.find(*facts.stream) : streams_.end(); stream != streams_.end())
    record.stream = stream->second;
  journal_.add(std::move(record), is_awaited ? await_tensor(block) : nullptr);
  if (facts.is_pooled) subdivision_.cut_out(facts.address, facts.size);
}

void Tensors::log_free(const SharedBlock& block, std::uint64_t next_launch) {
  const auto found = logged_.find(block->facts.address);
  if (found == logged_.end() || found->second != block) return;
  logged_.erase(found);
  journal_.add(capture::BlockFree{block->facts.address, next_launch, block->free_site});
}

void Tensors::replace_allocations() {
  for (const auto& [context, replacement] : subdivision_.take_replacements()) replace_(context, replacement);
  if (subdivision_.has_given_up()) cannot_follow("snapshots are no longer by tensor, since there are too many tensors");
}

void Tensors::log_blocks(const Stream* stream) {
  if (table_.is_empty()) return;
  const std::lock_guard lock{logging_};
  if (stream != nullptr) streams_[stream->handle == CU_STREAM_LEGACY ? nullptr : stream->handle] = stream->id;
  const auto [allocated, freed] = table_.take_changes();
  for (const auto& [block, next_launch] : freed) log_free(block, next_launch);
  for (const SharedBlock& block : std::exchange(displaced_, {}))
    if (block->is_live) log(block);
  for (const SharedBlock& block : allocated) log(block);
  replace_allocations();
}

void Tensors::add_to_node(LaunchDetails& details) {
  if (!details.tensors) return;
  capture::Launch& record = details.record;
  const auto add_block = [&](const LiveBlock& block) {
    if (std::ranges::count(record.blocks, block.id, &capture::Block::id) == 0)
      record.blocks.push_back(record_of(block));
  };
  for (const SharedBlock& block : details.tensors->near) add_block(*block);
  for (const auto& [block, view] : details.tensors->given) {
    add_block(*block);
    record.tensors.push_back(view.dtype ? view : block->tensor().value_or(view));
  }
}

void Tensors::add_to(LaunchDetails& details, const Stream& stream, const Kernel& kernel) {
  capture::Launch& record = details.record;
  const bool is_node = record.graph && record.graph->node;
  if (!is_node) log_blocks(&stream);
  const auto tensors = details.tensors ? details.tensors : find(kernel.record.parameters, record.arguments);
  if (!tensors) return;
  if (details.tensors || !record.opaque.empty()) {
    const std::lock_guard lock{logging_};
    for (const SharedBlock& block : tensors->near) log(block);
    for (const auto& [block, view] : tensors->given) log(block);
    replace_allocations();
    if (!record.opaque.empty()) std::ranges::copy(subdivision_.addresses_of_parts(), std::back_inserter(details.roots));
  }
  for (const SharedBlock& block : tensors->near) details.roots.push_back(block->facts.address);
  record.tensors.reserve(tensors->given.size());
  for (const auto& [block, view] : tensors->given)
    record.tensors.push_back(
        !view.dtype || block->facts.is_early || block->tensor() != view ? view : capture::Tensor{view.address});
}

}  // namespace reprise::interpose
