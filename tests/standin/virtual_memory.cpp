// Virtual memory, and memory that processes share. Both are files that live in memory.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bytes.hpp"
#include "standin/driver.hpp"

namespace standin {
namespace {

constexpr std::size_t kReservationAlignment = 32 << 20;

struct Physical {
  int file;
  std::size_t size;
  CUmemAllocationProp properties;
  int users = 1;
};

struct SharedMemory {
  pid_t owner;
  int file;
  std::size_t size;
};

std::map<CUdeviceptr, Physical*>& mappings() {
  static auto* const all = new std::map<CUdeviceptr, Physical*>;
  return *all;
}

int new_file(std::size_t size) {
  const int file = memfd_create("stand-in", MFD_CLOEXEC);
  if (ftruncate(file, size) != 0) std::abort();
  return file;
}

void map_file(CUdeviceptr address, std::size_t size, int protection, int file) {
  if (mmap(pointer(address), size, protection, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) std::abort();
}

void let_go(Physical& physical) {
  if (--physical.users != 0) return;
  close(physical.file);
  driver().device_bytes -= physical.size;
}

bool addresses_are_taken() {
  const char* rule = std::getenv("STANDIN_TAKEN_ADDRESSES");
  if (rule == nullptr || std::string_view{rule} == "always") return rule != nullptr;
  static const bool is_first = close(open(rule, O_CREAT | O_EXCL | O_WRONLY, 0666)) == 0;
  return is_first;
}

}  // namespace
}  // namespace standin

using namespace standin;

// As with the real driver, the address asked for is granted only if it is aligned and no context exists yet.
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t /*alignment*/, CUdeviceptr wanted,
                             unsigned long long /*flags*/) {
  const Lock lock{driver().mutex};
  const bool granted = wanted != 0 && driver().primaries.empty() && wanted % kReservationAlignment == 0 &&
                       !addresses_are_taken() && map_at(wanted, size, PROT_NONE, MAP_FIXED_NOREPLACE);
  if (!granted && !has_room(size)) return CUDA_ERROR_OUT_OF_MEMORY;
  static CUdeviceptr next = 0x300000000000;
  *address = granted ? wanted : std::exchange(next, reprise::round_up(next + size, kReservationAlignment));
  if (!granted && !map_at(*address, size, PROT_NONE, MAP_FIXED_NOREPLACE)) return CUDA_ERROR_OUT_OF_MEMORY;
  driver().allocations[*address] = {size, Memory::reserved, nullptr};
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t /*size*/) {
  return with_driver([&](Lock&) { return release(address), CUDA_SUCCESS; });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long /*flags*/) {
  return with_driver([&](Lock&) {
    if (!has_room(size)) return CUDA_ERROR_OUT_OF_MEMORY;
    driver().device_bytes += size;
    *handle = reinterpret_cast<CUmemGenericAllocationHandle>(keep(Physical{new_file(size), size, *properties}));
    return CUDA_SUCCESS;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return with_driver([&](Lock&) { return let_go(*reinterpret_cast<Physical*>(handle)), CUDA_SUCCESS; });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  return *properties = reinterpret_cast<Physical*>(handle)->properties, driver_status();
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  return with_driver([&](Lock&) {
    auto* physical = reinterpret_cast<Physical*>(handle);
    if (offset != 0 || size != physical->size) return CUDA_ERROR_NOT_SUPPORTED;
    if (!mappings().emplace(address, physical).second) return CUDA_ERROR_INVALID_VALUE;
    ++physical->users;
    return map_file(address, size, PROT_NONE, physical->file), CUDA_SUCCESS;
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access, size_t /*count*/) {
  const int protection = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? PROT_READ | PROT_WRITE
                         : access->flags == CU_MEM_ACCESS_FLAGS_PROT_READ    ? PROT_READ
                                                                             : PROT_NONE;
  return mprotect(pointer(address), size, protection), driver_status();
}

// As with the real driver, it waits for nothing.
CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return with_driver([&](Lock&) {
    for (auto at = mappings().lower_bound(address); at != mappings().end() && at->first < address + size;
         at = mappings().erase(at))
      let_go(*at->second);
    return map_at(address, size, PROT_NONE, MAP_FIXED) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return with_context([&](Context& context, Lock& lock) {
    await_all(context, lock);
    const std::size_t size = driver().allocations.at(address).size;
    const SharedMemory shared{getpid(), new_file(size), size};
    if (pwrite(shared.file, pointer(address), size, 0) < 0) return CUDA_ERROR_UNKNOWN;
    map_file(address, size, PROT_READ | PROT_WRITE, shared.file);
    return std::memcpy(handle, &shared, sizeof shared), CUDA_SUCCESS;
  });
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* address, CUipcMemHandle handle, unsigned /*flags*/) {
  return with_context([&](Context& context, Lock&) {
    const auto shared = reprise::load<SharedMemory>(reprise::object_bytes(handle));
    const int file =
        open(("/proc/" + std::to_string(shared.owner) + "/fd/" + std::to_string(shared.file)).c_str(), O_RDWR);
    if (file < 0) return CUDA_ERROR_INVALID_VALUE;
    *address = allocate(shared.size, Memory::device, &context);
    map_file(*address, shared.size, PROT_READ | PROT_WRITE, file);
    return close(file), CUDA_SUCCESS;
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return cuMemFree_v2(address); }
