#include "device/graph/graph_streams.hpp"

namespace reprise::interpose {
namespace {

// From the top down, so that the program's own streams get the same numbers whatever is selected.
std::atomic<std::uint32_t> next_stream_id = UINT32_MAX;

}  // namespace

GraphStreams::Owned::~Owned() {
  for (CUstream stream : streams) device.cuStreamDestroy_v2(stream);
  for (CUevent event : events) device.cuEventDestroy_v2(event);
}

GraphStreams::GraphStreams(Device& device, Observer& observer, const GraphModel& model, const Stream& own)
    : device_{device}, observer_{observer}, model_{model}, streams_{own}, after_node_(model.nodes().size()) {
  for (std::size_t node = 0; node < model.nodes().size(); ++node) {
    while (streams_.size() <= model_.branch_of(node)) {
      CUstream handle = nullptr;
      check(device, device.cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING), "create a stream for a graph's branch");
      streams_.push_back({own.context, own.scope, owned_.streams.emplace_back(handle), next_stream_id--});
    }
    for (const std::size_t earlier : model.nodes()[node].dependencies)
      if (model_.branch_of(earlier) != model_.branch_of(node) && after_node_[earlier] == nullptr)
        after_node_[earlier] = new_event();
  }
  if (streams_.size() > 1) fork_or_join_ = new_event();
}

CUevent GraphStreams::new_event() {
  CUevent event = nullptr;
  check(device_, device_.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event for a graph's edge");
  return owned_.events.emplace_back(event);
}

CUresult GraphStreams::record(std::size_t stream, CUevent event) {
  observer_.event_recording(streams_[stream], event);
  return device_.cuEventRecord(event, streams_[stream].handle);
}

CUresult GraphStreams::await(std::size_t stream, CUevent event) {
  observer_.event_awaiting(streams_[stream], event);
  return device_.cuStreamWaitEvent(streams_[stream].handle, event, 0);
}

CUresult GraphStreams::queue(const std::function<CUresult(std::size_t, const Stream&)>& run) {
  CUresult first_error = CUDA_SUCCESS;
  const auto note = [&](CUresult result) { first_error = first_error != CUDA_SUCCESS ? first_error : result; };
  if (fork_or_join_ != nullptr) note(record(0, fork_or_join_));
  for (std::size_t stream = 1; stream < streams_.size(); ++stream) note(await(stream, fork_or_join_));

  for (const std::size_t node : model_.order()) {
    const std::size_t stream = model_.branch_of(node);
    for (const std::size_t earlier : model_.nodes()[node].dependencies)
      if (model_.branch_of(earlier) != stream) note(await(stream, after_node_[earlier]));
    if (first_error != CUDA_SUCCESS) break;
    note(run(node, streams_[stream]));
    if (after_node_[node] != nullptr) note(record(stream, after_node_[node]));
  }

  for (std::size_t stream = 1; stream < streams_.size(); ++stream) {
    observer_.stream_closing(streams_[stream]);
    note(record(stream, fork_or_join_));
    note(await(0, fork_or_join_));
  }
  return first_error;
}

}  // namespace reprise::interpose
