// That many small allocations, of which every launch uses one. Then some come and go between launches.

#include "program.hpp"

int main(int argc, char** argv) {
  CUfunction fill = kernel(start(), "fill");
  const Shape small{1};
  std::vector<CUdeviceptr> buffers(std::stoul(mode(argc, argv)));
  for (CUdeviceptr& buffer : buffers) CHECK(cuMemAlloc(&buffer, kBlock * sizeof(unsigned)));
  for (unsigned round = 0; round < 4; ++round) {
    CUdeviceptr& buffer = buffers[round * (buffers.size() - 1) / 3];
    CHECK(cuMemFree(buffer));
    CHECK(cuMemAlloc(&buffer, kBlock * sizeof(unsigned)));
    launch(small, fill, buffer, round);
    print_digest(buffer, kBlock * sizeof(unsigned));
  }
}
