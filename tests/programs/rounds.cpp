// rounds COUNT [MIB|waits]: each round fills a buffer with noise and adds it up. Rounds 2 and 3 are the profiler range.
// With "waits", the program waits for the first round.

#include <cudaProfiler.h>

#include "program.hpp"

int main(int argc, char** argv) {
  const bool waits = argc > 2 && argv[2] == std::string{"waits"};
  const std::size_t size = argc > 2 && !waits ? std::stoul(argv[2]) << 20 : kBytes;
  const Shape all{static_cast<unsigned>(size / sizeof(unsigned) / kBlock)};
  CUmodule module = start();
  const CUdeviceptr noise = allocate(size);
  const CUdeviceptr total = allocate();
  for (unsigned round = 0; round < std::stoul(argv[1]); ++round) {
    if (round == 2) CHECK(cuProfilerStart());
    launch(all, kernel(module, "fill"), noise, round);
    launch(kernel(module, "add"), noise, total);
    if (round == 0 && waits) CHECK(cuCtxSynchronize());
    if (round == 3) CHECK(cuProfilerStop());
  }
  print_digest(total);
}
