#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::interpose {

// Follows the operators that PyTorch runs, through a RecordFunction callback. Unlike a dispatch mode, module hooks or
// emit_nvtx, that changes neither what torch.compile makes nor what torch.profiler sees.
namespace torch_operators {

// A node of the autograd graph, by the thread that made it and its number there.
struct NodeId {
  std::uint64_t thread = 0;
  std::uint64_t sequence = 0;
};

// It is called on the program's threads, and must outlive them. What it throws is dropped.
class Listener {
 public:
  Listener() = default;
  Listener(Listener&&) = delete;
  virtual ~Listener() = default;

  virtual bool wants_tensors() const = 0;
  virtual void outermost_starts() = 0;
  // The operator that is ending has made these nodes, or called others that did. `call` is as in Running.
  virtual void made_nodes(NodeId first, std::uint64_t count, std::uint64_t call) = 0;
  // The thread's innermost Python frame.
  virtual const void* top_frame() = 0;
  virtual void cannot_follow(const std::string& why) = 0;
};

// Null stops it. While PyTorch is not loaded, call it again later. Hold no lock, since it may wait for the loader.
void follow(Listener* listener);

bool is_loaded();

// What the calling thread is in.
struct Running {
  std::string_view name{};      // aten::softmax, and not the aten::_softmax that it calls
  std::string_view backward{};  // the node, such as SoftmaxBackward0
  std::optional<NodeId> node{};
  // If `name` is an aten operator's, a number that no other call on this thread has. Otherwise 0.
  std::uint64_t call = 0;
  const void* frame_at_call = nullptr;
  const void* frame_at_backward = nullptr;
  bool is_around_node = false;  // where its hooks run
};
Running running();

}  // namespace torch_operators
}  // namespace reprise::interpose
