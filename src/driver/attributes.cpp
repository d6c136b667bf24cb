#include "driver/attributes.hpp"

#include <algorithm>

namespace reprise {
namespace {

struct LaunchAttributeFacts {
  std::uint32_t id;
  std::size_t size;
  const char* name;
};

constexpr LaunchAttributeFacts kLaunchAttributes[] = {
    {CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, offsetof(CUaccessPolicyWindow, missProp) + 4, "access policy window"},
    {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 4, "cooperative"},
    {CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY, 4, "synchronization policy"},
    {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 12, "cluster"},
    {CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 4, "cluster scheduling policy"},
    {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 4, "programmatic dependent launch"},
    {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT, 0, "programmatic event"},
    {CU_LAUNCH_ATTRIBUTE_PRIORITY, 4, "priority"},
    {CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, 2, "memory sync domain map"},
    {CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, 4, "memory sync domain"},
    {CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, 12, "preferred cluster"},
    {CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT, 0, "launch completion event"},
    {CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, 0, "device-updatable node"},
    {CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 4, "shared memory carve-out"},
    {CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING, 4, "NVLink-centric scheduling"},
    {kPortableClusterSizeMode, 4, "portable cluster size mode"},
    {kSharedMemoryMode, 4, "shared memory mode"},
};

const LaunchAttributeFacts* facts_of(std::uint32_t id) {
  const auto* found = std::ranges::find(kLaunchAttributes, id, &LaunchAttributeFacts::id);
  return found == std::end(kLaunchAttributes) ? nullptr : found;
}

}  // namespace

bool has_mode_attributes(Device& device) {
  int version = 0;
  return device.cuDriverGetVersion(&version) == CUDA_SUCCESS && version >= 13010;
}

bool is_known_launch_attribute(std::uint32_t id) { return facts_of(id) != nullptr; }

std::size_t value_size(std::uint32_t launch_attribute) {
  const LaunchAttributeFacts* facts = facts_of(launch_attribute);
  return facts != nullptr ? facts->size : sizeof(CUlaunchAttributeValue);
}

bool holds_handle(std::uint32_t launch_attribute) { return value_size(launch_attribute) == 0; }

std::string launch_attribute_name(std::uint32_t id) {
  const LaunchAttributeFacts* facts = facts_of(id);
  return facts != nullptr ? facts->name : "launch attribute " + std::to_string(id);
}

std::string function_attribute_name(std::uint32_t id) {
  for (const SettableAttribute& attribute : kSettableAttributes)
    if (attribute.id == id) return attribute.name;
  return "function attribute " + std::to_string(id);
}

std::string limit_name(std::uint32_t id) {
  constexpr std::array kNames{"stack size", "printf buffer size", "device heap size"};
  return id < kNames.size() ? kNames.at(id) : "limit " + std::to_string(id);
}

}  // namespace reprise
