#pragma once

// With this macro cuda.h declares every exported symbol under its own name (cuMemAlloc, cuMemAlloc_v2,
// cuLaunchKernel_ptsz) instead of renaming calls to their newest version.
#define __CUDA_API_VERSION_INTERNAL  // NOLINT(bugprone-reserved-identifier)
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cudaProfiler.h>

#include <cstddef>
#include <tuple>

static_assert(CUDA_VERSION >= 13000, "reprise builds with the CUDA 13 toolkit; tools/setup installs one");

namespace reprise {

template <class Function>
struct ParameterTypes;
template <class... Parameters>
struct ParameterTypes<CUresult(Parameters...)> {
  using Tuple = std::tuple<Parameters...>;
};
template <class Function, std::size_t Index>
using Parameter = std::tuple_element_t<Index, typename ParameterTypes<Function>::Tuple>;

}  // namespace reprise

// Parameter and argument lists for a row of calls.def, with the types that cuda.h declares.
// clang-format off
#define REPRISE_PARAMETERS_0(call)
#define REPRISE_PARAMETERS_1(call) ::reprise::Parameter<decltype(::call), 0> a0
#define REPRISE_ARGUMENTS_0
#define REPRISE_ARGUMENTS_1 a0
#define REPRISE_PARAMETERS_2(call) REPRISE_PARAMETERS_1(call), ::reprise::Parameter<decltype(::call), 1> a1
#define REPRISE_ARGUMENTS_2 REPRISE_ARGUMENTS_1, a1
#define REPRISE_PARAMETERS_3(call) REPRISE_PARAMETERS_2(call), ::reprise::Parameter<decltype(::call), 2> a2
#define REPRISE_ARGUMENTS_3 REPRISE_ARGUMENTS_2, a2
#define REPRISE_PARAMETERS_4(call) REPRISE_PARAMETERS_3(call), ::reprise::Parameter<decltype(::call), 3> a3
#define REPRISE_ARGUMENTS_4 REPRISE_ARGUMENTS_3, a3
#define REPRISE_PARAMETERS_5(call) REPRISE_PARAMETERS_4(call), ::reprise::Parameter<decltype(::call), 4> a4
#define REPRISE_ARGUMENTS_5 REPRISE_ARGUMENTS_4, a4
#define REPRISE_PARAMETERS_6(call) REPRISE_PARAMETERS_5(call), ::reprise::Parameter<decltype(::call), 5> a5
#define REPRISE_ARGUMENTS_6 REPRISE_ARGUMENTS_5, a5
#define REPRISE_PARAMETERS_7(call) REPRISE_PARAMETERS_6(call), ::reprise::Parameter<decltype(::call), 6> a6
#define REPRISE_ARGUMENTS_7 REPRISE_ARGUMENTS_6, a6
#define REPRISE_PARAMETERS_8(call) REPRISE_PARAMETERS_7(call), ::reprise::Parameter<decltype(::call), 7> a7
#define REPRISE_ARGUMENTS_8 REPRISE_ARGUMENTS_7, a7
#define REPRISE_PARAMETERS_9(call) REPRISE_PARAMETERS_8(call), ::reprise::Parameter<decltype(::call), 8> a8
#define REPRISE_ARGUMENTS_9 REPRISE_ARGUMENTS_8, a8
#define REPRISE_PARAMETERS_10(call) REPRISE_PARAMETERS_9(call), ::reprise::Parameter<decltype(::call), 9> a9
#define REPRISE_ARGUMENTS_10 REPRISE_ARGUMENTS_9, a9
#define REPRISE_PARAMETERS_11(call) REPRISE_PARAMETERS_10(call), ::reprise::Parameter<decltype(::call), 10> a10
#define REPRISE_ARGUMENTS_11 REPRISE_ARGUMENTS_10, a10
// clang-format on
