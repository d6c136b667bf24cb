#pragma once

#include "check/accesses.hpp"
#include "replay/trace/trace_abi.hpp"
#include "replay/trace/trace_memory.hpp"

namespace reprise::replay {

// The bits that the patches set, one for each byte, and the rest of their state on the GPU.
class AccessMarks {
 public:
  explicit AccessMarks(TraceMemory& memory) : memory_{memory} {}

  // Clears the marks, and takes the rest from `state`. Without `marks`, no patch may set any.
  void begin(trace::State state = {}, bool marks = true);
  trace::State* on_gpu() const { return reinterpret_cast<trace::State*>(state_); }
  trace::State read_state() const;
  // Nothing if they were too many, or too scattered, to hold.
  // `between_blocks` gets the bytes that one half of the blocks wrote and the other used, unless with atomics.
  std::optional<checking::Accesses> collect(ByteSet* between_blocks = nullptr);

 private:
  void allocate();

  TraceMemory& memory_;
  CUfunction list_ = memory_.kernel("reprise_list_steps");
  CUfunction clear_ = memory_.kernel("reprise_clear_marks");
  CUdeviceptr state_ = memory_.allocate(sizeof(trace::State));
  trace::State tables_{};
  CUdeviceptr steps_ = 0;
  std::uint32_t most_steps_ = 0;
};

}  // namespace reprise::replay
