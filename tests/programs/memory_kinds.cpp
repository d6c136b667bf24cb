// Pitched, pinned and registered memory, odd sizes and alignments, and copies of rectangles.

#include <sys/mman.h>

#include <cstring>

#include "program.hpp"

int main() {
  CUmodule module = start();
  CUfunction add_bytes = kernel(module, "add_bytes");
  for (const std::size_t size : {1, 15, 65537, 200001}) {
    const CUdeviceptr odd = allocate(size);
    launch({4}, add_bytes, odd, size);
    print_digest(odd, size);
  }

  CUdeviceptr pitched = 0;
  std::size_t pitch = 0;
  CHECK(cuMemAllocPitch(&pitched, &pitch, 1000, 300, 4));
  CHECK(cuMemsetD8(pitched, 0, pitch * 300));
  launch({4}, add_bytes, pitched, pitch * 300);
  const std::string rows(std::size_t{50} * 100, 'r');
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = rows.data();
  copy.srcPitch = copy.WidthInBytes = 50;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = pitched;
  copy.dstPitch = pitch;
  copy.dstXInBytes = 900;
  copy.dstY = 190;
  copy.Height = 100;
  CHECK(cuMemcpy2D(&copy));
  CHECK(cuMemsetD2D8(pitched + 3, pitch, 9, 5, 70));
  launch({4}, add_bytes, pitched, pitch * 300);
  print_digest(pitched, pitch * 300);

  constexpr std::size_t kHostSize = 70003;
  void* pinned = nullptr;
  CHECK(cuMemHostAlloc(&pinned, kHostSize, CU_MEMHOSTALLOC_DEVICEMAP));
  char* registered =
      static_cast<char*>(mmap(nullptr, 2 * kHostSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + 3;
  CHECK(cuMemHostRegister(registered, kHostSize, CU_MEMHOSTREGISTER_DEVICEMAP));
  for (void* host : {pinned, static_cast<void*>(registered)}) {
    CUdeviceptr address = 0;
    std::memset(host, 2, kHostSize);
    CHECK(cuMemHostGetDevicePointer(&address, host, 0));
    launch({4}, add_bytes, address, kHostSize);
    CHECK(cuCtxSynchronize());
    std::printf("%d\n", static_cast<char*>(host)[kHostSize - 1]);
  }
  CHECK(cuMemHostUnregister(registered));
  CHECK(cuMemFreeHost(pinned));
  launch({4}, add_bytes, pitched, pitch);
  print_digest(pitched, pitch);
}
