// Modules and libraries. Variables are laid out and relocated from the real cubin, so that rebinding is really tested.

#include "standin/code.hpp"

#include <algorithm>

#include "base/file.hpp"
#include "image/cubin.hpp"
#include "image/fatbin.hpp"

namespace standin {
namespace {

using reprise::Bytes;
using reprise::ByteView;
using reprise::image::Cubin;

constexpr std::string_view kAddressBank = ".nv.constant4";

// An unloaded module's handle is the next one's, as often happens with the real driver.
template <class T>
class Pool {
 public:
  static T* take() {
    Pool& pool = only();
    if (pool.free_.empty()) return &pool.all_.emplace_back();
    T* reused = pool.free_.back();
    pool.free_.pop_back();
    return reused;
  }
  static void give_back(T* object) { only().free_.push_back(object); }

 private:
  static Pool& only() {
    static auto* const pool = new Pool;
    return *pool;
  }
  std::list<T> all_;
  std::vector<T*> free_;
};

void place_variables(Module& module, ByteView bytes, const Context& context) {
  const Cubin cubin{bytes};
  for (const Cubin::Symbol& symbol : cubin.symbols()) {
    if (!symbol.is_variable()) continue;
    const CUdeviceptr address = allocate(symbol.entry.st_size, Memory::device, &context);
    module.variables[std::string{symbol.name}] = {address, symbol.entry.st_size, address};
    const Cubin::Section& section = cubin.sections()[symbol.entry.st_shndx];
    const Bytes initial =
        section.header.sh_type == SHT_NOBITS
            ? Bytes(symbol.entry.st_size)
            : reprise::copy_of(reprise::slice(cubin.contents(section), symbol.entry.st_value, symbol.entry.st_size));
    std::ranges::copy(initial, reinterpret_cast<std::byte*>(address));
  }

  const auto bank_section = std::ranges::find(cubin.sections(), kAddressBank, &Cubin::Section::name);
  if (bank_section == cubin.sections().end()) return;
  Bytes bank = reprise::copy_of(cubin.contents(*bank_section));
  for (const Cubin::Relocation& relocation : cubin.relocations()) {
    if (!relocation.symbol->is_variable()) continue;
    const CUdeviceptr value = module.variables[std::string{relocation.symbol->name}].address + relocation.addend;
    if (cubin.sections()[relocation.target].name == kAddressBank) reprise::store(bank, relocation.offset, value);
    for (const Cubin::Symbol& holder : cubin.symbols())
      if (holder.is_variable() && holder.entry.st_shndx == relocation.target &&
          holder.entry.st_value == relocation.offset)
        *reinterpret_cast<CUdeviceptr*>(module.variables[std::string{holder.name}].address) = value;
  }
  // Machine code loads a variable's address from a fixed place in the bank. The cubin as built says which.
  const Cubin as_built{reprise::image::measure(module.host->cubin)};
  for (const Cubin::Relocation& relocation : as_built.relocations())
    if (as_built.sections()[relocation.target].name == kAddressBank && relocation.symbol->is_variable())
      module.variables[std::string{relocation.symbol->name}].address_in_code =
          reprise::load<CUdeviceptr>(bank, relocation.offset);
}

// In a module that is used again, each kernel gets the handle that another had.
void pass_handles_on(std::map<std::string, Function>& functions) {
  std::map<std::string, Function> passed;
  std::string name = functions.empty() ? "" : functions.rbegin()->first;
  while (!functions.empty()) {
    auto node = functions.extract(functions.begin());
    std::swap(name, node.key());
    passed.insert(std::move(node));
  }
  functions.swap(passed);
}

CUresult load(Module** loaded, ByteView image, const Context& context) {
  const auto architecture = static_cast<std::uint32_t>(setting("STANDIN_ARCHITECTURE", STANDIN_DEFAULT_ARCHITECTURE));
  const auto code = reprise::image::choose_code(image, architecture);
  if (code.empty()) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const HostModule* host = recognise(code[0].bytes);
  if (host == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  Module& module = *(*loaded = Pool<Module>::take());
  module.host = host;
  module.variables.clear();
  module.patches = Patches::none;
  pass_handles_on(module.functions);
  for (const auto& [name, kernel] : host->kernels) module.functions[name] = {name, &kernel, &module};
  const bool is_ptx = code[0].kind == reprise::image::CodeKind::ptx;
  if (host->cubin != nullptr)
    place_variables(module, is_ptx ? reprise::image::measure(host->cubin) : code[0].bytes, context);
  return CUDA_SUCCESS;
}

void unload(Module* module) {
  for (const auto& [name, variable] : module->variables) release(variable.address);
  Pool<Module>::give_back(module);
}

Module& module_of(Library& library, const Context& context) {
  Module*& module = library.modules[context.legacy];
  if (module == nullptr) load(&module, library.image, context);
  return *module;
}

template <class Handle, class Object>
CUresult find(Handle* handle, std::map<std::string, Object>& objects, const char* name) {
  const auto found = objects.find(name);
  if (found == objects.end()) return CUDA_ERROR_NOT_FOUND;
  *handle = reinterpret_cast<Handle>(&found->second);
  return CUDA_SUCCESS;
}

CUresult find_variable(CUdeviceptr* address, size_t* size, Module& module, const char* name) {
  Variable* variable = nullptr;
  if (find(&variable, module.variables, name) != CUDA_SUCCESS) return CUDA_ERROR_NOT_FOUND;
  if (address != nullptr) *address = variable->address;
  if (size != nullptr) *size = variable->size;
  return CUDA_SUCCESS;
}

// Unlike the launch calls, these refuse a CUkernel.
CUresult with_function(CUfunction handle, const std::function<CUresult(Function&)>& body) {
  auto* function = reinterpret_cast<Function*>(handle);
  if (function == nullptr || function->library != nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_context([&](Context&, Lock&) { return body(*function); });
}

Library& library_of(CUlibrary handle) { return *reinterpret_cast<Library*>(handle); }

}  // namespace

const HostModule* recognise(ByteView code) {
  static const auto* const known = [] {
    auto* modules = new std::vector<HostModule>{program_kernels()};
    modules->insert(modules->end(), {snapshot_kernels(), small_kernels(), trace_kernels(), ocelot_kernels()});
    return modules;
  }();
  for (const HostModule& module : *known)
    if (reprise::text_of(code).find(module.marker) != std::string_view::npos) return &module;
  return nullptr;
}

Function* function_for(CUfunction handle, Context& context) {
  auto* function = reinterpret_cast<Function*>(handle);
  if (function == nullptr || function->library == nullptr) return function;
  return &module_of(*function->library, context).functions[function->name];
}

void* variable_address(const char* name) {
  return reinterpret_cast<void*>(running.module->variables.at(name).address_in_code);
}

}  // namespace standin

using namespace standin;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (module == nullptr || image == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return with_context([&](Context& context, Lock&) {
    return load(reinterpret_cast<Module**>(module), reprise::image::measure(image), context);
  });
}

CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return cuModuleLoadData(module, image); }

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned /*count*/, CUjit_option* /*options*/,
                            void** /*values*/) {
  return cuModuleLoadData(module, image);
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  if (!std::filesystem::exists(path)) return CUDA_ERROR_FILE_NOT_FOUND;
  return cuModuleLoadData(module, std::string{reprise::text_of(reprise::read_file(path, SIZE_MAX))}.c_str());
}

CUresult cuModuleUnload(CUmodule module) {
  if (module == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_context([&](Context&, Lock&) { return unload(reinterpret_cast<Module*>(module)), CUDA_SUCCESS; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return with_context(
      [&](Context&, Lock&) { return find(function, reinterpret_cast<Module*>(module)->functions, name); });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  return with_context(
      [&](Context&, Lock&) { return find_variable(address, size, *reinterpret_cast<Module*>(module), name); });
}

CUresult cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option* /*jit_options*/, void** /*jit_values*/,
                           unsigned /*jit_count*/, CUlibraryOption* /*options*/, void** /*values*/,
                           unsigned /*count*/) {
  const Lock lock{driver().mutex};
  Library& library = *Pool<Library>::take();
  library.image = reprise::copy_of(reprise::image::measure(image));
  library.modules.clear();
  *handle = reinterpret_cast<CUlibrary>(&library);
  return driver_status();
}

CUresult cuLibraryLoadFromFile(CUlibrary* handle, const char* path, CUjit_option* /*jit_options*/,
                               void** /*jit_values*/, unsigned /*jit_count*/, CUlibraryOption* /*options*/,
                               void** /*values*/, unsigned /*count*/) {
  const std::string image{reprise::text_of(reprise::read_file(path, SIZE_MAX))};
  return cuLibraryLoadData(handle, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0);
}

CUresult cuLibraryUnload(CUlibrary handle) {
  const Lock lock{driver().mutex};
  for (const auto& [context, module] : library_of(handle).modules) unload(module);
  Pool<Library>::give_back(&library_of(handle));
  return driver_status();
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  const Lock lock{driver().mutex};
  Library& library = library_of(handle);
  library.kernels.try_emplace(name, Function{name, nullptr, nullptr, &library});
  return find(kernel, library.kernels, name);
}

CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return with_context([&](Context& context, Lock&) {
    return *module = reinterpret_cast<CUmodule>(&module_of(library_of(library), context)), CUDA_SUCCESS;
  });
}

CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  return with_context([&](Context& context, Lock&) {
    return find_variable(address, size, module_of(library_of(library), context), name);
  });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  if (kernel == nullptr || reinterpret_cast<Function*>(kernel)->library == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return with_context([&](Context& context, Lock&) {
    *function = reinterpret_cast<CUfunction>(function_for(reinterpret_cast<CUfunction>(kernel), context));
    return CUDA_SUCCESS;
  });
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice /*device*/) {
  CUfunction function = nullptr;
  cuKernelGetFunction(&function, kernel);
  return cuFuncSetAttribute(function, attribute, value);
}

CUresult cuFuncLoad(CUfunction handle) {
  return with_function(handle, [](Function&) { return CUDA_SUCCESS; });
}

CUresult cuFuncGetName(const char** name, CUfunction handle) {
  return with_function(handle, [&](Function& function) { return *name = function.name.c_str(), CUDA_SUCCESS; });
}

CUresult cuFuncGetModule(CUmodule* module, CUfunction handle) {
  return with_function(
      handle, [&](Function& function) { return *module = reinterpret_cast<CUmodule>(function.module), CUDA_SUCCESS; });
}

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return with_function(handle, [&](Function& function) {
    if (index >= function.kernel->parameters.size()) return CUDA_ERROR_INVALID_VALUE;
    std::tie(*offset, *size) = function.kernel->parameters[index];
    return CUDA_SUCCESS;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction handle) {
  return with_function(handle,
                       [&](Function& function) { return *value = function.attributes[attribute], CUDA_SUCCESS; });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value > kMostShared)
    return CUDA_ERROR_INVALID_VALUE;
  return with_function(handle,
                       [&](Function& function) { return function.attributes[attribute] = value, CUDA_SUCCESS; });
}

CUresult cuFuncSetBlockShape(CUfunction handle, int x, int y, int z) {
  return with_function(handle, [&](Function& function) {
    function.block = {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
    return CUDA_SUCCESS;
  });
}

CUresult cuParamSetSize(CUfunction handle, unsigned size) {
  return with_function(handle, [&](Function& function) { return function.arguments.resize(size), CUDA_SUCCESS; });
}

CUresult cuParamSetv(CUfunction handle, int offset, void* bytes, unsigned size) {
  return with_function(handle, [&](Function& function) {
    function.arguments.resize(std::max<size_t>(function.arguments.size(), offset + size));
    std::memcpy(&function.arguments[offset], bytes, size);
    return CUDA_SUCCESS;
  });
}

// A linker's output is an image like any other, so this one gives back its single input.
CUresult cuLinkCreate_v2(unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/, CUlinkState* state) {
  *state = reinterpret_cast<CUlinkState>(new Bytes);
  return driver_status();
}

CUresult cuLinkAddData_v2(CUlinkState state, CUjitInputType /*type*/, void* data, size_t size, const char* /*name*/,
                          unsigned /*count*/, CUjit_option* /*options*/, void** /*values*/) {
  *reinterpret_cast<Bytes*>(state) =
      reprise::copy_of(reprise::image::measure(recognise({static_cast<std::byte*>(data), size})->cubin));
  return driver_status();
}

CUresult cuLinkComplete(CUlinkState state, void** image, size_t* size) {
  *image = reinterpret_cast<Bytes*>(state)->data();
  *size = reinterpret_cast<Bytes*>(state)->size();
  return driver_status();
}

CUresult cuLinkDestroy(CUlinkState state) {
  delete reinterpret_cast<Bytes*>(state);
  return driver_status();
}
