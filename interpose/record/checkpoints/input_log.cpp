#include "record/checkpoints/input_log.hpp"

#include <set>

#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "record/sites/foreign.hpp"

namespace reprise::interpose {
namespace {

using Role = Readbacks::Role;
constexpr Role kInput{false, std::nullopt};
constexpr Role kOutput{true, std::nullopt};

// Once before the launch and once after it, which then fit without a wait.
constexpr std::uint64_t kMostHostMemory = Readbacks::kRoom / 2;

}  // namespace

InputLog::InputLog(Device& device, Journal& journal, const Stream& own_stream, const options::RecordOptions& options,
                   const snapshot::Kernels& kernels, NanWatch* nans)
    : device_{device},
      journal_{journal},
      own_stream_{own_stream},
      patience_{options.hold},
      compares_uploads_{!options.uses_spool()},
      kernels_{kernels},
      nans_{nans},
      readbacks_{std::make_shared<Readbacks>(device, journal, options.hold)} {}

void InputLog::begin_gap(capture::Gap gap) {
  if (!is_in_gap_.exchange(true)) journal_.add(std::move(gap));
}

std::pair<std::uint64_t, InputLog::Entry> InputLog::find(std::optional<std::uint64_t> address) {
  if (!address) return {0, {0, Owner::other, false}};
  const std::lock_guard lock{mutex_};
  const auto at = std::make_reverse_iterator(allocations_.upper_bound(*address));
  if (at != allocations_.rend() && *address - at->first < at->second.size) return *at;
  return {0, {0, Owner::pageable, false}};
}

bool InputLog::try_queueing(const std::function<bool()>& queue) {
  try {
    if (queue()) return true;
    add_gap(fmt::format("{} of inputs and outputs were waiting for the GPU for more than {}; raise --hold",
                        format_size(Readbacks::kRoom), format_duration(patience_)));
  } catch (const DriverError& error) {
    // As the process ends, the driver refuses a free, and the allocation comes back.
    if (error.result() == CUDA_ERROR_DEINITIALIZED) return false;
    // After a fault every call gives its error. No work follows it, so the log lacks nothing that led there.
    const ScopedContext scope{device_, own_stream_.scope};
    const bool is_fault = device_.cuStreamQuery(own_stream_.handle) == error.result();
    begin_gap(is_fault ? Readbacks::pending_gap() : capture::Gap{error.what()});
  }
  return false;
}

bool InputLog::read(const Stream& stream, const Area& area, Role role, bool reaches_host) {
  const bool is_searched = reaches_host && nans_ != nullptr;
  if ((is_in_gap_ && !is_searched) || area.size == 0) return false;
  const auto place = find(area.address).second.is_on_host ? Readbacks::Place::host : Readbacks::Place::gpu;
  const auto inspection = is_searched ? nans_->inspection_of(area) : Readbacks::Inspection{};
  if (try_queueing([&] { return readbacks_->queue(stream, area, place, role, inspection); })) return true;
  if (is_searched) nans_->note_unchecked("a copy to the host was not searched; raise --hold");
  return false;
}

bool InputLog::read_upload(const Stream& stream, const Area& area, const Area& source) {
  if (!compares_uploads_) return read(stream, area, kInput);
  const auto* start = reinterpret_cast<const std::byte*>(source.address.value());
  if (!source.rows) return read(stream, area, {false, {}, {start, source.size}});
  Bytes packed;
  const capture::Rows& rows = *source.rows;
  for (std::uint64_t z = 0; z < rows.depth; ++z)
    for (std::uint64_t y = 0; y < rows.height; ++y)
      append(packed, ByteView{start + z * rows.layer_pitch + y * rows.pitch, rows.width});
  return read(stream, area, {false, {}, packed});
}

// A tensor may run through several mappings.
bool InputLog::is_on_gpu(AddressSpan memory) {
  for (std::uint64_t at = memory.address; at < memory.address + memory.size;) {
    const auto [address, entry] = find(at);
    if (entry.owner != Owner::gpu) return false;
    at = address + entry.size;
  }
  return true;
}

void InputLog::probe(const Stream& stream, NanWatch::Search search) {
  std::vector<probe::Probe> probes;
  std::vector<std::size_t> ends{0};
  for (const capture::Tensor& tensor : search.tensors) {
    if (is_on_gpu({tensor.address, tensor.span()}))
      std::ranges::copy(probe::probes_for(tensor), std::back_inserter(probes));
    ends.push_back(probes.size());
  }
  const auto add_up = [ends = std::move(ends), done = std::move(search.done)](std::span<const probe::Probe> all) {
    std::vector<probe::NanCount> counts;
    for (std::size_t i = 1; i < ends.size(); ++i)
      counts.push_back(probe::total_of(all.subspan(ends[i - 1], ends[i] - ends[i - 1])));
    done(counts);
  };
  if (!probes.empty() && !try_queueing([&] { return readbacks_->probe(stream, kernels_, probes, add_up); }))
    nans_->note_unchecked("some tensors were not searched; raise --hold");
}

void InputLog::add(const capture::Allocation& allocation) {
  using enum capture::MemoryKind;
  const capture::MemoryKind kind = allocation.kind;
  // Unmapping virtual memory must not have to wait for a launch that only seemed to point to it.
  const Owner owner = !allocation.tracked                    ? Owner::other
                      : !is_shared(kind)                     ? Owner::gpu
                      : kind != peer && !allocation.physical ? Owner::outside
                                                             : Owner::other;
  {
    const std::lock_guard lock{mutex_};
    const bool is_alias = allocation.physical && std::ranges::any_of(allocations_, [&](const auto& other) {
                            return other.second.physical == allocation.physical;
                          });
    allocations_[allocation.address] = {allocation.size, owner, kind == pinned || kind == registered,
                                        is_host_writable(kind), allocation.physical};
    if (allocation.array) arrays_[allocation.address] = allocation.size, ++array_writes_;
    if (owner != Owner::gpu) ++changes_;
    // A replay has its contents already, and work may be writing them right now.
    if (is_alias) return;
  }
  if (owner == Owner::gpu && kind == graphics) add_gap("a graphics API may have written a buffer that it shares");
  // New memory holds what was there before. That of a pool or a graph exists only once its stream gets there.
  if (owner != Owner::gpu || kind == pool || kind == graph) return;
  if (!read(own_stream_, {allocation.address, allocation.size}, kInput)) return;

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
  if (memory.size <= capture::kLargestReadFromPool) read(stream, {memory.address, memory.size}, kInput);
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
  arrays_.erase(allocation.address);
  if (const auto gone = allocations_.extract(allocation.address); gone && gone.mapped().owner != Owner::gpu) ++changes_;
}

// Each stream reads them for itself, since another's launch may have come before the copy that wrote them.
void InputLog::give_arrays(const Stream& stream, const Use& use) {
  std::unique_lock lock{mutex_};
  const std::uint64_t writes = array_writes_;
  if (arrays_.empty() || std::exchange(array_writes_given_[stream.id], writes) == writes) return;
  const auto arrays = arrays_;
  lock.unlock();
  use.copy_arrays(true);
  for (const auto& [address, size] : arrays) read(stream, {address, size}, kInput);
}

void InputLog::compare_arrays(const Stream& stream) {
  std::unique_lock lock{mutex_};
  const auto arrays = array_writes_given_[stream.id] == array_writes_ ? arrays_ : decltype(arrays_){};
  lock.unlock();
  for (const auto& [address, size] : arrays) read(stream, {address, size}, kOutput);
}

bool InputLog::has_arrays() {
  const std::lock_guard lock{mutex_};
  return !arrays_.empty();
}

// A copy from or to pageable memory is done with it once the call returns, so the GPU need not be asked for the bytes.
bool InputLog::log_small_copy(const Area& on_gpu, const Area& pageable, Role role) {
  if (is_in_gap_ || on_gpu.rows || pageable.rows || on_gpu.size == 0 || on_gpu.size > kChunkSize) return false;
  Bytes bytes(on_gpu.size);
  if (!try_reading(pageable.address.value(), bytes)) return false;
  const bool is_searched = role.is_output && nans_ != nullptr;
  readbacks_->add_known(on_gpu.address.value(), std::move(bytes), role,
                        is_searched ? nans_->inspection_of(on_gpu) : Readbacks::Inspection{});
  return true;
}

void InputLog::transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous) {
  if (transfer.value) return;
  if (!transfer.to.address) ++array_writes_;
  if (!transfer.from.address) compare_arrays(stream);
  const Entry to = find(transfer.to.address).second;
  const Entry from = find(transfer.from.address).second;
  const bool is_input = to.owner == Owner::gpu;
  const bool reaches_host = to.is_on_host || to.owner == Owner::pageable;
  if (nans_ != nullptr && reaches_host && !from.is_on_host && from.owner != Owner::gpu && from.owner != Owner::pageable)
    nans_->note_unchecked(
        "what went to the host from an array or from shared memory was not searched; use --state full");
  if (is_input == (from.owner == Owner::gpu)) return;
  if (from.owner == Owner::pageable && log_small_copy(transfer.to, transfer.from, kInput)) return;
  const auto wait = [&] {
    const ScopedContext scope{device_, stream.scope};
    return device_.cuStreamSynchronize(stream.handle) == CUDA_SUCCESS;
  };
  // The driver has waited already, but does not promise to.
  if (to.owner == Owner::pageable && wait() && log_small_copy(transfer.from, transfer.to, kOutput)) return;
  if (!(is_input && from.is_pinned && !is_synchronous
            ? read_upload(stream, transfer.to, transfer.from)
            : read(stream, is_input ? transfer.to : transfer.from, is_input ? kInput : kOutput, reaches_host)))
    return;
  // The call has waited for the stream, so the program may now use the memory from any other, or unmap it.
  const Entry& outside = is_input ? from : to;
  if (outside.owner == Owner::pageable ? is_synchronous || !is_input : is_synchronous && outside.is_pinned) wait();
}

void InputLog::Use::add(const LaunchDetails& launch) {
  if (gap.empty()) gap = launch.record.skip_reason;
  if (gap.empty() && !launch.record.opaque.empty() && launch.record.nodes.empty())
    gap = "a graph cannot be replayed: " + launch.record.opaque;
  has_host_nodes |=
      std::ranges::any_of(launch.record.nodes, [](const capture::StoredNode& node) { return node.host.has_value(); });
  roots.insert(roots.end(), launch.roots.begin(), launch.roots.end());
  if (launch.module && launch.module->has_managed_variables)
    roots.insert(roots.end(), launch.module->variables.begin(), launch.module->variables.end());
}

InputLog::HostMemory InputLog::host_memory_of(const Use& use) {
  HostMemory used;
  std::uint64_t total = 0;
  for (const std::uint64_t root : use.roots) {
    const auto [address, entry] = find(root);
    if (entry.owner == Owner::outside && used.reached.emplace(address, entry.size).second) total += entry.size;
    if (entry.owner == Owner::other) used.gap = "a launch is given memory of another GPU, or shared virtual memory";
  }
  if (total > kMostHostMemory)
    used.gap =
        fmt::format("a launch is given {} of pinned, managed or shared memory, and the limit is {}; use --state full",
                    format_size(total), format_size(kMostHostMemory));
  // Nothing can be queued between the nodes of a graph that runs whole.
  for (const Transfer& transfer : use.transfers) {
    const Owner to = owner_of(transfer.to);
    const Owner from = owner_of(transfer.from);
    if (from == Owner::outside) used.sources.push_back(transfer.from);
    if (to == Owner::outside) used.destinations.push_back(transfer.to);
    if ((from >= Owner::pageable && to < Owner::pageable) || !transfer.to.address)
      used.gap = "a graph copies from pageable memory, or to or from an array";
  }
  if (use.has_host_nodes && !(used.reached.empty() && used.sources.empty()))
    used.gap = "a graph reads host memory that its own host function may write; use --state full";
  return used;
}

void InputLog::before_work(const Stream& stream, Use& use) {
  if (const std::uint64_t changes = changes_; std::exchange(use.changes, changes) != changes)
    use.host = host_memory_of(use);
  if (!use.gap.empty()) add_gap(use.gap);
  if (use.copy_arrays) give_arrays(stream, use);
  if (!use.host.gap.empty()) add_gap(use.host.gap);
  for (const auto& [address, size] : use.host.reached) read(stream, {address, size}, kInput);
  for (const Area& area : use.host.sources)
    find(area.address).second.is_pinned ? read_upload(stream, area, area) : read(stream, area, kInput);
}

void InputLog::after_work(const Stream& stream, const Use& use) {
  if (use.copy_surfaces) use.copy_surfaces();
  const auto compare = [&](const Area& area) { read(stream, area, kOutput, find(area.address).second.is_on_host); };
  for (const auto& [address, size] : use.host.reached) compare({address, size});
  std::ranges::for_each(use.host.destinations, compare);
}

void InputLog::add_results(const Stream& stream, std::span<const AddressSpan> results,
                           std::optional<std::uint32_t> node) {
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
  for (const auto& [address, size] : areas) read(stream, {address, size}, {false, node});
}

}  // namespace reprise::interpose
