// Pointers in a struct, a table and a list that ends in pinned memory; then a base and an offset.

#include <algorithm>

#include "program.hpp"

namespace {

template <class T>
T* as(CUdeviceptr address) {
  return reinterpret_cast<T*>(address);
}

}  // namespace

int main() {
  CUmodule module = start();
  const CUdeviceptr from = allocate();
  allocate();  // or `to` would also be a pointer to the end of `from`
  const CUdeviceptr to = allocate();
  launch(kernel(module, "fill"), from, 1U);
  launch(kernel(module, "through_struct"), Operands{5, as<unsigned>(from), as<unsigned>(to)});

  const CUdeviceptr table = allocate(16);
  const CUdeviceptr entries[] = {from, to};
  CHECK(cuMemcpyHtoD(table, entries, sizeof entries));
  launch(kernel(module, "through_table"), table);

  unsigned* pinned = nullptr;
  CHECK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), kBytes));
  std::fill_n(pinned, kCount, 11);
  CUdeviceptr head = 0;
  for (int i = 0; i < 40; ++i) {
    const Node node{as<Node>(head), i == 0 ? pinned : as<unsigned>(from)};
    head = allocate(sizeof node);
    CHECK(cuMemcpyHtoD(head, &node, sizeof node));
  }
  launch(kernel(module, "walk_list"), head, to);
  CHECK(cuCtxSynchronize());
  pinned[3] = 12;
  launch(kernel(module, "walk_list"), head, to);

  CHECK(cuMemsetD32(from, 77, kCount));
  launch(kernel(module, "base_and_offset"), to, static_cast<long long>(from - to) / 4);
  print_digest(to);
}
