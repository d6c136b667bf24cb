#pragma once

#include "device/graph/graph_model.hpp"

namespace reprise::interpose {

// Lays one launch of a graph out on streams, with events for its edges. Branches stay branches, so kernels that wait
// for each other can still run side by side. The first stream is the program's, and the others last for this launch.
class GraphStreams {
 public:
  // Queues nothing. Throws when the driver has no streams or events to give.
  GraphStreams(Device& device, Observer& observer, const GraphModel& model, const Stream& own);

  // Calls `run` for each node in the model's order. Gives the first error, and even then joins the streams.
  CUresult queue(const std::function<CUresult(std::size_t node, const Stream& stream)>& run);

 private:
  // Gives the driver's objects back, even when the constructor throws.
  struct Owned {
    Device& device;
    std::vector<CUstream> streams{};
    std::vector<CUevent> events{};
    ~Owned();
  };

  CUevent new_event();
  CUresult record(std::size_t stream, CUevent event);
  CUresult await(std::size_t stream, CUevent event);

  Device& device_;
  Observer& observer_;
  const GraphModel& model_;
  Owned owned_{device_};
  std::vector<Stream> streams_;
  std::vector<CUevent> after_node_;  // null unless another stream waits for it
  CUevent fork_or_join_ = nullptr;
};

}  // namespace reprise::interpose
