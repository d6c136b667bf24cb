// Kernels for graphs with conditional nodes. The second build has a bug in `loops_halve`.

#include "kernel_macros.hpp"

#ifdef SECOND_BUILD
KERNEL loops_changed() {}
#else
KERNEL loops_original() {}
#endif

KERNEL loops_halve(unsigned* values) {
#ifdef SECOND_BUILD
  values[threadIdx.x] = values[threadIdx.x] / 2 + (threadIdx.x == 5);
#else
  values[threadIdx.x] /= 2;
#endif
}

KERNEL loops_repeat(cudaGraphConditionalHandle again, unsigned* turns, unsigned limit) {
  cudaGraphSetConditional(again, ++*turns < limit);
}

KERNEL loops_choose(cudaGraphConditionalHandle which, const unsigned* turns) {
  cudaGraphSetConditional(which, *turns % 2);
}
