#include "program.hpp"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  std::printf("%s failed with %d\n", call, result);
  std::exit(9);
}

std::string image_path(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "images" / name;
}

std::string read_image(const std::string& name) {
  std::ifstream file{image_path(name), std::ios::binary};
  return {std::istreambuf_iterator<char>{file}, {}};
}

CUmodule start(const std::string& image) {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadData(&module, read_image(image).c_str()));
  return module;
}

CUfunction kernel(CUmodule module, const char* name) {
  CUfunction function = nullptr;
  CHECK(cuModuleGetFunction(&function, module, name));
  return function;
}

CUdeviceptr allocate(std::size_t size) {
  CUdeviceptr address = 0;
  CHECK(cuMemAlloc(&address, size));
  CHECK(cuMemsetD8(address, 0, size));
  CHECK(cuStreamSynchronize(nullptr));
  return address;
}

void print_digest(CUdeviceptr address, std::size_t size) {
  std::string bytes(size, '\0');
  CHECK(cuMemcpyDtoH(bytes.data(), address, size));
  std::printf("%016zx\n", std::hash<std::string>{}(bytes));
  std::fflush(stdout);
}

CUstream new_stream() {
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

volatile unsigned* new_flags() {
  constexpr std::size_t kSize = 64;
  void* flags = nullptr;
  CHECK(cuMemAllocHost(&flags, kSize));
  return static_cast<unsigned*>(std::memset(flags, 0, kSize));
}

CUcontext current_context() {
  CUcontext context = nullptr;
  CHECK(cuCtxGetCurrent(&context));
  return context;
}
