#pragma once

// Tensors, in words and in JSON.

#include "analysis/buffers.hpp"
#include "base/json.hpp"

namespace reprise::describe {

// "blocks.0.qkv.weight f32[384, 128]", "f32[8, 64]" or "a block of 4.0 KiB"
std::string tensor_text(const analysis::KnownTensor& tensor);
// Empty if it is contiguous.
std::string strides_text(const analysis::KnownTensor& tensor);
// That, and " at [5, 17]".
std::string place_text(const analysis::TensorPlace& place);
// ", allocated at model.py:20", or nothing.
std::string allocated_text(const analysis::KnownTensor& tensor);
// A block as it was allocated.
analysis::KnownTensor tensor_of(const capture::Labels& labels, const capture::Block& block);

Json tensor_json(const analysis::KnownTensor& tensor);
// The members "tensor" and "index".
Json place_json(const std::optional<analysis::TensorPlace>& place);

}  // namespace reprise::describe
