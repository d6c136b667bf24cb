// Loads two builds with the same kernel names in every way, and wipes each image as soon as it is loaded.

#include <algorithm>
#include <functional>

#include "program.hpp"

namespace {

void with_image(const std::string& name, const std::function<CUresult(std::string&)>& load) {
  std::string image = read_image(name);
  CHECK(load(image));
  std::ranges::fill(image, '\xff');
}

}  // namespace

int main() {
  CUmodule resident = start("second.fatbin");
  const CUdeviceptr out = allocate();
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  const auto use_module = [&] {
    launch(kernel(module, "stamp_build"), out);
    launch(kernel(module, "use_variables"), out);
    print_digest(out);
    CHECK(cuModuleUnload(module));
  };

  CHECK(cuModuleLoad(&module, image_path("first.cubin").c_str()));
  use_module();
  with_image("second.cubin", [&](std::string& image) { return cuModuleLoadData(&module, image.data()); });
  use_module();
  with_image("first.fatbin", [&](std::string& image) { return cuModuleLoadFatBinary(&module, image.data()); });
  use_module();
  with_image("second.ptx", [&](std::string& image) {
    CUjit_option option = CU_JIT_MAX_REGISTERS;
    void* value = reinterpret_cast<void*>(40);
    return cuModuleLoadDataEx(&module, image.data(), 1, &option, &value);
  });
  use_module();
  with_image("first.ptx", [&](std::string& image) {
    CUlinkState linker = nullptr;
    void* linked = nullptr;
    std::size_t size = 0;
    CHECK(cuLinkCreate(0, nullptr, nullptr, &linker));
    CHECK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, image.data(), image.size() + 1, "first", 0, nullptr, nullptr));
    CHECK(cuLinkComplete(linker, &linked, &size));
    CHECK(cuModuleLoadData(&module, linked));
    return cuLinkDestroy(linker);
  });
  use_module();

  // A library's kernel can be launched by three different handles.
  for (const char* name : {"second.fatbin", "first-lz4.fatbin"}) {
    with_image(name, [&](std::string& image) {
      // As cuBLAS does, this promises to keep the image with an option that has no list of values.
      static const std::string kept = image;
      CUlibraryOption preserved = CU_LIBRARY_BINARY_IS_PRESERVED;
      if (image == kept) return cuLibraryLoadData(&library, kept.data(), nullptr, nullptr, 0, &preserved, nullptr, 1);
      return cuLibraryLoadData(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    });
    CUkernel handle = nullptr;
    CUfunction function = nullptr;
    CHECK(cuLibraryGetKernel(&handle, library, "stamp_build"));
    CHECK(cuKernelGetFunction(&function, handle));
    launch(function, out);
    launch(reinterpret_cast<CUfunction>(handle), out);
    CHECK(cuLibraryGetModule(&module, library));
    launch(kernel(module, "use_variables"), out);
    print_digest(out);
    CHECK(cuLibraryUnload(library));
  }
  launch(kernel(resident, "stamp_build"), out);
  print_digest(out);
}
