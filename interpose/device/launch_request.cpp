#include "device/launch_request.hpp"

#include "driver/attributes.hpp"

namespace reprise::interpose {
namespace {

// These run before the driver has judged the launch, so they must not trip over what it would merely refuse.
std::optional<Bytes> copy_buffer(void** extra) {
  const std::byte* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const std::size_t*>(extra[1]);
    } else {
      return std::nullopt;
    }
  }
  if (size == nullptr || *size > capture::kLargestArguments || (buffer == nullptr && *size != 0)) return std::nullopt;
  return copy_of({buffer, *size});
}

std::optional<Bytes> copy_parameters(void** pointers, const std::vector<capture::Parameter>& layout) {
  Bytes arguments;
  if (!layout.empty()) arguments.reserve(layout.back().offset + layout.back().size);
  for (std::size_t i = 0; i < layout.size(); ++i) {
    if (pointers == nullptr || pointers[i] == nullptr) return std::nullopt;
    arguments.resize(std::max<std::size_t>(arguments.size(), layout[i].offset + layout[i].size));
    std::memcpy(arguments.data() + layout[i].offset, pointers[i], layout[i].size);
  }
  return arguments;
}

}  // namespace

// The driver has no count of them: the first index that it refuses is the end.
std::vector<capture::Parameter> parameters_of(Device& device, CUfunction function) {
  std::vector<capture::Parameter> parameters;
  std::size_t offset = 0;
  std::size_t size = 0;
  while (device.cuFuncGetParamInfo(function, parameters.size(), &offset, &size) == CUDA_SUCCESS)
    parameters.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(size)});
  return parameters;
}

std::optional<Arguments> copy_arguments(void** parameters, void** extra, const Kernel& kernel) {
  const bool packed = parameters == nullptr && extra != nullptr && !kernel.record.parameters.empty();
  auto bytes = packed ? copy_buffer(extra) : copy_parameters(parameters, kernel.record.parameters);
  return bytes ? std::optional{Arguments{std::move(*bytes), packed}} : std::nullopt;
}

capture::Launch describe_launch(const LaunchRequest& request, const Stream& stream, const Kernel& kernel) {
  capture::Launch launch;
  launch.call = request.call;
  launch.kernel = kernel.record.id;
  launch.context = stream.context->record.id;
  launch.stream = stream.id;
  launch.grid = request.grid;
  launch.block = request.block;
  launch.shared = request.shared;
  launch.skip_reason = request.skip_reason;

  if (auto arguments = copy_arguments(request.parameters, request.extra, kernel)) {
    launch.arguments = std::move(arguments->bytes);
    if (arguments->packed) launch.packed = true;
  } else {
    launch.skip_reason = "its arguments were passed in a way that reprise does not know";
  }

  for (const CUlaunchAttribute& attribute : request.attributes)
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_IGNORE)
      launch.attributes.push_back(
          {attribute.id, copy_of(object_bytes(attribute.value).first(value_size(attribute.id)))});
  return launch;
}

// Asking the driver covers every way to set them: on the function, on the kernel, or at compile time.
std::vector<capture::Setting> function_attributes(Device& device, const Kernel& kernel) {
  std::vector<capture::Setting> settings;
  for (const SettableAttribute& attribute : kSettableAttributes) {
    if (attribute.id == kFunctionSharedMemoryMode && !has_mode_attributes(device)) continue;
    int value = attribute.unset;
    device.cuFuncGetAttribute(&value, attribute.id, kernel.function);
    if (value != attribute.unset) settings.push_back({attribute.id, value});
  }
  return settings;
}

}  // namespace reprise::interpose
