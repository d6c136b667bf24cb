// Recorder: the log of --state checkpoint, which has all that a forward replay needs.

#include "record/recorder.hpp"

namespace reprise::interpose {

// What is read or searched around a launch, or around a whole graph.
struct LoggedWork {
  InputLog::Use use;
  NanWatch::Decided decided{};
  std::map<std::uint32_t, std::vector<AddressSpan>> results{};  // of a graph's collectives, by node
};

struct LoggedGraph : LoggedWork {
  capture::GraphLog log;
};

namespace {

void follow_arrays(InputLog::Use& use, const LaunchDetails& details) {
  use.copy_arrays = details.copy_arrays;
  use.copy_surfaces = details.finish;
}

}  // namespace

std::shared_ptr<CheckpointRecorder> Recorder::checkpoints() {
  if (!takes_checkpoints()) return nullptr;
  const std::lock_guard lock{mutex_};
  return checkpoints_;
}

void Recorder::open_for_checkpoints(const Context& context) {
  if (const auto first = checkpoints()) {
    const Operation operation{*this};
    journal_.stop_snapshots("--state checkpoint follows one context at a time, and this is a second; use --state full");
    return;
  }
  auto recorder =
      std::make_shared<CheckpointRecorder>(device_, context, journal_, checkpoint_lock_, options_, nans_.get());
  if (journal_.next_launch() != 0) recorder->begin_interval();
  const std::lock_guard lock{mutex_};
  checkpoints_ = std::move(recorder);
}

bool Recorder::has_arrays() {
  const auto own = checkpoints();
  InputLog* inputs = own->inputs();
  return inputs != nullptr && inputs->has_arrays();
}

void Recorder::add_gap(std::string reason) {
  const Operation operation{*this};
  const auto own = checkpoints();
  if (InputLog* inputs = own ? own->inputs() : nullptr) inputs->add_gap(std::move(reason));
}

StreamLocks::Guard Recorder::lock_stream(std::uint32_t stream) {
  StreamLocks::Guard guard = stream_locks_.try_lock(stream, options_.hold);
  if (!guard)
    add_gap("a thread used a stream while another was blocked in it, so their order is unknown; raise --hold");
  return guard;
}

void Recorder::transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous) {
  const auto own = checkpoints();
  if (InputLog* inputs = own ? own->inputs() : nullptr) {
    inputs->transferred(stream, transfer, is_synchronous);
    own->note_work(stream);
  }
}

void Recorder::allocated_in(const Stream& stream, AddressSpan memory) {
  const auto own = checkpoints();
  if (InputLog* inputs = own ? own->inputs() : nullptr) {
    inputs->allocated_in(stream, memory);
    note_other_work();
    own->note_work(stream);
  }
}

// NCCL's arguments name the buffers that it sends and receives. Under PyTorch, the others lead to its own memory.
std::vector<AddressSpan> Recorder::as_collective(LaunchDetails& details) {
  details.record.collective = true;
  details.record.skip_reason = "it is a collective, which cannot be replayed without the other ranks";
  std::vector<AddressSpan> results;
  const auto add_block = [&](std::uint64_t address) {
    if (const SharedBlock block = tensors_->holding(address))
      results.push_back({block->facts.address, block->facts.size});
  };
  for (const capture::Tensor& tensor : details.record.tensors)
    tensor.dtype ? results.push_back({tensor.address, tensor.span()}) : add_block(tensor.address);
  if (!results.empty()) return results;
  for (const std::uint64_t root : details.roots)
    tensors_ && tensors_->has_any() ? add_block(root) : results.push_back({root, 0});
  return results;
}

// False if it did not run.
bool Recorder::run_for_replay(const Stream& stream, LoggedWork& work, LaunchEntry& entry, DriverCall& call) {
  const auto own = checkpoints();
  InputLog* inputs = own->inputs();
  auto& [use, decided, results] = work;
  if (inputs != nullptr) inputs->before_work(stream, use);
  if (!use.host.is_empty() || use.copy_arrays) note_other_work();
  // Under CUDA_LAUNCH_BLOCKING, the call of a launch that faults gives the error.
  const capture::Launch& launch = entry.details.record;
  const auto iteration = launch.graph ? launch.graph->launch + 1 : launch.iteration;
  entry.run(call);
  // They go into the log before their graph, so that a replay has them at hand.
  if (inputs != nullptr && call.run() == CUDA_SUCCESS)
    for (const auto& [node, areas] : results) inputs->add_results(stream, areas, node);
  if (entry.was_made(call) || (inputs != nullptr && own->has_fault())) entry.log();
  if (call.run() != CUDA_SUCCESS && own->check_failed()) return false;
  if (inputs != nullptr) {
    for (const auto& decision : call.run() == CUDA_SUCCESS ? decided : NanWatch::Decided{})
      inputs->probe(stream, nans_->search_of(decision, entry.next_launch, iteration));
    inputs->after_work(stream, use);
  }
  if (!use.host.is_empty() || !decided.empty() || !results.empty() || use.copy_arrays) note_other_work();
  own->note_work(stream);
  return call.run() == CUDA_SUCCESS;
}

// The sites of a graph's nodes are left to the replay.
bool Recorder::is_selected(const Kernel& kernel, std::span<const Kernel* const> contains) {
  return selector_.choose(kernel, contains, [&] {
    return !contains.empty() || !options_.filter.has_sites() || sites_->is_selected(sites_->here().site);
  }) == Choice::selected;
}

void Recorder::log_for_replay(const Launch& launch, DriverCall& call) {
  const Operation operation{*this};
  const StreamLocks::Guard in_order = lock_stream(launch.stream.id);
  store_modules(launch);
  LaunchDetails details = launch.describe(launch.kernel.is_collective ? Detail::full : Detail::for_log);
  if (tensors_) tensors_->add_to(details, launch.stream, launch.kernel);
  std::vector<AddressSpan> results;
  LoggedWork work;
  if (launch.kernel.is_collective) {
    results = as_collective(details);
  } else {
    work.use.add(details);
    if (has_arrays()) follow_arrays(work.use, details);
  }
  LaunchEntry entry{journal_,
                    marks_for(launch.stream),
                    launch.stream,
                    completed(std::move(details), Choice::selected),
                    {.is_selected = true}};
  if (!is_selected(launch.kernel, launch.contains)) entry.details.record.unselected = true;
  if (nans_) work.decided = nans_->note_launch(launch.kernel, entry.details.record);
  if (!run_for_replay(launch.stream, work, entry, call) || results.empty()) return;
  const auto own = checkpoints();
  if (InputLog* inputs = own->inputs()) inputs->add_results(launch.stream, results);
  note_other_work();
  own->note_work(launch.stream);
}

std::shared_ptr<LoggedGraph> Recorder::describe_for_replay(const GraphLaunch& graph) {
  auto logged = std::make_shared<LoggedGraph>();
  InputLog::Use& use = logged->use;
  std::size_t described = 0;
  std::vector<capture::Block> result_blocks;
  const auto overwrites_results = [&](const capture::Launch& node) {
    if (node.collective) std::ranges::copy(node.blocks, std::back_inserter(result_blocks));
    return std::ranges::any_of(node.blocks, [&](const capture::Block& own) {
      return std::ranges::any_of(result_blocks, [&](const capture::Block& result) {
        return result.id != own.id && result.address < own.end() && own.address < result.end();
      });
    });
  };
  const auto add_kernels_before = [&](std::size_t index) {
    for (; described < index; ++described) {
      const Kernel& kernel = *graph.kernels[described];
      store_module(kernel, *graph.stream.context);
      LaunchDetails details = graph.describe(described, Detail::full);
      Tensors::add_to_node(details);
      if (kernel.is_collective) logged->results[details.record.graph.value().node.value()] = as_collective(details);
      if (!kernel.is_collective) use.add(details);
      if (overwrites_results(details.record))
        use.gap = "a graph overwrites the result of its own collective, so that is not recorded; use --state full";
      logged->log.nodes.emplace_back(std::move(details.record));
    }
  };
  graph.each_transfer([&](std::size_t index, const Transfer& transfer, capture::Call call) {
    add_kernels_before(index);
    logged->log.nodes.emplace_back(std::move(call));
    if (!transfer.value) use.transfers.push_back(transfer);
  });
  add_kernels_before(graph.kernels.size());
  use.has_host_nodes = graph.has_host_nodes;
  if (nans_) logged->decided = nans_->note_graph(graph.kernels, logged->log.nodes);
  return logged;
}

// The graph runs whole.
void Recorder::log_for_replay(const GraphLaunch& graph, DriverCall& call) {
  const StreamLocks::Guard in_order = lock_stream(graph.stream.id);
  if (tensors_) tensors_->log_blocks(&graph.stream);
  if (!graph.logged) graph.logged = describe_for_replay(graph);
  if (graph.kernels.empty()) note_other_work();
  follow_arrays(graph.logged->use,
                !graph.kernels.empty() && has_arrays() ? graph.describe(0, Detail::full) : LaunchDetails{});
  LaunchEntry entry{journal_,
                    graph.kernels.empty() ? nullptr : marks_for(graph.stream),
                    graph.stream,
                    completed(graph.describe_whole(), Choice::selected),
                    {.launches = graph.kernels.size(), .is_selected = true}};
  entry.nodes = {graph.logged, &graph.logged->log};
  if (!graph.kernels.empty() && !is_selected(*graph.kernels[0], graph.kernels)) entry.details.record.unselected = true;
  run_for_replay(graph.stream, *graph.logged, entry, call);
}

}  // namespace reprise::interpose
