#pragma once

#include "record/sites/sites.hpp"
#include "record/tensors/launch_tensors.hpp"
#include "record/tensors/subdivision.hpp"
#include "record/tensors/torch_allocator.hpp"

namespace reprise::interpose {

// Follows a framework's blocks, and tells the journal of those that are live whenever a launch or a copy is recorded.
// Thread-safe.
class Tensors final : torch_allocator::Listener {
 public:
  // It puts allocations in the place of others, and may wait for a launch that is being recorded.
  using Replace = std::function<void(std::uint32_t context, const Subdivision::Replacement&)>;

  // Without `replace`, allocations stay whole.
  Tensors(Journal& journal, Sites& sites, Replace replace);

  // Once the journal has it, and before it leaves the journal.
  void allocated(const capture::Allocation& allocation);
  void releasing(const capture::Allocation& allocation, bool is_only_renamed);
  void capture_began() { ++captures_; }
  void capture_ended() { --captures_; }
  // A library has put a named array of that size at the end of an allocation.
  void name_array(std::uint64_t address, std::uint64_t size, const std::string& name);

  std::shared_ptr<const LaunchTensors> find(std::span<const capture::Parameter> parameters, ByteView arguments);
  bool has_any() const { return !table_.is_empty(); }
  SharedBlock holding(std::uint64_t address) { return table_.holding(address); }
  // The live ones, and those of the last call and parameters that have been freed since the last launch, as at exit.
  std::vector<SharedBlock> lasting_blocks();
  std::string name_of(const LiveBlock& block, std::uint64_t address);

  // Brings the journal and the parts up to date, as before work in that stream.
  void log_blocks(const Stream* stream = nullptr);
  // Does that too, but for a node, whose blocks count as live for as long as its graph runs.
  void add_to(LaunchDetails& details, const Stream& stream, const Kernel& kernel);
  // For a node that is logged once: it takes its blocks with it, and the journal's stay as they are.
  static void add_to_node(LaunchDetails& details);

 private:
  void block_allocated(std::uint64_t address, std::uint64_t size, const void* stream) override;
  void block_released(std::uint64_t address) override;
  void block_freed(std::uint64_t address) override;
  void cannot_follow(const std::string& why) override { sites_.cannot_follow(why); }

  SharedBlock add(LiveBlock::Facts facts);
  void name_object(const std::string& name, const void* object, bool is_parameter);
  void add_name(const LiveBlock& block, const std::string& name, const capture::Tensor& tensor);
  // These three with `logging_` held.
  void log(const SharedBlock& block);
  void log_free(const SharedBlock& block, std::uint64_t next_launch);
  void replace_allocations();

  Journal& journal_;
  Sites& sites_;
  Replace replace_;
  BlockTable table_;
  std::atomic<int> captures_ = 0;

  std::mutex names_mutex_;
  std::multimap<std::uint64_t, std::pair<std::uint64_t, std::string>> names_;  // by block: an address, and its name
  std::set<SharedBlock> lasting_;

  std::mutex logging_;  // the allocator's tracker never waits for it
  std::map<std::uint64_t, SharedBlock> logged_;
  std::vector<SharedBlock> displaced_;                  // by those of a node, although they are live
  std::map<std::uint64_t, std::uint64_t> allocations_;  // the end of each
  std::map<const void*, std::uint32_t> streams_;
  Subdivision subdivision_;
};

}  // namespace reprise::interpose
