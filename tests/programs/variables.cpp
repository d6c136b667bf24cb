// __constant__, __device__ and __managed__ variables, and pointers to them.

#include "program.hpp"

int main(int argc, char** argv) {
  CUmodule module = start(argc > 2 ? argv[2] : "first.fatbin");
  const CUdeviceptr out = allocate();
  if (mode(argc, argv) == "leak") return launch(kernel(module, "leak_constant"), out), cuCtxSynchronize();

  const auto address_of = [&](const char* name) {
    CUdeviceptr address = 0;
    CHECK(cuModuleGetGlobal(&address, nullptr, module, name));
    return address;
  };
  launch(kernel(module, "use_variables"), out);
  const unsigned weights[] = {10, 20, 30, 40};
  CHECK(cuMemcpyHtoD(address_of("weights"), weights, sizeof weights));
  launch(kernel(module, "use_variables"), out);
  launch(kernel(module, "bump_through"), address_of("counter"), out);
  CHECK(cuCtxSynchronize());
  *reinterpret_cast<unsigned*>(address_of("managed_total")) += 1000;
  launch(kernel(module, "use_variables"), out);
  print_digest(out);
  print_digest(address_of("managed_total"), sizeof(unsigned));
}
