// What only the real driver has: "opengl" buffers and images, "external" memory, a "green" context, a CUPTI "profiler",
// and a "huge" allocation. The libraries are loaded by name, and where one is missing the program exits 77.

#include <cuda.h>
#include <dlfcn.h>

#include <atomic>
#include <string>
#include <vector>

#include "common.cuh"

__global__ void bump(int* values, int step) { values[threadIdx.x] += step * threadIdx.x; }
__global__ void add(const int* from, int* to) { to[threadIdx.x] += from[threadIdx.x]; }
__global__ void paint(cudaSurfaceObject_t surface, int* out) {
  const int value = surf2Dread<int>(surface, threadIdx.x * sizeof(int), 1);
  surf2Dwrite(value * 3 + 1, surface, threadIdx.x * sizeof(int), 1);
  out[threadIdx.x] += value;
}

namespace {

constexpr int kCount = 8;

void require(bool is_there) {
  if (!is_there) std::exit(77);
}

void* find(const char* library, const char* name) {
  void* loaded = dlopen(library, RTLD_NOW);
  require(loaded != nullptr);
  return dlsym(loaded, name);
}

template <class Result = void, class... Arguments>
Result call(void* function, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

#define STRING(name) #name
#define DRIVER(name, ...) \
  check(static_cast<cudaError_t>(reinterpret_cast<decltype(&name)>(find("libcuda.so.1", STRING(name)))(__VA_ARGS__)))

void* gl(const char* name) { return call<void*>(find("libEGL.so.1", "eglGetProcAddress"), name); }

// The numbers are those of egl.h, eglext.h and gl.h.
void start_opengl() {
  constexpr unsigned kPlatformDevice = 0x313F, kOpenGlApi = 0x30A2;
  void* device = nullptr;
  int count = 0;
  void* const none = nullptr;
  require(gl("eglQueryDevicesEXT") != nullptr && call<unsigned>(gl("eglQueryDevicesEXT"), 1, &device, &count) != 0 &&
          count != 0);
  void* display = call<void*>(gl("eglGetPlatformDisplayEXT"), kPlatformDevice, device, none);
  require(call<unsigned>(gl("eglInitialize"), display, none, none) != 0 &&
          call<unsigned>(gl("eglBindAPI"), kOpenGlApi) != 0);
  require(call<unsigned>(gl("eglMakeCurrent"), display, none, none,
                         call<void*>(gl("eglCreateContext"), display, none, none, none)) != 0);
}

void use_opengl(int* out) {
  constexpr unsigned kDynamicDraw = 0x88E8, kTexture2d = 0x0DE1, kR32i = 0x8235, kRedInteger = 0x8D94, kInt = 0x1404;
  start_opengl();
  unsigned buffer = 0, image = 0;
  std::vector<int> values(2 * kCount, 5);
  const std::size_t size = values.size() * sizeof(int);
  call(gl("glCreateBuffers"), 1, &buffer);
  call(gl("glNamedBufferData"), buffer, size, values.data(), kDynamicDraw);
  call(gl("glCreateTextures"), kTexture2d, 1, &image);
  call(gl("glTextureStorage2D"), image, 1, kR32i, kCount, 2);
  cudaGraphicsResource_t resources[2] = {};
  check(call<cudaError_t>(find("libcuda.so.1", "cuGraphicsGLRegisterBuffer"), &resources[0], buffer, 0U));
  check(call<cudaError_t>(find("libcuda.so.1", "cuGraphicsGLRegisterImage"), &resources[1], image, kTexture2d,
                          unsigned{cudaGraphicsRegisterFlagsSurfaceLoadStore}));

  cudaSurfaceObject_t surface = 0;  // made once, and kept while the image is not mapped
  for (int frame = 1; frame <= 2; ++frame) {
    values.assign(values.size(), 10 * frame);
    call(gl("glNamedBufferSubData"), buffer, std::size_t{0}, sizeof(int), values.data());
    call(gl("glTextureSubImage2D"), image, 0, 0, 0, kCount, 2, kRedInteger, kInt, values.data());
    check(cudaGraphicsMapResources(2, resources));
    int* mapped = nullptr;
    std::size_t mapped_size = 0;
    cudaResourceDesc resource{cudaResourceTypeArray};
    check(cudaGraphicsResourceGetMappedPointer(reinterpret_cast<void**>(&mapped), &mapped_size, resources[0]));
    check(cudaGraphicsSubResourceGetMappedArray(&resource.res.array.array, resources[1], 0, 0));
    if (frame == 1) check(cudaCreateSurfaceObject(&surface, &resource));
    bump<<<1, kCount>>>(mapped, frame);
    paint<<<1, kCount>>>(surface, mapped);
    check(cudaGraphicsUnmapResources(2, resources));
    bump<<<1, kCount>>>(out, frame);
    call(gl("glGetNamedBufferSubData"), buffer, std::size_t{0}, size, values.data());
    std::printf("%d %d\n", values[0], values[kCount - 1]);
  }
  check(cudaDestroySurfaceObject(surface));
  for (cudaGraphicsResource_t resource : resources) check(cudaGraphicsUnregisterResource(resource));
}

// The memory is our own, exported as a file and imported both ways.
void use_external_memory(int* out) {
  constexpr std::size_t kSize = 2 << 20;
  CUmemAllocationProp properties{
      CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr own = 0;
  DRIVER(cuMemCreate, &handle, kSize, &properties, 0);
  DRIVER(cuMemAddressReserve, &own, kSize, 0, 0, 0);
  DRIVER(cuMemMap, own, kSize, 0, handle, 0);
  DRIVER(cuMemSetAccess, own, kSize, &access, 1);
  check(cudaMemset(reinterpret_cast<void*>(own), 0, kSize));

  cudaExternalMemoryHandleDesc description{cudaExternalMemoryHandleTypeOpaqueFd};
  description.size = kSize;
  DRIVER(cuMemExportToShareableHandle, &description.handle.fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  cudaExternalMemory_t external = nullptr;
  const cudaExternalMemoryBufferDesc buffer{0, kSize};
  int* imported = nullptr;
  check(cudaImportExternalMemory(&external, &description));
  check(cudaExternalMemoryGetMappedBuffer(reinterpret_cast<void**>(&imported), external, &buffer));
  bump<<<1, kCount>>>(reinterpret_cast<int*>(own), 3);
  add<<<1, kCount>>>(imported, out);
  check(cudaFree(imported));
  check(cudaDestroyExternalMemory(external));
}

// Memory that it allocates outlives it.
void use_green_context(int* out) {
  CUdevResource all{}, some{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  unsigned groups = 1;
  DRIVER(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER(cuDevSmResourceSplitByCount, &some, &groups, &all, nullptr, 0, 8);
  DRIVER(cuDevResourceGenerateDesc, &description, &some, 1);
  DRIVER(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  DRIVER(cuGreenCtxStreamCreate, &stream, green, CU_STREAM_NON_BLOCKING, 0);
  DRIVER(cuCtxFromGreenCtx, &context, green);
  check(cudaDeviceSynchronize());
  bump<<<1, kCount, 0, stream>>>(out, 2);
  check(cudaStreamSynchronize(stream));
  DRIVER(cuCtxPushCurrent, context);
  int* own = zeroed<int>(kCount);
  add<<<1, kCount>>>(out, own);
  check(cudaDeviceSynchronize());
  DRIVER(cuCtxPopCurrent, &context);
  check(cudaStreamDestroy(stream));
  DRIVER(cuGreenCtxDestroy, green);
  add<<<1, kCount>>>(own, out);
}

void* cupti(const char* name) { return find("libcupti.so.13", name); }
std::atomic<int> profiled = 0;

// The one subscriber slot is free, and activity records arrive. The numbers are those of cupti.h.
void use_profiler(int* out) {
  constexpr int kConcurrentKernel = 10;
  void* subscriber = nullptr;
  const auto lend = [](unsigned char** buffer, std::size_t* size, std::size_t* most) {
    *buffer = static_cast<unsigned char*>(std::malloc(*size = 1 << 20));
    *most = 0;
  };
  const auto count = [](void*, unsigned, unsigned char* buffer, std::size_t, std::size_t used) {
    for (int* kind = nullptr; call<int>(cupti("cuptiActivityGetNextRecord"), buffer, used, &kind) == 0;)
      profiled += *kind == kConcurrentKernel;
    std::free(buffer);
  };
  std::printf("%d\n", call<int>(
                          cupti("cuptiSubscribe"), &subscriber, +[](void*, int, unsigned, const void*) {},
                          static_cast<void*>(nullptr)));
  call(cupti("cuptiActivityRegisterCallbacks"), +lend, +count);
  call(cupti("cuptiActivityEnable"), kConcurrentKernel);
  for (const int step : {2, 3}) bump<<<1, kCount>>>(out, step);
  check(cudaDeviceSynchronize());
  call(cupti("cuptiActivityFlushAll"), 1U);
  std::printf("the profiler saw %s\n", profiled >= 2 ? "both" : "too few");
}

void use_huge_allocation(int* out) {
  constexpr std::size_t kInts = (std::size_t{5} << 28) + 1;
  int* last = zeroed<int>(kInts) + kInts - kCount;
  bump<<<1, kCount>>>(last, 7);
  add<<<1, kCount>>>(last, out);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string kind = argv[1];
  int* out = zeroed<int>(kCount);
  if (kind == "opengl") use_opengl(out);
  if (kind == "external") use_external_memory(out);
  if (kind == "green") use_green_context(out);
  if (kind == "profiler") use_profiler(out);
  if (kind == "huge") use_huge_allocation(out);
  bump<<<1, kCount>>>(out, 1);
  print_total(out, kCount);
}
