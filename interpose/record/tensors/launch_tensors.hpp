#pragma once

#include "capture/format/records.hpp"
#include "record/tensors/block_table.hpp"
#include "record/tensors/torch_tensors.hpp"

namespace reprise::interpose {

// The tensors of one launch, as the launching thread sees them. A graph's node keeps those of its capture.
struct LaunchTensors {
  struct Given {
    SharedBlock block;
    capture::Tensor view;  // without a type, the block's own stands for it
  };
  std::vector<Given> given;  // its arguments point to these
  // Its operator has these too. A library may reach them through a table, or from a pointer that lies outside.
  std::vector<SharedBlock> near;
};

// `passed` are the tensors that Python gave straight to the kernel. If there are none, those of the operators count.
LaunchTensors find_tensors(BlockTable& table, std::span<const capture::Parameter> parameters, ByteView arguments,
                           std::span<const torch_tensors::View> passed);

// The input of the calling thread's operators that starts there, if its elements are not in row-major order.
std::optional<capture::Tensor> permuted_input_at(std::uint64_t address);

}  // namespace reprise::interpose
