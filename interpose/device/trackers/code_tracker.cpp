#include "device/trackers/code_tracker.hpp"

#include <cstdlib>
#include "device/launch_request.hpp"

#include "driver/launch_limits.hpp"
#include "image/kernel_name.hpp"
#include "image/variables.hpp"

namespace reprise::interpose {
namespace {

bool driver_ignores_cubins() {
  const char* forced = std::getenv("CUDA_FORCE_PTX_JIT");
  return forced != nullptr && std::string_view{forced} == "1";
}

capture::MemoryKind memory_kind(image::VariableKind kind) {
  if (kind == image::VariableKind::managed) return capture::MemoryKind::managed_global;
  return kind == image::VariableKind::constant ? capture::MemoryKind::constant : capture::MemoryKind::global;
}

// On a stream of its own, so as not to wait for the program's work.
Bytes read_now(Device& device, CUdeviceptr address, std::size_t size) {
  Bytes bytes(size);
  CUstream stream = create_stream(device);
  CUresult result = device.cuMemcpyDtoHAsync_v2(bytes.data(), address, size, stream);
  if (result == CUDA_SUCCESS) result = device.cuStreamSynchronize(stream);
  device.cuStreamDestroy_v2(stream);
  check(device, result, "read a module's function pointers");
  return bytes;
}

}  // namespace

std::vector<std::uint32_t> CodeTracker::cubin_architectures(const Context& context) {
  if (driver_ignores_cubins()) return {};
  return {context.gpu.architecture};
}

std::vector<std::uint32_t> CodeTracker::installed_architectures() {
  std::vector<std::uint32_t> architectures;
  int count = 0;
  device_.cuDeviceGetCount(&count);
  architectures.reserve(count);
  for (CUdevice gpu = 0; gpu < count; ++gpu) architectures.push_back(gpu_properties(device_, gpu).architecture);
  return architectures;
}

void CodeTracker::loaded(const void* handle, const Context* context, ByteView bytes, bool kept,
                         std::vector<capture::Setting> jit_options) {
  auto image = std::make_shared<Image>(Image{bytes, {}, std::move(jit_options)});
  if (!kept) image->bytes = image->copy = image::trim(bytes, installed_architectures());
  const std::lock_guard lock{mutex_};
  sources_[handle] = {std::move(image), context};
}

void CodeTracker::derived(const void* handle, const void* from, const Context* context) {
  const std::lock_guard lock{mutex_};
  const auto parent = sources_.find(from);
  if (parent == sources_.end()) return;
  Source& source = parent->second;  // unlike the iterator, it survives an insertion
  if (sources_.try_emplace(handle, Source{source.image, context}).second) source.derived.push_back(handle);
}

std::optional<CodeTracker::Source> CodeTracker::source_of(const void* handle) {
  const std::lock_guard lock{mutex_};
  const auto found = sources_.find(handle);
  if (found == sources_.end()) return std::nullopt;
  return Source{found->second.image, found->second.context};
}

void CodeTracker::unloading(const void* handle) {
  const std::optional<Source> source = source_of(handle);
  const Image* image = source ? source->image.get() : nullptr;
  std::vector<std::uint64_t> variables;
  {
    const std::lock_guard lock{mutex_};
    for (std::vector<const void*> handles{handle}; !handles.empty();) {
      const auto found = sources_.find(handles.back());
      handles.pop_back();
      if (found == sources_.end() || found->second.image.get() != image) continue;
      handles.insert(handles.end(), found->second.derived.begin(), found->second.derived.end());
      sources_.erase(found);
    }
    bool was_used = image == nullptr;
    for (auto module = modules_.lower_bound({image, nullptr}); module != modules_.end() && module->first.first == image;
         module = modules_.erase(module)) {
      variables.insert(variables.end(), module->second->variables.begin(), module->second->variables.end());
      was_used = true;
    }
    // The driver may give these handles out again. A kernel of unknown code could be any module's.
    if (was_used)
      std::erase_if(kernels_, [&](const auto& entry) {
        return !entry.second->module || entry.second->module->image.get() == image;
      });
  }
  for (const std::uint64_t address : variables) allocations_.release({address, 1});
}

void CodeTracker::context_ended(const Context& context) {
  const std::lock_guard lock{mutex_};
  const auto in_context = [&](const auto& entry) { return entry.first.second == &context; };
  std::erase_if(modules_, in_context);
  std::erase_if(kernels_, in_context);
  std::erase_if(sources_, [&](const auto& entry) { return entry.second.context == &context; });
}

void CodeTracker::find_variables(const Context& context, CUmodule handle, Module& module) {
  const Bytes trimmed = image::trim(module.image->bytes, cubin_architectures(context));
  for (const image::Code& code : image::choose_code(trimmed, context.gpu.architecture)) {
    module.uses_heap = module.uses_heap || image::uses_heap(code);
    for (const image::Variable& variable : image::variables_of(code)) {
      CUdeviceptr address = 0;
      std::size_t size = 0;
      // PTX may declare a variable that the compiler then drops.
      if (device_.cuModuleGetGlobal_v2(&address, &size, handle, variable.name.c_str()) != CUDA_SUCCESS) continue;
      module.variables.push_back(address);
      module.has_managed_variables |= variable.kind == image::VariableKind::managed;
      allocations_.add(
          address, {0, context.record.id, memory_kind(variable.kind), address, size, true, module.id, variable.name});
      // Now, before the program has had the chance to overwrite them.
      if (variable.function_offsets.empty()) continue;
      const Bytes contents = read_now(device_, address, size);
      for (const std::uint64_t offset : variable.function_offsets)
        module.function_pointers.push_back({variable.name, offset, load<std::uint64_t>(contents, offset)});
    }
  }
  std::ranges::sort(module.variables);
}

std::shared_ptr<const Module> CodeTracker::use_module(const Context& context, CUmodule module, const void* handle) {
  std::optional<Source> source = source_of(module);
  if (!source) source = source_of(handle);
  if (!source) return nullptr;
  const Key key{source->image.get(), &context};
  const std::lock_guard resolving{resolving_};
  {
    const std::lock_guard lock{mutex_};
    if (const auto found = modules_.find(key); found != modules_.end()) return found->second;
  }
  const ScopedContext scope{device_, context.handle};
  auto used = std::make_shared<Module>(Module{next_module_++, source->image, {}, {}});
  {
    const std::lock_guard lock{mutex_};
    modules_[key] = used;  // first, so that its variables are released even if finding the rest fails
  }
  find_variables(context, module, *used);
  return used;
}

std::shared_ptr<Kernel> CodeTracker::resolve_kernel(const Context& context, CUfunction handle) {
  const ScopedContext scope{device_, context.handle};
  auto kernel = std::make_shared<Kernel>();
  kernel->function = handle;
  const char* name = nullptr;
  const std::optional<Source> source = source_of(handle);
  const bool is_library_kernel = source && source->context == nullptr;
  if (is_library_kernel || device_.cuFuncGetName(&name, handle) != CUDA_SUCCESS) {
    if (device_.cuKernelGetFunction(&kernel->function, reinterpret_cast<CUkernel>(handle)) != CUDA_SUCCESS ||
        device_.cuFuncGetName(&name, kernel->function) != CUDA_SUCCESS)
      return nullptr;
  }
  kernel->record.id = next_kernel_++;
  kernel->record.symbol = name;
  kernel->record.resources = kernel_resources(device_, kernel->function);
  kernel->is_collective = is_collective(name);
  kernel->record.parameters = parameters_of(device_, kernel->function);

  CUmodule module = nullptr;
  if (device_.cuFuncGetModule(&module, kernel->function) == CUDA_SUCCESS)
    kernel->module = use_module(context, module, handle);
  if (kernel->module) kernel->record.module = kernel->module->id;
  return kernel;
}

Kernel CodeTracker::new_opaque_graph() {
  const std::lock_guard resolving{resolving_};
  Kernel kernel{{next_kernel_++, {}, "opaque_graph", {}}, nullptr, nullptr};
  kernel.is_wanted = observer_.kernel_found(kernel);
  return kernel;
}

const Kernel& CodeTracker::whole_graph() {
  std::call_once(has_whole_graph_, [&] { whole_graph_ = new_opaque_graph(); });
  return whole_graph_;
}

std::shared_ptr<const Kernel> CodeTracker::use_kernel(const Context& context, CUfunction handle) {
  const Key key{handle, &context};
  const auto cached = [&] {
    const std::lock_guard lock{mutex_};
    const auto found = kernels_.find(key);
    return found == kernels_.end() ? nullptr : found->second;
  };
  if (auto kernel = cached(); kernel || handle == nullptr) return kernel;
  const std::lock_guard resolving{resolving_};
  if (auto kernel = cached()) return kernel;
  auto kernel = resolve_kernel(context, handle);
  if (!kernel) return nullptr;
  kernel->is_wanted = observer_.kernel_found(*kernel);
  const std::lock_guard lock{mutex_};
  return kernels_[key] = kernel;
}

}  // namespace reprise::interpose
