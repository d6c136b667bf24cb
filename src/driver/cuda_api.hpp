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

// The calls of CUDA 13.1 to 13.5 that reprise intercepts. A toolkit that has them declares them in the same way.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstreamCigCaptureParams_st;
struct CUDA_FABRIC_COPY_BATCH_OP_st;
#if CUDA_VERSION < 13030
using CUgraphRecaptureCallback = CUresult (*)(void*, CUgraphNode, const CUgraphNodeParams*, const CUgraphNodeParams*,
                                              int);
#endif
// NOLINTEND(readability-identifier-naming)
#define REPRISE_DECLARE_TWINS(call, ...) \
  CUresult call(__VA_ARGS__);            \
  CUresult call##_ptsz(__VA_ARGS__);
extern "C" {
REPRISE_DECLARE_TWINS(cuLaunchHostFunc_v2, CUstream, CUhostFn, void*, unsigned)
REPRISE_DECLARE_TWINS(cuMemcpyWithAttributesAsync, CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*, CUstream)
REPRISE_DECLARE_TWINS(cuMemcpy3DWithAttributesAsync, CUDA_MEMCPY3D_BATCH_OP*, unsigned long long, CUstream)
REPRISE_DECLARE_TWINS(cuFabricCpyBatchAsync, size_t, CUDA_FABRIC_COPY_BATCH_OP_st*, unsigned long long, CUstream)
REPRISE_DECLARE_TWINS(cuStreamBeginCaptureToCig, CUstream, CUstreamCigCaptureParams_st*)
REPRISE_DECLARE_TWINS(cuStreamBeginRecaptureToGraph, CUstream, CUstreamCaptureMode, CUgraph, CUgraphRecaptureCallback,
                      void*)
CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUmemGenericAllocationHandle, size_t,
                               size_t, unsigned long long);
CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle, CUdevice, size_t, CUdeviceptr, size_t,
                                unsigned long long);
CUresult cuLogicalEndpointBindAddr(cuuint32_t, CUdevice, cuuint64_t, void*, cuuint64_t, unsigned long long);
CUresult cuLogicalEndpointBindMem(cuuint32_t, CUdevice, cuuint64_t, CUmemGenericAllocationHandle, cuuint64_t,
                                  cuuint64_t, unsigned long long);
#if CUDA_VERSION < 13030
CUresult cuLogicalEndpointImport(cuuint32_t, const void*, int);
#endif
}
#undef REPRISE_DECLARE_TWINS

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
