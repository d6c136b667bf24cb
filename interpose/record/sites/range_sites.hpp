#pragma once

// The sites that JAX and Kokkos tell their profilers of.

#include "capture/format/records.hpp"

namespace reprise::interpose {

struct RangeSite {
  std::string operation{};
  std::optional<capture::PythonLine> python{};
};

// Of the calling thread's innermost range that has one.
RangeSite site_in_ranges();

// From a range that XLA pushes around a kernel: its title, such as "Thunk:#name=layer/tanh,hlo_op=fusion.3#", and the
// stacks of the operations in it, with a frame such as "-- model.py:23:4[forward] tanh" on each line.
std::string xla_operation(std::string_view title);
std::optional<capture::PythonLine> xla_user_line(std::string_view stacks);

}  // namespace reprise::interpose
