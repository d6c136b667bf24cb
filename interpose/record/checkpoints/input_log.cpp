#include "record/checkpoints/input_log.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

using Role = Readbacks::Role;

// Once before the launch and once after it, which then fit without a wait.
constexpr std::uint64_t kMostHostMemory = Readbacks::kRoom / 2;

}  // namespace

InputLog::InputLog(Device& device, Journal& journal, const Stream& own_stream, std::chrono::milliseconds patience)
    : device_{device},
      journal_{journal},
      own_stream_{own_stream},
      patience_{patience},
      readbacks_{std::make_shared<Readbacks>(device, journal, patience)} {}

void InputLog::add_gap(std::string reason) {
  if (!is_in_gap_.exchange(true)) journal_.add(capture::Gap{std::move(reason)});
}

std::pair<std::uint64_t, InputLog::Entry> InputLog::find(std::optional<std::uint64_t> address) {
  if (!address) return {0, {0, Owner::other, false}};
  const std::lock_guard lock{mutex_};
  const auto at = std::make_reverse_iterator(allocations_.upper_bound(*address));
  if (at != allocations_.rend() && *address - at->first < at->second.size) return *at;
  return {0, {0, Owner::pageable, false}};
}

bool InputLog::read(const Stream& stream, const Area& area, Role role) {
  if (is_in_gap_ || area.size == 0) return false;
  try {
    const auto place = owner_of(area) == Owner::host ? Readbacks::Place::host : Readbacks::Place::gpu;
    if (readbacks_->queue(stream, area, place, role)) return true;
    add_gap(fmt::format("{} of inputs and outputs were waiting for the GPU for more than {}; raise --hold",
                        format_size(Readbacks::kRoom), format_duration(patience_)));
  } catch (const DriverError& error) {
    // As the process ends, the driver refuses a free, and the allocation comes back.
    if (error.result() != CUDA_ERROR_DEINITIALIZED) add_gap(error.what());
  }
  return false;
}

void InputLog::add(const capture::Allocation& allocation) {
  using enum capture::MemoryKind;
  const capture::MemoryKind kind = allocation.kind;
  // Unmapping virtual memory must not have to wait for a launch that only seemed to point to it.
  const Owner owner = !allocation.tracked || allocation.array          ? Owner::other
                      : !is_shared(kind)                               ? Owner::gpu
                      : is_host_writable(kind) && !allocation.physical ? Owner::host
                                                                       : Owner::other;
  {
    const std::lock_guard lock{mutex_};
    const bool is_alias = allocation.physical && std::ranges::any_of(allocations_, [&](const auto& other) {
                            return other.second.physical == allocation.physical;
                          });
    allocations_[allocation.address] = {allocation.size, owner, kind == pinned || kind == registered,
                                        allocation.physical};
    if (owner != Owner::gpu) ++changes_;
    // A replay has its contents already, and work may be writing them right now.
    if (is_alias) return;
  }
  if (owner == Owner::gpu && kind == graphics) add_gap("a graphics API may have written a buffer that it shares");
  // New memory holds what was there before. That of a pool or a graph exists only once its stream gets there.
  if (owner != Owner::gpu || kind == pool || kind == graph) return;
  if (!read(own_stream_, {allocation.address, allocation.size}, Role::input)) return;

  const ScopedContext scope{device_, own_stream_.scope};
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  while (device_.cuStreamQuery(own_stream_.handle) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() > deadline) {
      return add_gap(
          fmt::format("the GPU did not copy a new allocation within {}; raise --hold", format_duration(patience_)));
    }
    std::this_thread::yield();
  }
}

void InputLog::allocated_in(const Stream& stream, AddressSpan memory) {
  if (memory.size <= capture::kLargestReadFromPool) read(stream, {memory.address, memory.size}, Role::input);
}

void InputLog::remove(const capture::Allocation& allocation, Release release) {
  // A free in a stream follows that stream's readbacks. Any other may not wait for them by itself.
  if (release.in_stream == nullptr && !release.only_renamed) {
    const ScopedContext scope{device_, own_stream_.scope};
    poll_until(std::chrono::years{1}, [&] {
      if (!readbacks_->is_reading({allocation.address, allocation.size})) return true;
      const CUresult status = device_.cuStreamQuery(own_stream_.handle);
      return status != CUDA_SUCCESS && status != CUDA_ERROR_NOT_READY;
    });
  }
  const std::lock_guard lock{mutex_};
  if (const auto gone = allocations_.extract(allocation.address); gone && gone.mapped().owner != Owner::gpu) ++changes_;
}

void InputLog::add(const capture::Texture& texture) {
  const std::lock_guard lock{mutex_};
  if (texture.array) array_textures_.insert(texture.id);
}

void InputLog::remove_texture(std::uint32_t id) {
  const std::lock_guard lock{mutex_};
  array_textures_.erase(id);
}

void InputLog::transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous) {
  if (transfer.value) return;
  const Entry to = find(transfer.to.address).second;
  const Entry from = find(transfer.from.address).second;
  const bool is_input = to.owner == Owner::gpu;
  if (is_input == (from.owner == Owner::gpu)) return;
  if (!read(stream, is_input ? transfer.to : transfer.from, is_input ? Role::input : Role::output)) return;
  // The call has waited for the stream, so the program may now use the memory from any other, or unmap it.
  const Entry& outside = is_input ? from : to;
  if (outside.owner == Owner::pageable ? is_synchronous || !is_input : is_synchronous && outside.is_pinned) {
    const ScopedContext scope{device_, stream.scope};
    device_.cuStreamSynchronize(stream.handle);
  }
}

void InputLog::Use::add(const LaunchDetails& launch) {
  if (gap.empty()) gap = launch.record.skip_reason;
  if (gap.empty() && !launch.record.opaque.empty()) gap = "a graph cannot be taken apart: " + launch.record.opaque;
  roots.insert(roots.end(), launch.roots.begin(), launch.roots.end());
  if (launch.module && launch.module->has_managed_variables)
    roots.insert(roots.end(), launch.module->variables.begin(), launch.module->variables.end());
}

InputLog::HostMemory InputLog::host_memory_of(const Use& use) {
  HostMemory used;
  std::uint64_t total = 0;
  for (const std::uint64_t root : use.roots) {
    const auto [address, entry] = find(root);
    if (entry.owner == Owner::host && used.reached.emplace(address, entry.size).second) total += entry.size;
    if (entry.owner == Owner::other) used.gap = "a launch is given memory that another process or GPU can write";
  }
  if (total > kMostHostMemory)
    used.gap = fmt::format("a launch is given {} of pinned or managed memory, and the limit is {}; use --state full",
                           format_size(total), format_size(kMostHostMemory));
  // Nothing can be queued between the nodes of a graph that runs whole.
  for (const Transfer& transfer : use.transfers) {
    const Owner to = owner_of(transfer.to);
    const Owner from = owner_of(transfer.from);
    if (from == Owner::host) used.sources.push_back(transfer.from);
    if (to == Owner::host) used.destinations.push_back(transfer.to);
    if (from >= Owner::pageable && to < Owner::pageable)
      used.gap = "a graph copies from pageable memory or from an array";
  }
  if (use.has_host_nodes && !(used.reached.empty() && used.sources.empty()))
    used.gap = "a graph reads host memory that its own host function may write; use --state full";
  return used;
}

void InputLog::before_work(const Stream& stream, Use& use) {
  if (const std::uint64_t changes = changes_; std::exchange(use.changes, changes) != changes)
    use.host = host_memory_of(use);
  if (!use.gap.empty()) add_gap(use.gap);
  if (std::unique_lock lock{mutex_}; !array_textures_.empty()) {
    lock.unlock();
    add_gap("a texture or surface is bound to an array, which only --state full records");
  }
  if (!use.host.gap.empty()) add_gap(use.host.gap);
  for (const auto& [address, size] : use.host.reached) read(stream, {address, size}, Role::input);
  for (const Area& area : use.host.sources) read(stream, area, Role::input);
}

void InputLog::after_work(const Stream& stream, const Use& use) {
  for (const auto& [address, size] : use.host.reached) read(stream, {address, size}, Role::output);
  for (const Area& area : use.host.destinations) read(stream, area, Role::output);
}

void InputLog::add_results(const Stream& stream, std::span<const AddressSpan> results) {
  constexpr std::uint64_t kLargestAllocation = 256 << 20;
  std::set<std::pair<std::uint64_t, std::uint64_t>> areas;
  for (const AddressSpan result : results) {
    const auto [address, entry] = find(result.address);
    if (entry.owner != Owner::gpu) continue;
    if (result.size == 0 && entry.size > kLargestAllocation)
      add_gap(
          fmt::format("a collective is given an allocation of more than {}, and no tensor says which part it writes",
                      format_size(kLargestAllocation)));
    areas.insert(result.size != 0 ? std::pair{result.address, result.size} : std::pair{address, entry.size});
  }
  for (const auto& [address, size] : areas) read(stream, {address, size}, Role::input);
}

}  // namespace reprise::interpose
