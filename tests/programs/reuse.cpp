// Frees an allocation and gets its address again with another size, while scans are still queued.

#include "program.hpp"

int main() {
  CUmodule module = start();
  const CUdeviceptr other = allocate();
  CUdeviceptr first = 0;
  for (const std::size_t size : {3 << 20, 4 << 20, 5 << 19, 3 << 20}) {
    const CUdeviceptr bytes = allocate(size);
    if (first == 0) first = bytes;
    launch({8}, kernel(module, "add_bytes"), bytes, size);
    std::printf("same address %d\n", bytes == first);
    print_digest(bytes, size);
    launch(kernel(module, "fill"), other, static_cast<unsigned>(size));
    CHECK(cuMemFree(bytes));
  }
  print_digest(other);
}
