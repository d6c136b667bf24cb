#pragma once

// Reads PyTorch's tensors straight from their members, since any method may throw, print or call Python.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "capture/format/tensors.hpp"

namespace reprise::interpose::torch_tensors {

// c10::IValue
struct Value {
  const void* payload;
  std::uint32_t tag;
};
using Values = std::span<const Value>;

// A capture::Tensor that is quick to make.
struct View {
  static constexpr std::size_t kMostAxes = 8;

  std::uint64_t storage;
  std::uint64_t address;
  std::uint64_t span;
  numeric::ElementType dtype;
  std::uint8_t axes;
  bool is_in_list;
  std::array<std::uint64_t, kMostAxes> shape;
  std::array<std::uint64_t, kMostAxes> strides;

  bool is(const capture::Tensor& other) const {
    return address == other.address && dtype == other.dtype &&
           std::ranges::equal(std::span{shape}.first(axes), other.shape) &&
           std::ranges::equal(std::span{strides}.first(axes), other.strides);
  }
  capture::Tensor tensor() const {
    return {address, dtype, {shape.begin(), shape.begin() + axes}, {strides.begin(), strides.begin() + axes}};
  }
};

// In libtorch_cpu. Until then, and if they are missing, no tensor is read.
void find_functions(void* library);
// Whether this PyTorch's tensors have turned out not to be as expected.
bool are_unreadable();

// Adds the dense tensors that have elements of a known type, those in lists included.
void add_views(Values values, std::vector<View>& views);
// The same for a torch.Tensor. Any other Python object adds nothing.
void add_view_of_object(const void* object, std::vector<View>& views);

}  // namespace reprise::interpose::torch_tensors
