// Starts CUDA, allocates, and launches nothing.

#include "program.hpp"

int main() {
  CUcontext context = nullptr;
  CHECK(cuInit(0));
  CHECK(cuCtxCreate(&context, nullptr, 0, 0));
  print_digest(allocate());
}
