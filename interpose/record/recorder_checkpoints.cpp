// Recorder: the log of --state checkpoint, which has all that a forward replay needs.

#include "record/recorder.hpp"

namespace reprise::interpose {

struct LoggedGraph {
  capture::GraphLog log;
  InputLog::Use use;
};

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
  auto recorder = std::make_shared<CheckpointRecorder>(device_, context, journal_, checkpoint_lock_, options_);
  if (journal_.next_launch() != 0) recorder->begin_interval();
  const std::lock_guard lock{mutex_};
  checkpoints_ = std::move(recorder);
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
std::vector<AddressSpan> Recorder::results_of_collective(const LaunchDetails& details) {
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
bool Recorder::run_for_replay(const Stream& stream, InputLog::Use& use, LaunchEntry& entry, DriverCall& call) {
  const auto own = checkpoints();
  InputLog* inputs = own->inputs();
  if (inputs != nullptr) inputs->before_work(stream, use);
  if (!use.host.is_empty()) note_other_work();
  // Under CUDA_LAUNCH_BLOCKING, the call of a launch that faults gives the error.
  entry.run(call);
  if (entry.was_made(call) || (inputs != nullptr && own->has_fault())) entry.log();
  if (call.run() != CUDA_SUCCESS && own->check_failed()) return false;
  if (inputs != nullptr) inputs->after_work(stream, use);
  if (!use.host.is_empty()) note_other_work();
  own->note_work(stream);
  return call.run() == CUDA_SUCCESS;
}

void Recorder::log_for_replay(const Launch& launch, DriverCall& call) {
  const Operation operation{*this};
  const StreamLocks::Guard in_order = lock_stream(launch.stream.id);
  store_module(launch.kernel, *launch.stream.context);
  LaunchDetails details = launch.describe(Detail::full);
  if (tensors_) tensors_->add_to(details, launch.stream, launch.kernel);
  std::vector<AddressSpan> results;
  InputLog::Use use;
  if (launch.kernel.is_collective) {
    results = results_of_collective(details);
    details.record.collective = true;
    details.record.skip_reason = "it is a collective, which cannot be replayed without the other ranks";
  } else {
    use.add(details);
  }
  LaunchEntry entry{journal_,
                    marks_for(launch.stream),
                    launch.stream,
                    completed(std::move(details), Choice::selected),
                    {.is_selected = true}};
  if (!run_for_replay(launch.stream, use, entry, call) || results.empty()) return;
  const auto own = checkpoints();
  if (InputLog* inputs = own->inputs()) inputs->add_results(launch.stream, results);
  note_other_work();
  own->note_work(launch.stream);
}

std::shared_ptr<LoggedGraph> Recorder::describe_for_replay(const GraphLaunch& graph) {
  auto logged = std::make_shared<LoggedGraph>();
  InputLog::Use& use = logged->use;
  std::size_t described = 0;
  const auto add_kernels_before = [&](std::size_t index) {
    for (; described < index; ++described) {
      const Kernel& kernel = *graph.kernels[described];
      store_module(kernel, *graph.stream.context);
      LaunchDetails details = graph.describe(described, Detail::full);
      Tensors::add_to_node(details);
      if (kernel.is_collective) details.record.skip_reason = "the results of a graph's collectives are not recorded";
      use.add(details);
      logged->log.nodes.emplace_back(std::move(details.record));
    }
  };
  graph.each_transfer([&](std::size_t index, const Transfer& transfer, const LoggedCall& call) {
    add_kernels_before(index);
    logged->log.nodes.emplace_back(call.record());
    if (!transfer.value) use.transfers.push_back(transfer);
  });
  add_kernels_before(graph.kernels.size());
  use.has_host_nodes = graph.has_host_nodes;
  return logged;
}

// The graph runs whole.
void Recorder::log_for_replay(const GraphLaunch& graph, DriverCall& call) {
  const StreamLocks::Guard in_order = lock_stream(graph.stream.id);
  if (tensors_) tensors_->log_blocks(&graph.stream);
  if (!graph.logged) graph.logged = describe_for_replay(graph);
  if (graph.kernels.empty()) note_other_work();
  LaunchEntry entry{journal_,
                    graph.kernels.empty() ? nullptr : marks_for(graph.stream),
                    graph.stream,
                    completed(graph.describe_whole(), Choice::selected),
                    {.launches = graph.kernels.size(), .is_selected = true}};
  entry.nodes = {graph.logged, &graph.logged->log};
  run_for_replay(graph.stream, graph.logged->use, entry, call);
}

}  // namespace reprise::interpose
