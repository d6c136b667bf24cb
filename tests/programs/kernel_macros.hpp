// For kernels that the stand-in driver compiles too, as host code.
#pragma once

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define VARIABLE(name) name
#else
#define VARIABLE(name) (*static_cast<decltype(&(name))>(standin::variable_address(#name)))
#endif
