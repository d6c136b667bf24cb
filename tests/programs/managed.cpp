// Managed memory, which the host writes between launches. The arguments are the sizes in MiB of more managed memory,
// and of plain memory that is allocated after it.

#include <algorithm>

#include "program.hpp"

namespace {

CUdeviceptr allocate_managed(std::size_t size) {
  CUdeviceptr address = 0;
  CHECK(cuMemAllocManaged(&address, size, CU_MEM_ATTACH_GLOBAL));
  return address;
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr total = allocate();
  const CUdeviceptr managed = allocate_managed(kBytes);
  launch(kernel(module, "fill"), managed, 2U);
  CHECK(cuCtxSynchronize());
  std::fill_n(reinterpret_cast<unsigned*>(managed), 100, 7);
  const CUdeviceptr table = allocate(16);
  const CUdeviceptr entries[] = {managed, total};
  CHECK(cuMemcpyHtoD(table, entries, sizeof entries));
  launch(kernel(module, "through_table"), table);

  if (argc > 1) {
    const CUdeviceptr large = allocate_managed(std::stoull(argv[1]) << 20);
    launch(kernel(module, "fill"), large, 3U);
    if (argc > 2) allocate(std::stoull(argv[2]) << 20);
    launch(kernel(module, "add"), large, total);
  }
  launch(kernel(module, kScale), total, 5U);
  print_digest(total);
  CHECK(cuMemFree(managed));
}
