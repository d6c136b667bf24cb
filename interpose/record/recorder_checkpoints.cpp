// Recorder: the log of --state checkpoint, which has all that a forward replay needs.

#include "record/recorder.hpp"

namespace reprise::interpose {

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
    own->note_work(stream);
  }
}

LaunchDetails Recorder::for_replay(LaunchDetails details, const Stream& stream, const Kernel& kernel) {
  store_module(kernel, *stream.context);
  if (tensors_) tensors_->add_to(details, stream, kernel);
  if (kernel.is_collective) details.record.skip_reason = "the results of collectives are not recorded";
  return completed(std::move(details), Choice::selected);
}

void Recorder::log_for_replay(const Launch& launch, DriverCall& call) {
  const Operation operation{*this};
  const StreamLocks::Guard in_order = lock_stream(launch.stream.id);
  const auto own = checkpoints();
  InputLog* inputs = own->inputs();
  LaunchDetails details = for_replay(launch.describe(Detail::full), launch.stream, launch.kernel);
  InputLog::HostMemory used;
  if (inputs != nullptr) {
    inputs->add_launch(used, details);
    inputs->before_work(launch.stream, used);
  }
  // Under CUDA_LAUNCH_BLOCKING, the call of a launch that faults gives the error.
  if (call.run() == CUDA_SUCCESS || (inputs != nullptr && own->has_fault()))
    journal_.add_launch(std::move(details.record), {});
  if (call.run() != CUDA_SUCCESS && own->check_failed()) return;
  if (inputs != nullptr) inputs->after_work(launch.stream, used);
  own->note_work(launch.stream);
}

// The graph runs whole, and its nodes are logged in an order that they can run in.
void Recorder::log_for_replay(const GraphLaunch& graph, DriverCall& call) {
  const StreamLocks::Guard in_order = lock_stream(graph.stream.id);
  const auto own = checkpoints();
  InputLog* inputs = own->inputs();
  if (tensors_) tensors_->log_blocks(&graph.stream);
  InputLog::HostMemory used;
  std::vector<capture::Launch> nodes;
  for (const Kernel* kernel : graph.kernels) {
    LaunchDetails details = for_replay(graph.describe(nodes.size(), Detail::full), graph.stream, *kernel);
    if (inputs != nullptr) inputs->add_launch(used, details);
    nodes.push_back(std::move(details.record));
  }
  if (inputs != nullptr) {
    graph.each_transfer([&](const Transfer& transfer) { inputs->add_copy_node(used, transfer); });
    if (graph.has_host_nodes && !(used.reached.empty() && used.sources.empty()))
      inputs->add_gap("a graph reads host memory that its own host function may write; use --state full");
    inputs->before_work(graph.stream, used);
  }
  if (call.run() == CUDA_SUCCESS || (inputs != nullptr && own->has_fault())) {
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      graph.log_transfers_before(index);
      journal_.add_launch(std::move(nodes[index]), {});
    }
    graph.log_transfers_before(nodes.size());
  }
  if (call.run() != CUDA_SUCCESS && own->check_failed()) return;
  if (inputs != nullptr) inputs->after_work(graph.stream, used);
  own->note_work(graph.stream);
}

}  // namespace reprise::interpose
