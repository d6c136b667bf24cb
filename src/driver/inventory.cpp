#include "driver/inventory.hpp"

#include <dlfcn.h>

#include "base/quantity.hpp"

namespace reprise {
namespace {

struct Attribute {
  const char* key;
  CUdevice_attribute id;
};

constexpr Attribute kNumbers[] = {
    {"multiprocessors", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
    {"warp_size", CU_DEVICE_ATTRIBUTE_WARP_SIZE},
    {"threads_per_block", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
    {"threads_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
    {"blocks_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR},
    {"registers_per_block", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
    {"registers_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
    {"shared_per_block", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK},
    {"shared_per_block_opt_in", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    {"shared_per_multiprocessor", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
    {"constant_memory", CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY},
    {"l2_cache", CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE},
    {"max_pitch", CU_DEVICE_ATTRIBUTE_MAX_PITCH},
    {"texture_alignment", CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT},
    {"texture_pitch_alignment", CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT},
    {"clock_khz", CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
    {"memory_clock_khz", CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE},
    {"memory_bus_bits", CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH},
    {"copy_engines", CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT},
};
// The attributes of y and z follow that of x.
constexpr Attribute kShapes[] = {
    {"max_block", CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X},
    {"max_grid", CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
};
constexpr Attribute kSwitches[] = {
    {"ecc", CU_DEVICE_ATTRIBUTE_ECC_ENABLED},
    {"unified_addressing", CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
    {"host_mapping", CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY},
};

CUdevice gpu_numbered(Device& device, int number) {
  CUdevice gpu = 0;
  check(device, device.cuDeviceGet(&gpu, number), "find a GPU");
  return gpu;
}

// False if the library or the function is missing, or the call fails. Both libraries give 0 for success.
template <class... Arguments>
bool call_in(const char* library, const char* function, Arguments... arguments) {
  void* handle = dlopen(library, RTLD_NOW);
  void* entry = handle != nullptr ? dlsym(handle, function) : nullptr;
  return entry != nullptr && reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...) == 0;
}

// CUDA itself tells only which version of CUDA the driver is for.
Json driver_release() {
  constexpr const char* kManagement = "libnvidia-ml.so.1";
  std::array<char, 80> text{};  // NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE
  const bool is_known = call_in(kManagement, "nvmlInit_v2") &&
                        call_in(kManagement, "nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()});
  return is_known ? Json(text.data()) : Json{};
}

Json runtime_version() {
  for (const char* library : {"libcudart.so.13", "libcudart.so.12"})
    if (int version = 0; call_in(library, "cudaRuntimeGetVersion", &version)) return cuda_version_text(version);
  return {};
}

}  // namespace

Json describe_gpu(Device& device, int number) {
  const CUdevice gpu = gpu_numbered(device, number);
  const auto attribute = [&](int id) { return gpu_attribute(device, gpu, static_cast<CUdevice_attribute>(id)); };
  const GpuProperties properties = gpu_properties(device, gpu);
  Json described{
      {"number", number},
      {"name", properties.name},
      {"compute_capability", fmt::format("{}.{}", properties.architecture / 10, properties.architecture % 10)},
      {"pci_bus_id",
       fmt::format("{:08X}:{:02X}:{:02X}.0", attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
                   attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID), attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID))},
      {"memory", properties.memory}};
  for (const auto& [key, id] : kNumbers) described[key] = attribute(id);
  for (const auto& [key, id] : kShapes) described[key] = {attribute(id), attribute(id + 1), attribute(id + 2)};
  for (const auto& [key, id] : kSwitches) described[key] = attribute(id) != 0;
  described["unsupported"] = encode(unsupported_reason(device, properties));
  return described;
}

Json peer_access(Device& device, int count) {
  Json rows = Json::array();
  for (int from = 0; from < count; ++from) {
    Json& row = rows.emplace_back(Json::array());
    for (int to = 0; to < count; ++to) {
      int can = 0;
      if (from != to)
        check(device, device.cuDeviceCanAccessPeer(&can, gpu_numbered(device, from), gpu_numbered(device, to)),
              "ask about peer access");
      row.push_back(from == to ? Json{} : Json(can != 0));
    }
  }
  return rows;
}

Json describe_versions(Device& device) {
  int version = 0;
  check(device, device.cuDriverGetVersion(&version), "read the driver's version");
  return {{"driver", driver_release()},
          {"driver_cuda", cuda_version_text(version)},
          {"runtime", runtime_version()},
          {"reprise", REPRISE_VERSION},
          {"built_with_cuda", cuda_version_text(CUDA_VERSION)}};
}

}  // namespace reprise
