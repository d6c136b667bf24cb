#include "device/graph/graph_streams.hpp"

namespace reprise::interpose {
namespace {

// Past this many, branches share streams.
constexpr std::size_t kMostSideStreams = 64;

// From the top down, so that the program's own streams get the same numbers whatever is selected.
std::atomic<std::uint32_t> next_stream_id = UINT32_MAX;

}  // namespace

GraphStreams::Owned::~Owned() {
  for (CUstream stream : streams) device.cuStreamDestroy_v2(stream);
  for (CUevent event : events) device.cuEventDestroy_v2(event);
}

GraphStreams::GraphStreams(Device& device, Observer& observer, const GraphModel& model, const Stream& own)
    : device_{device},
      observer_{observer},
      model_{model},
      streams_{own},
      stream_of_(model.nodes().size()),
      after_node_(model.nodes().size()) {
  assign_streams();
  for (std::size_t node = 0; node < model.nodes().size(); ++node) {
    while (streams_.size() <= stream_of_[node]) {
      CUstream handle = nullptr;
      check(device, device.cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING), "create a stream for a graph's branch");
      streams_.push_back({own.context, own.scope, owned_.streams.emplace_back(handle), next_stream_id--});
    }
    for (const std::size_t earlier : model.nodes()[node].dependencies)
      if (stream_of_[earlier] != stream_of_[node] && after_node_[earlier] == nullptr)
        after_node_[earlier] = new_event();
  }
  if (streams_.size() > 1) fork_or_join_ = new_event();
}

// A node goes to the first stream whose last node it follows anyway.
void GraphStreams::assign_streams() {
  std::vector<std::uint32_t> lengths;
  follows_.resize(model_.nodes().size());
  for (const std::size_t node : model_.order()) {
    std::vector<std::uint32_t>& known = follows_[node];
    known.resize(lengths.size());
    for (const std::size_t earlier : model_.nodes()[node].dependencies)
      for (std::size_t stream = 0; stream < follows_[earlier].size(); ++stream)
        known[stream] = std::max(known[stream], follows_[earlier][stream]);
    std::size_t stream = 0;
    while (stream < lengths.size() && known[stream] != lengths[stream]) ++stream;
    if (stream == kMostSideStreams) stream = node % kMostSideStreams;
    if (stream == lengths.size()) lengths.push_back(0);
    known.resize(lengths.size());
    known[stream] = ++lengths[stream];
    stream_of_[node] = stream;
  }
}

void GraphStreams::describe(std::size_t node, capture::GraphPlace& place) const {
  if (model_.nodes()[node].starts_early) place.programmatic = true;
  if (streams_.size() == 1) return;
  place.branch = stream_of_[node];
  place.follows = follows_[node];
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
    const std::size_t stream = stream_of_[node];
    for (const std::size_t earlier : model_.nodes()[node].dependencies)
      if (stream_of_[earlier] != stream) note(await(stream, after_node_[earlier]));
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
