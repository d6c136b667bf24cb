// Names that hold a hash of this file's path, and an assert whose text holds the path itself.

#include <cassert>

#include "common.cuh"

namespace {

__constant__ int step;

__global__ void advance(int* values, int limit) {
  assert(step < limit && "the step is too large");
  values[threadIdx.x] += step;
}

}  // namespace

int main(int argc, char** /*argv*/) {
  int* values = zeroed<int>(32);
  const int wanted = 5;
  check(cudaMemcpyToSymbol(step, &wanted, sizeof wanted));
  advance<<<1, 32>>>(values, argc > 1 ? 0 : 10);
  print_total(values, 32);
}
