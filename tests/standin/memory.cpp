// Memory. Device addresses are host addresses, and what is not allocated is not mapped, so a stray access faults.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/personality.h>

#include <unistd.h>
#include <random>

#include <algorithm>
#include <csetjmp>
#include <csignal>

#include "base/bytes.hpp"
#include "standin/driver.hpp"

namespace standin {
namespace {

constexpr std::size_t kPage = 4096;

thread_local sigjmp_buf* on_fault = nullptr;
struct sigaction previous_handler;

// New GPU memory holds whatever was there before.
void scribble(CUdeviceptr address, std::size_t size) {
  std::memset(pointer(address), 0xcd, std::min<std::size_t>(size, 1 << 20));
}

CUresult allocate_for_program(CUdeviceptr* address, std::size_t size, Memory kind) {
  return with_context([&](Context& context, Lock&) {
    if (address == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
    if (kind == Memory::device && !has_room(size)) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = allocate(size, kind, &context);
    return CUDA_SUCCESS;
  });
}

// It does not wait for the GPU, although the real one was seen to: reprise must not depend on that.
CUresult free_for_program(CUdeviceptr address, Memory kind) {
  return with_context([&](Context&, Lock&) {
    const auto found = driver().allocations.find(address);
    if (found == driver().allocations.end() || found->second.kind != kind)
      return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    release(address);
    return CUDA_SUCCESS;
  });
}

}  // namespace

bool is_allocated(CUdeviceptr address, std::size_t size) {
  const auto next = driver().allocations.upper_bound(address);
  return next != driver().allocations.begin() &&
         address + size <= std::prev(next)->first + std::prev(next)->second.size;
}

bool is_scratch(CUdeviceptr address) {
  return is_allocated(address, 1) && std::prev(driver().allocations.upper_bound(address))->second.is_scratch;
}

bool map_at(CUdeviceptr address, std::size_t size, int protection, int placement) {
  return mmap(pointer(address), size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement, -1, 0) ==
         pointer(address);
}

bool has_room(std::size_t size) { return size <= (setting("STANDIN_MEMORY_MIB", 1024) << 20) - driver().device_bytes; }

// As with the real driver, it differs from run to run unless address randomisation is off. Over less than these 1 TiB,
// a replay's own memory would too often lie where a stray pointer leads.
std::size_t first_address() {
  static const std::size_t shift =
      (personality(0xffffffff) & ADDR_NO_RANDOMIZE) != 0 ? 0 : std::random_device{}() % (1 << 15);
  return 0x200000000000 + (shift << 25);
}

// The lowest gap that fits, so a freed address is handed out again. An unmapped page follows each allocation.
// As on a GPU, a large one shares no 2 MiB page with another.
CUdeviceptr allocate(std::size_t size, Memory kind, const Context* context) {
  constexpr std::size_t kLargePage = 2 << 20;
  const auto page_for = [](std::size_t bytes) -> std::size_t { return bytes >= kLargePage ? kLargePage : kPage; };
  const std::size_t page = page_for(size);
  CUdeviceptr address = reprise::round_up(setting("STANDIN_FIRST_ADDRESS", first_address()), page);
  for (const auto& [start, taken] : driver().allocations) {
    const CUdeviceptr next = reprise::round_up(start + taken.size, page_for(taken.size)) + kPage;
    if (start < address + reprise::round_up(size, page) + kPage)
      address = std::max<CUdeviceptr>(address, reprise::round_up(next, page));
  }
  if (!map_at(address, size, PROT_READ | PROT_WRITE, MAP_FIXED_NOREPLACE)) std::abort();
  madvise(pointer(address), size, MADV_HUGEPAGE);  // page faults were most of the tests' time
  scribble(address, size);
  driver().allocations[address] = {size, kind, context};
  if (kind == Memory::device) driver().device_bytes += size;
  return address;
}

void release(CUdeviceptr address) {
  const auto node = driver().allocations.extract(address);
  if (node.empty()) return;
  munmap(pointer(address), node.mapped().size);
  if (node.mapped().kind == Memory::device) driver().device_bytes -= node.mapped().size;
}

void install_fault_handler() {
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    if (on_fault != nullptr) siglongjmp(*on_fault, 1);
    sigaction(signal, &previous_handler, nullptr);  // not a kernel's fault: let it happen again
  };
  sigaction(SIGSEGV, &action, &previous_handler);
}

bool run_guarded(const Operation& body) {
  sigjmp_buf landing;
  on_fault = &landing;
  if (sigsetjmp(landing, 1) != 0) return on_fault = nullptr, false;
  body();
  return on_fault = nullptr, true;
}

void trap() { siglongjmp(*on_fault, 1); }

}  // namespace standin

using namespace standin;

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t size) {
  return allocate_for_program(address, size, Memory::device);
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  return allocate_for_program(address, size, Memory::managed);
}
CUresult cuMemFree_v2(CUdeviceptr address) {
  return free_for_program(address, Memory::managed) == CUDA_SUCCESS ? CUDA_SUCCESS
                                                                    : free_for_program(address, Memory::device);
}
CUresult cuMemFreeHost(void* address) {
  return free_for_program(reinterpret_cast<CUdeviceptr>(address), Memory::pinned);
}
CUresult cuMemHostAlloc(void** address, size_t size, unsigned /*flags*/) { return cuMemAllocHost_v2(address, size); }

CUresult cuMemAllocHost_v2(void** address, size_t size) {
  return allocate_for_program(reinterpret_cast<CUdeviceptr*>(address), size, Memory::pinned);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned /*element*/) {
  *pitch = reprise::round_up(width, 512);
  return cuMemAlloc_v2(address, *pitch * height);
}

// Pool memory is there only between the two points in its stream.
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream handle) {
  if (const CUresult result = cuMemAlloc_v2(address, size); result != CUDA_SUCCESS) return result;
  mprotect(pointer(*address), size, PROT_NONE);
  return with_stream(handle, [&](Stream& stream, Lock&) {
    if (stream.capture)
      return capture_allocation(*stream.capture, *address, size, stream.context->device), CUDA_SUCCESS;
    return submit(stream, [start = *address, size] { mprotect(pointer(start), size, PROT_READ | PROT_WRITE); }),
           CUDA_SUCCESS;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return with_stream(handle, [&](Stream& stream, Lock&) {
    if (!is_allocated(address, 1)) return CUDA_ERROR_INVALID_VALUE;
    if (stream.capture) return capture_free(*stream.capture, address), CUDA_SUCCESS;
    submit(stream, [address] {
      const Lock lock{driver().mutex};
      release(address);
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return with_context([&](Context& context, Lock&) {
    if (!is_allocated(address, 1) || is_scratch(address)) return CUDA_ERROR_INVALID_VALUE;
    const Allocation& allocation = std::prev(driver().allocations.upper_bound(address))->second;
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      return *static_cast<int*>(value) = CU_MEMORYTYPE_DEVICE, CUDA_SUCCESS;
    if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
      return *static_cast<int*>(value) = allocation.context->device, CUDA_SUCCESS;
    const bool is_reachable = allocation.kind != Memory::device || allocation.context == &context ||
                              context.peers.contains(allocation.context);
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || !is_reachable) return CUDA_ERROR_INVALID_VALUE;
    return *static_cast<CUdeviceptr*>(value) = address, CUDA_SUCCESS;
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return with_context([&](Context&, Lock&) {
    if (!is_allocated(address, 1)) return CUDA_ERROR_INVALID_VALUE;
    const auto& [start, allocation] = *std::prev(driver().allocations.upper_bound(address));
    return *base = start, *size = allocation.size, CUDA_SUCCESS;
  });
}

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return with_context([&](Context&, Lock&) {
    cuDeviceTotalMem_v2(total, 0);
    *free = *total - driver().device_bytes;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostRegister_v2(void* address, size_t size, unsigned /*flags*/) {
  return with_context([&](Context&, Lock&) {
    if (address == nullptr) return CUDA_ERROR_INVALID_VALUE;
    driver().registered[reinterpret_cast<CUdeviceptr>(address)] = size;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void* address) {
  return with_context([&](Context&, Lock&) {
    return driver().registered.erase(reinterpret_cast<CUdeviceptr>(address)) ? CUDA_SUCCESS
                                                                             : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* on_device, void* address, unsigned /*flags*/) {
  *on_device = reinterpret_cast<CUdeviceptr>(address);
  return driver_status();
}
