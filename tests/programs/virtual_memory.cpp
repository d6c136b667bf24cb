// One reservation with a buffer that spans two mappings, a hole, an alias that is read-only, and a mapping without
// access. With "unused", 256 MiB of which a launch touches a little. With "busy", an alias is made while a launch
// has yet to write the memory.

#include "program.hpp"

namespace {

constexpr std::size_t kPage = 2 << 20;
constexpr CUmemLocation kGpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};

CUmemGenericAllocationHandle create(std::size_t size) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = kGpu;
  CUmemGenericAllocationHandle handle = 0;
  CHECK(cuMemCreate(&handle, size, &properties, 0));
  return handle;
}

void allow(CUdeviceptr address, std::size_t size, CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE) {
  const CUmemAccessDesc access{kGpu, flags};
  CHECK(cuMemSetAccess(address, size, &access, 1));
}

}  // namespace

int main(int argc, char** argv) {
  CUmodule module = start();
  CUfunction add = kernel(module, "add");
  const CUdeviceptr total = allocate();
  CUdeviceptr base = 0;
  CHECK(cuMemAddressReserve(&base, 128 * kPage, 0, 0, 0));
  if (mode(argc, argv) == "unused") {
    CHECK(cuMemMap(base, 128 * kPage, 0, create(128 * kPage), 0));
    allow(base, 128 * kPage);
    launch(kernel(module, "fill"), base + 100 * kPage, 1U);
    return print_digest(base + 100 * kPage), 0;
  }

  const auto first = create(kPage);
  if (mode(argc, argv) == "busy") {
    CHECK(cuMemMap(base, kPage, 0, first, 0));
    allow(base, kPage);
    launch({1, 1}, kernel(module, "spin"), 100U);
    launch(kernel(module, "fill"), base, 3U);
    CHECK(cuMemMap(base + kPage, kPage, 0, first, 0));
    allow(base + kPage, kPage);
    CHECK(cuCtxSynchronize());
    CHECK(cuMemUnmap(base, kPage));
    launch(add, base + kPage, total);
    return print_digest(total), 0;
  }
  const CUdeviceptr spanning = base + kPage - kBytes / 2;
  const CUdeviceptr alias = base + 4 * kPage;
  CHECK(cuMemMap(base, kPage, 0, first, 0));
  CHECK(cuMemMap(base + kPage, kPage, 0, create(kPage), 0));
  CHECK(cuMemMap(base + 6 * kPage, kPage, 0, create(kPage), 0));
  allow(base, 2 * kPage);
  CHECK(cuMemsetD8(base, 0, 2 * kPage));
  launch(kernel(module, "fill"), spanning, 1U);

  CHECK(cuMemMap(alias, kPage, 0, first, 0));
  CHECK(cuMemRelease(first));
  allow(alias, kPage, CU_MEM_ACCESS_FLAGS_PROT_READ);
  CHECK(cuMemsetD32(base, 5, kCount));
  launch(add, alias, total);
  launch(add, alias, base);  // changes both
  launch(add, spanning, total);

  CHECK(cuCtxSynchronize());
  launch(kernel(module, kScale), total, 3U);  // its scans are still queued as the memory goes
  allow(base + kPage, kPage, CU_MEM_ACCESS_FLAGS_PROT_NONE);
  launch(kernel(module, kScale), total, 5U);
  CHECK(cuMemUnmap(base, kPage));
  allow(base + kPage, kPage);
  launch(add, alias, base + kPage);
  launch(add, base + kPage, total);
  print_digest(total);
}
