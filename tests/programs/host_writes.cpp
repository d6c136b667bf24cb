// The host writes pinned memory between launches, and with "during", while one is running. With "beside", it writes
// there a part that the launch leaves alone. With "read" and "unread", it writes such parts of a const argument, to
// which a variable points too with "variable_unread". With "table", only the launch writes there, through a stored
// pointer, and with "cast", through a const one.

#include <algorithm>
#include <array>

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start();
  const CUdeviceptr out = allocate();
  unsigned* pinned = nullptr;
  CHECK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), kBytes));
  if (mode(argc, argv) == "during") {
    volatile unsigned* flags = pinned;
    std::fill_n(pinned, 2, 0);
    launch({1, 1}, kernel(module, "wait_for"), pinned, pinned + 1, out, 250U);
    while (flags[0] == 0) continue;
    flags[1] = 42;
  } else if (mode(argc, argv) == "beside") {
    volatile unsigned* words = pinned;
    std::fill_n(pinned, kCount, 0);
    launch({1, 1}, kernel(module, "wait_for"), pinned, pinned + 1, out, 1000U);
    while (words[0] == 0) continue;
    words[kCount - 1] = 42;
  } else if (mode(argc, argv).ends_with("read")) {
    volatile unsigned* started = new_flags();
    std::fill_n(pinned, kCount, 0);
    if (CUdeviceptr variable = 0; mode(argc, argv) == "variable_unread") {
      CHECK(cuModuleGetGlobal(&variable, nullptr, module, "counter_alias"));
      CHECK(cuMemcpyHtoD(variable, &pinned, sizeof(CUdeviceptr)));
    }
    launch({1, 1}, kernel(module, "_Z7wait_inPVjPKjPj"), started, pinned, out);
    while (*started == 0) continue;
    pinned[mode(argc, argv) == "read" ? 0 : 1] = 42;
  } else if (mode(argc, argv) == "table") {
    std::fill_n(pinned, kCount, 0);
    const auto address = reinterpret_cast<CUdeviceptr>(pinned);
    std::ranges::copy(std::array{out, address + 1024}, reinterpret_cast<CUdeviceptr*>(pinned));
    CHECK(cuMemsetD8(out, 0x40, kBytes));
    launch({1}, kernel(start("numerics-first.fatbin"), "_Z6followPKPf"), pinned);
  } else if (mode(argc, argv) == "cast") {
    for (unsigned round = 1; round <= 24; ++round) launch({1, 1}, kernel(module, "_Z9cast_awayPKjj"), pinned, round);
  } else {
    for (unsigned round = 1; round <= 3; ++round) {
      std::fill_n(pinned, kCount, round);
      launch(kernel(module, "add"), pinned, out);
      CHECK(cuCtxSynchronize());
    }
  }
  print_digest(out);
}
