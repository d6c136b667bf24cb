// The driver itself, devices and contexts.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "standin/driver.hpp"

namespace standin {
namespace {

// An H100's, but for its size.
using Attribute = std::pair<CUdevice_attribute, int>;
constexpr Attribute kAttributes[] = {
    {CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, 1},
    {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 100'000},
    {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 256},
    {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2},
    {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 64 << 10},
    {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 65536},
    {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, kMostShared},
    {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10},
    {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
    {CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, 65536},
    {CU_DEVICE_ATTRIBUTE_MAX_PITCH, INT32_MAX},
    {CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 512},
    {CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT, 32},
    {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'980'000},
    {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, 3},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
    {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, INT32_MAX},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
    {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
    {CU_DEVICE_ATTRIBUTE_ECC_ENABLED, 1},
    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, 1},
    {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
    {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 26},
    {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0},
};

std::atomic<pid_t> initialised_in = 0;
std::atomic<bool> shut_down = false;
// Not a vector: programs make CUDA calls after thread-local destructors have run.
thread_local Context* context_stack[8];
thread_local int stack_depth = 0;

void activate(Context& context) {
  context.active = true;
  context.error = CUDA_SUCCESS;
  context.limits = {{CU_LIMIT_STACK_SIZE, 1024}};
  context.legacy = &context.streams.emplace_back(Stream{&context});
  context.per_thread.clear();
  context.peers.clear();
}

CUresult end(Context& context, Lock& lock) {
  await_all(context, lock);
  context.active = false;
  for (Stream& stream : context.streams) stream.destroyed = true;
  for (const auto& [address, allocation] : std::map{driver().allocations})
    if (allocation.context == &context) release(address);
  driver().changed.notify_all();
  return CUDA_SUCCESS;
}

template <class T, class Value>
CUresult give(T* place, Value value) {
  if (driver_status() != CUDA_SUCCESS) return driver_status();
  if (place == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *place = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace

Driver& driver() {
  static auto* const only = new Driver;
  return *only;
}

namespace {
void (*call_listener)(const char* call) = nullptr;
}  // namespace

extern "C" [[gnu::visibility("default")]] void standin_listen(void (*listener)(const char* call)) {
  call_listener = listener;
}

void announce(const char* call) {
  if (call_listener != nullptr) call_listener(call);
}

std::uint64_t setting(const char* variable, std::uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtoull(text, nullptr, 0) : otherwise;
}

// As with the real driver, a child forked after cuInit cannot use CUDA, and nor can late exit handlers.
CUresult driver_status() {
  if (initialised_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  return shut_down ? CUDA_ERROR_DEINITIALIZED : CUDA_SUCCESS;
}

CUresult with_driver(const std::function<CUresult(Lock&)>& body) {
  if (driver_status() != CUDA_SUCCESS) return driver_status();
  Lock lock{driver().mutex};
  return body(lock);
}

Context* current_context() { return stack_depth == 0 ? nullptr : context_stack[stack_depth - 1]; }

CUresult with_context(const std::function<CUresult(Context&, Lock&)>& body) {
  return with_driver([&](Lock& lock) {
    Context* context = current_context();
    if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (!context->active) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return context->error != CUDA_SUCCESS ? context->error.load() : body(*context, lock);
  });
}

}  // namespace standin

using namespace standin;

CUresult cuInit(unsigned /*flags*/) {
  if (setting("STANDIN_DEVICES", 1) == 0) return CUDA_ERROR_NO_DEVICE;
  if (pid_t nobody = 0; initialised_in.compare_exchange_strong(nobody, getpid())) {
    driver().has_one_connection = setting("CUDA_DEVICE_MAX_CONNECTIONS", 8) == 1;
    install_fault_handler();
    std::atexit([] { shut_down = true; });
  }
  return driver_status();
}

// NVRTC asks for the driver's cache, and reads the table's size without looking at the result.
// NVIDIA's libraries would call what is in the tables that they ask for.
CUresult cuGetExportTable(const void** table, const CUuuid* id) {
  if (id != nullptr && std::ranges::any_of(id->bytes, [](char byte) { return byte != 0; }))
    return CUDA_ERROR_INVALID_VALUE;
  static const std::array<std::size_t, 1> empty{};
  *table = empty.data();
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = static_cast<int>(setting("STANDIN_DRIVER_VERSION", 13000));
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (error == CUDA_ERROR_INVALID_VALUE) return *name = "CUDA_ERROR_INVALID_VALUE", CUDA_SUCCESS;
  if (error == CUDA_ERROR_OUT_OF_MEMORY) return *name = "CUDA_ERROR_OUT_OF_MEMORY", CUDA_SUCCESS;
  if (error == CUDA_ERROR_NO_DEVICE) return *name = "CUDA_ERROR_NO_DEVICE", CUDA_SUCCESS;
  if (error == CUDA_ERROR_ILLEGAL_ADDRESS) return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", CUDA_SUCCESS;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  if (symbol == nullptr || address == nullptr) return CUDA_ERROR_INVALID_VALUE;
    // The real dlsym, since the real driver gives its own addresses whatever is preloaded.
#ifdef __x86_64__
  constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
  constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif
  const auto lookup = reinterpret_cast<void* (*)(void*, const char*)>(dlvsym(RTLD_DEFAULT, "dlsym", kFirstGlibc));
  void* self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const std::string name = symbol;
  const bool second_version = version >= (name == "cuGetProcAddress"   ? 12000
                                          : name == "cuLaunchHostFunc" ? 13010
                                                                       : 3020);
  *address = nullptr;
  for (const std::string& versioned : {second_version ? name + "_v2" : name, name})
    for (const char* suffix : {"_ptsz", "_ptds", ""})
      if (*address == nullptr && (*suffix == '\0' || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))
        *address = lookup(self, (versioned + suffix).c_str());
  if (status != nullptr) *status = *address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** address, int version, cuuint64_t flags) {
  const CUresult result = cuGetProcAddress_v2(symbol, address, version, flags, nullptr);
  return result == CUDA_SUCCESS && *address == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return std::cmp_less(ordinal, setting("STANDIN_DEVICES", 1)) ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetCount(int* count) { return give(count, setting("STANDIN_DEVICES", 1)); }
CUresult cuDeviceTotalMem_v2(size_t* size, CUdevice /*device*/) {
  return give(size, setting("STANDIN_MEMORY_MIB", 1024) << 20);
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, size, "the stand-in driver%s", device == 0 ? "" : "'s other GPU");
  return driver_status();
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::uint64_t architecture = setting("STANDIN_ARCHITECTURE", STANDIN_DEFAULT_ARCHITECTURE);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, architecture / 10);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, architecture % 10);
  const auto* found = std::ranges::find(kAttributes, attribute, &Attribute::first);
  return found != std::end(kAttributes) ? give(value, found->second) : CUDA_ERROR_INVALID_VALUE;
}

// Neighbours can, so that a matrix has both answers.
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return give(can, std::abs(device - peer) == 1);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return with_driver([&](Lock&) {
    Context& primary = driver().primaries[device];
    primary.device = device;
    if (!primary.active) activate(primary);
    ++primary.references;
    return give(context, reinterpret_cast<CUcontext>(&primary));
  });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return with_driver([&](Lock& lock) {
    return --driver().primaries[device].references == 0 ? end(driver().primaries[device], lock) : CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return with_driver([&](Lock& lock) { return end(driver().primaries[device], lock); });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  return with_driver([&](Lock&) { return give(active, driver().primaries[device].active); });
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                        CUdevice /*device*/) {
  return with_driver([&](Lock&) {
    activate(driver().created.emplace_back());
    *context = reinterpret_cast<CUcontext>(&driver().created.back());
    return cuCtxPushCurrent_v2(*context);
  });
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (current_context() == reinterpret_cast<Context*>(context)) --stack_depth;
  return with_driver([&](Lock& lock) { return end(*reinterpret_cast<Context*>(context), lock); });
}

CUresult cuCtxDetach(CUcontext context) { return cuCtxDestroy_v2(context); }

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  return with_context(
      [&](Context& context, Lock&) { return context.peers.insert(reinterpret_cast<Context*>(peer)), CUDA_SUCCESS; });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  return with_context(
      [&](Context& context, Lock&) { return context.peers.erase(reinterpret_cast<Context*>(peer)), CUDA_SUCCESS; });
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  if (driver_status() == CUDA_SUCCESS) context_stack[stack_depth++] = reinterpret_cast<Context*>(context);
  return driver_status();
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  if (stack_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return give(context, reinterpret_cast<CUcontext>(context_stack[--stack_depth]));
}

CUresult cuCtxSetCurrent(CUcontext context) {
  stack_depth -= stack_depth > 0;
  return context != nullptr ? cuCtxPushCurrent_v2(context) : driver_status();
}

CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, reinterpret_cast<CUcontext>(current_context())); }
CUresult cuCtxGetDevice(CUdevice* device) {
  return current_context() ? give(device, current_context()->device) : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuCtxSynchronize() { return with_context(await_all); }

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return with_context([&](Context& context, Lock& lock) {
    context.limits[limit] = value;
    return await_all(context, lock);
  });
}

CUresult cuProfilerStart() { return driver_status(); }
CUresult cuProfilerStop() { return driver_status(); }
