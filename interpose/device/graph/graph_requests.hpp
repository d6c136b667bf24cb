// A graph and its nodes, in the terms of single launches and calls.
#pragma once

#include "device/graph/graph_tracker.hpp"

namespace reprise::interpose {

inline constexpr const char* kGraphLaunch = "cuGraphLaunch";

// A kernel node as the arguments of a launch call.
class NodeRequest {
 public:
  NodeRequest(const KernelNode& node, CUstream stream) : node_{node}, size_{node.arguments.bytes.size()} {
    auto* bytes = const_cast<std::byte*>(node.arguments.bytes.data());
    if (node.arguments.packed) {
      pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes, CU_LAUNCH_PARAM_BUFFER_SIZE, &size_, CU_LAUNCH_PARAM_END};
    } else {
      for (const capture::Parameter& parameter : node.kernel->record.parameters)
        pointers_.push_back(bytes + parameter.offset);
    }
    request_ = {kGraphLaunch, node.kernel->function, node.grid, node.block, node.shared, stream};
    (node.arguments.packed ? request_.extra : request_.parameters) = pointers_.data();
    request_.attributes = node.attributes;
  }
  NodeRequest(NodeRequest&&) = delete;

  const LaunchRequest& get() const { return request_; }

  CUresult launch(Device& device) const {
    const auto [gx, gy, gz] = node_.grid;
    const auto [bx, by, bz] = node_.block;
    const CUlaunchConfig config{gx,
                                gy,
                                gz,
                                bx,
                                by,
                                bz,
                                node_.shared,
                                request_.stream,
                                const_cast<CUlaunchAttribute*>(node_.attributes.data()),
                                static_cast<unsigned>(node_.attributes.size())};
    return device.cuLaunchKernelEx(&config, request_.function, request_.parameters, request_.extra);
  }

 private:
  const KernelNode& node_;
  std::size_t size_;
  std::vector<void*> pointers_;
  LaunchRequest request_;
};

// Readers tell copies and memsets by the start of their names.
inline LoggedCall as_node(const Transfer& transfer, const Stream& launched_in) {
  return transfer.logged(
      transfer.value ? "cuMemset (a graph's memset or write node)" : "cuMemcpy (a graph's copy node)", CUDA_SUCCESS,
      launched_in.id);
}

inline LaunchDetails as_one_step(const Executable& graph, const Kernel& kernel, const Stream& stream, std::string why) {
  LaunchDetails details;
  details.record.call = kGraphLaunch;
  details.record.kernel = kernel.record.id;
  details.record.context = stream.context->record.id;
  details.record.stream = stream.id;
  details.record.graph = {graph.id, graph.launches};
  details.record.opaque = std::move(why);
  return details;
}

}  // namespace reprise::interpose
