#pragma once

// What a framework told of the memory around a launch.

#include "capture/memory/launch_memory.hpp"

namespace reprise::analysis {

// It has no type if only its block is known.
struct KnownTensor {
  capture::Tensor layout{};
  std::string name{};
  std::uint64_t block_size = 0;
  std::optional<capture::PythonLine> allocated_at{};
  std::optional<std::uint32_t> stream{};
  REPRISE_FIELDS(layout, name, block_size, allocated_at, stream)
};

// The one that has this byte: a parameter, or else what the launch's operator was given, or else what its block was
// allocated as.
std::optional<KnownTensor> tensor_at(const capture::LaunchMemory& scene, std::uint64_t address);

// A byte in terms of its tensor.
struct TensorPlace {
  KnownTensor tensor{};
  std::optional<capture::Extents> index{};
  REPRISE_FIELDS(tensor, index)
};
std::optional<TensorPlace> place_at(const capture::LaunchMemory& scene, std::uint64_t address);

// Whether a word in the arguments is known to be only a struct's padding, which may hold any old pointer.
bool is_left_over(const capture::LaunchMemory& scene, std::uint64_t pointer);

}  // namespace reprise::analysis
