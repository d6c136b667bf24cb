#pragma once

// What reprise knows about function attributes, launch attributes, JIT options and limits.

#include <array>
#include <string>

#include "driver/device.hpp"

namespace reprise {

// Those that the cuda.h of CUDA 13.0 lacks.
inline constexpr auto kPortableClusterSizeMode = static_cast<CUlaunchAttributeID>(17);
inline constexpr auto kSharedMemoryMode = static_cast<CUlaunchAttributeID>(18);
inline constexpr auto kFunctionSharedMemoryMode = static_cast<CUfunction_attribute>(17);

// Whether to ask the driver about those. It would log each refusal.
bool has_mode_attributes(Device& device);

struct SettableAttribute {
  CUfunction_attribute id;
  int unset;  // captures leave out an attribute with this value
  const char* name;
};

inline constexpr std::array<SettableAttribute, 8> kSettableAttributes{{
    {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0, "max dynamic shared memory"},
    {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1, "shared memory carve-out"},
    {CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0, "non-portable cluster size"},
    {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 0, "required cluster width"},
    {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 0, "required cluster height"},
    {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 0, "required cluster depth"},
    {CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0, "cluster scheduling policy"},
    {kFunctionSharedMemoryMode, 0, "shared memory mode"},
}};

bool is_known_launch_attribute(std::uint32_t id);
// The bytes of a CUlaunchAttributeValue that matter; programs leave the rest uninitialised.
std::size_t value_size(std::uint32_t launch_attribute);
// Its value is an event or a graph node of the recorded process, and does not affect what the kernel computes.
bool holds_handle(std::uint32_t launch_attribute);

// The JIT options that change the code that PTX is compiled to. Each takes a number, and none a pointer.
constexpr bool is_code_option(std::uint32_t id) {
  return id == CU_JIT_MAX_REGISTERS || id == CU_JIT_OPTIMIZATION_LEVEL || id == CU_JIT_GENERATE_DEBUG_INFO;
}

std::string launch_attribute_name(std::uint32_t id);
std::string function_attribute_name(std::uint32_t id);
std::string limit_name(std::uint32_t id);

}  // namespace reprise
