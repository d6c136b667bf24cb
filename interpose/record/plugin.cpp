#include "record/plugin.hpp"

#include <cxxabi.h>

#include "capture/memory/arguments.hpp"
#include "image/kernel_name.hpp"

namespace reprise::interpose {
namespace {

thread_local bool is_in_callback = false;
thread_local bool is_withdrawing_handler = false;

}  // namespace

Plugin::Plugin(options::ObserverFactory create, Tensors* tensors)
    : tensors_{tensors},
      memory_{sizeof memory_,          this,  &answer<&Plugin::holding>, &is_valid, &answer<&Plugin::below>,
              &answer<&Plugin::above>, &block} {
  const RepriseObserver* made = create(&memory_);
  if (made == nullptr) fail("the observer did not start; mend it, or leave --observer out");
  // An older plug-in knows fewer members, which stay null.
  std::memcpy(&observer_, made, std::min(made->struct_size, sizeof observer_));
  renew_exit_handler();
}

bool Plugin::is_running_here() { return is_in_callback; }

// Exit handlers run last to first, and any callback may construct a static object that `finish` uses. So the handler
// moves to the end each time. The C++ ABI can withdraw one only by running it.
void Plugin::renew_exit_handler() {
  if (observer_.finish == nullptr) return;
  is_withdrawing_handler = true;
  abi::__cxa_finalize(this);
  is_withdrawing_handler = false;
  abi::__cxa_atexit(&finish, this, this);
}

void Plugin::finish(void* self) {
  Plugin& plugin = *static_cast<Plugin*>(self);
  // A forked child inherits the handler.
  if (is_withdrawing_handler || getpid() != plugin.pid_ || plugin.is_finished_.exchange(true)) return;
  plugin.observer_.finish(plugin.observer_.self);
}

void Plugin::allocated(const capture::Allocation& allocation) {
  const std::lock_guard lock{mutex_};
  // The address of an array's linear copy is reprise's own.
  if (!allocation.array) allocations_[{allocation.address, allocation.id}] = allocation;
}

void Plugin::released(const capture::Allocation& allocation) {
  const std::lock_guard lock{mutex_};
  allocations_.erase({allocation.address, allocation.id});
}

const capture::Allocation* Plugin::holding(std::uint64_t address) const {
  const auto next = allocations_.upper_bound({address, UINT32_MAX});
  return next != allocations_.begin() && std::prev(next)->second.holds(address) ? &std::prev(next)->second : nullptr;
}

const capture::Allocation* Plugin::below(std::uint64_t address) const {
  for (auto at = allocations_.upper_bound({address, UINT32_MAX}); at != allocations_.begin();)
    if (!(--at)->second.holds(address)) return &at->second;
  return nullptr;
}

const capture::Allocation* Plugin::above(std::uint64_t address) const {
  const auto next = allocations_.upper_bound({address, UINT32_MAX});
  return next == allocations_.end() ? nullptr : &next->second;
}

template <Plugin::Query kQuery>
int Plugin::answer(void* self, std::uint64_t address, RepriseAllocation* found) {
  Plugin& plugin = *static_cast<Plugin*>(self);
  const std::lock_guard lock{plugin.mutex_};
  const capture::Allocation* allocation = (plugin.*kQuery)(address);
  if (allocation == nullptr) return 0;
  *found = {allocation->address, allocation->size, name_of(allocation->kind).data(), allocation->id};
  return 1;
}

int Plugin::block(void* self, std::uint64_t address, RepriseAllocation* found) {
  Tensors* tensors = static_cast<Plugin*>(self)->tensors_;
  const SharedBlock block = tensors != nullptr ? tensors->holding(address) : nullptr;
  if (block) *found = {block->facts.address, block->facts.size, "block", static_cast<std::uint32_t>(block->id)};
  return block != nullptr;
}

int Plugin::is_valid(void* self, std::uint64_t address, std::uint64_t size) {
  Plugin& plugin = *static_cast<Plugin*>(self);
  const std::lock_guard lock{plugin.mutex_};
  const capture::Allocation* part = plugin.holding(address);
  while (part != nullptr && size > part->address + part->size - address) {
    const capture::Allocation* next = plugin.holding(part->address + part->size);
    part = next != nullptr && part->reservation && next->reservation == part->reservation ? next : nullptr;
  }
  return part != nullptr;
}

void Plugin::surround(const Launch& launch, LaunchId id, const std::function<CUresult()>& run) {
  if (is_finished_) return static_cast<void>(run());
  LaunchDetails details = launch.describe(Detail::brief);
  const capture::Launch& record = details.record;
  const capture::Kernel& kernel = launch.kernel.record;
  if (tensors_ != nullptr && !details.tensors) details.tensors = tensors_->find(kernel.parameters, record.arguments);
  std::deque<std::pair<capture::Tensor, std::string>> named;
  std::vector<RepriseTensor> tensors;
  for (const auto& [its_block, view] : details.tensors ? details.tensors->given : decltype(LaunchTensors::given){}) {
    auto& [tensor, name] = named.emplace_back(view.dtype ? view : its_block->tensor().value_or(view), "");
    name = tensors_->name_of(*its_block, tensor.address);
    tensors.push_back({tensor.address, its_block->facts.address, its_block->facts.size,
                       name.empty() ? nullptr : name.c_str(), tensor.dtype ? name_of(*tensor.dtype).data() : nullptr,
                       tensor.shape.size(), tensor.shape.data(), tensor.strides.data()});
  }
  std::vector<RepriseArgument> arguments;
  arguments.reserve(kernel.parameters.size());
  for (const capture::Parameter& parameter : kernel.parameters) {
    const ByteView bytes = capture::argument_bytes(record, parameter);
    arguments.push_back({bytes.data(), bytes.size()});
  }
  const std::string name = demangle(kernel.symbol);
  const RepriseObservedLaunch observed{sizeof observed,
                                       id.process,
                                       id.number,
                                       kernel.symbol.c_str(),
                                       name.c_str(),
                                       {record.grid[0], record.grid[1], record.grid[2]},
                                       {record.block[0], record.block[1], record.block[2]},
                                       record.shared,
                                       launch.stream.handle,
                                       arguments.data(),
                                       arguments.size(),
                                       record.graph.has_value(),
                                       tensors.data(),
                                       tensors.size()};
  const auto call_back = [&](auto callback, auto... more) {
    is_in_callback = true;
    if (callback != nullptr) callback(observer_.self, &observed, more...);
    is_in_callback = false;
  };
  call_back(observer_.before);
  call_back(observer_.after, static_cast<int>(run()));
  renew_exit_handler();
}

}  // namespace reprise::interpose
