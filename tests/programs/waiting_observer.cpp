// An observer that waits for each launch and prints the first word of its first argument, and then throws.

#include <cuda.h>

#include <cstring>
#include <reprise/observer.hpp>
#include <stdexcept>

struct Waiting : reprise::LaunchObserver {
  void after(const reprise::ObservedLaunch& launch, const reprise::LiveMemory& /*memory*/, int /*result*/) override {
    CUdeviceptr pointer = 0;
    unsigned word = 0;
    std::memcpy(&pointer, launch.arguments[0].bytes, sizeof pointer);
    cuStreamSynchronize(static_cast<CUstream>(launch.stream));
    cuMemcpyDtoH(&word, pointer, sizeof word);
    std::fprintf(stderr, "first word %u\n", word);
    throw std::runtime_error{"on purpose"};
  }
};

REPRISE_OBSERVER(Waiting)
