#include "replay/code/modules.hpp"

#include "driver/attributes.hpp"
#include "driver/ptx_compiler.hpp"
#include "image/variables.hpp"
#include "snapshot/kernel_abi.hpp"

namespace reprise::replay {
namespace {

std::vector<std::string> compiler_options(std::string_view ptx, const capture::Module& module,
                                          std::uint32_t architecture) {
  const bool is_specific = ptx.find(fmt::format(".target sm_{}a", architecture)) != std::string_view::npos;
  std::vector<std::string> options{fmt::format("--gpu-name=sm_{}{}", architecture, is_specific ? "a" : "")};
  for (const auto& [id, value] : module.jit_options) {
    if (id == CU_JIT_MAX_REGISTERS && value != 0) options.push_back(fmt::format("--maxrregcount={}", value));
    if (id == CU_JIT_OPTIMIZATION_LEVEL)
      options.push_back(fmt::format("--opt-level={}", std::min<std::int64_t>(value, 3)));
    if (id == CU_JIT_GENERATE_DEBUG_INFO && value != 0) options.emplace_back("--device-debug");
  }
  return options;
}

struct Variables {
  image::VariableAddresses globals;
  std::vector<const capture::Allocation*> constants;
};

// Empty if new code does not share that variable.
std::string loaded_name(const std::string& recorded, const NewVariables* variables) {
  if (variables == nullptr) return recorded;
  const auto found = variables->names().find(recorded);
  return found == variables->names().end() ? "" : found->second;
}

Variables variables_of(const capture::Cursor& cursor, const capture::Module& module,
                       const NewVariables* new_variables = nullptr) {
  Variables variables;
  for (const auto& [id, entry] : cursor.memory().entries()) {
    const capture::Allocation& allocation = entry.allocation;
    if (allocation.module != module.id) continue;
    const std::string name = loaded_name(allocation.name, new_variables);
    if (name.empty()) continue;
    if (allocation.kind == capture::MemoryKind::constant) {
      variables.constants.push_back(&allocation);
    } else {
      variables.globals[name] = allocation.address;
    }
  }
  return variables;
}

Bytes rebound(const image::Code& code, const capture::Module& module, const image::VariableAddresses& globals,
              std::uint32_t architecture) {
  const std::string_view ptx = text_of(code.bytes).substr(0, text_of(code.bytes).find('\0'));
  Bytes cubin =
      code.kind == image::CodeKind::cubin ? code.bytes : compile_ptx(ptx, compiler_options(ptx, module, architecture));
  if (!globals.empty()) image::rebind(cubin, globals);
  return cubin;
}

CUdeviceptr upload(const Gpu& gpu, const WordSwap& swap) {
  std::vector<snapshot::WordPair> pairs;
  for (const auto& [from, to] : swap) pairs.push_back({from, to});
  const std::size_t size = pairs.size() * sizeof pairs[0];
  const CUdeviceptr address = gpu.allocate(size);
  gpu.check(gpu.device.cuMemcpyHtoDAsync_v2(address, pairs.data(), size, gpu.stream), "copy a table to the GPU");
  gpu.synchronize("copy a table to the GPU");
  return address;
}

WordSwap inverse(const WordSwap& swap) {
  WordSwap backwards;
  for (const auto& [from, to] : swap) backwards[to] = from;
  return backwards;
}

const capture::Module& recorded_module(const capture::Cursor& cursor) {
  if (!cursor.process().kernel(cursor.launch()).module) fail("its code was loaded in a way that reprise did not see");
  const capture::Module* module = cursor.process().module(cursor.launch());
  if (module == nullptr) fail("the capture lacks its code, as when the disk fills up; 'reprise show' has the notes");
  return *module;
}

}  // namespace

Bytes rebound_cubin(const capture::Cursor& cursor, std::uint32_t architecture) {
  const capture::Process& process = cursor.process();
  const capture::Module& module = *process.module(cursor.launch());
  const auto code = image::choose_code(process.chunks().read_image(module), architecture);
  return rebound(code.at(image::index_of_kernel(code, process.kernel(cursor.launch()).symbol)), module,
                 variables_of(cursor, module).globals, architecture);
}

WordSwap close_swap(const WordSwap& pairs) {
  const WordSwap backwards = inverse(pairs);
  if (backwards.size() != pairs.size()) fail("two recorded function pointers lead to one function");
  WordSwap swap = pairs;
  for (const auto& [to, from] : backwards) {
    if (pairs.contains(to)) continue;
    // `to` ends a chain of pairs: send it to the chain's start.
    std::uint64_t start = from;
    while (backwards.contains(start)) start = backwards.at(start);
    swap[to] = start;
  }
  return swap;
}

CUmodule Modules::load_bytes(Bytes bytes, const capture::Module& module) const {
  bytes.push_back(std::byte{0});  // PTX is a C string
  std::vector<CUjit_option> options;
  std::vector<void*> values;
  for (const auto& [id, value] : module.jit_options) {
    if (!is_code_option(id)) continue;
    options.push_back(static_cast<CUjit_option>(id));
    values.push_back(reinterpret_cast<void*>(value));
  }
  CUmodule handle = nullptr;
  gpu_.check(gpu_.device.cuModuleLoadDataEx(&handle, bytes.data(), static_cast<unsigned>(options.size()),
                                            options.data(), values.data()),
             "load the code");
  return handle;
}

CUdeviceptr Modules::variable(CUmodule module, const std::string& name) const {
  CUdeviceptr address = 0;
  std::size_t size = 0;
  return gpu_.device.cuModuleGetGlobal_v2(&address, &size, module, name.c_str()) == CUDA_SUCCESS ? address : 0;
}

void Modules::pair_functions(const capture::Module& module, const NewVariables* variables, LoadedModule& loaded) const {
  WordSwap pairs;
  for (const capture::FunctionPointer& pointer : module.function_pointers) {
    const CUdeviceptr address = variable(loaded.handle, loaded_name(pointer.variable, variables));
    if (address == 0) continue;
    std::uint64_t value = 0;
    gpu_.check(gpu_.device.cuMemcpyDtoH_v2(&value, address + pointer.offset, sizeof value), "read a function pointer");
    // Small numbers are not addresses, and swapping them would spoil data.
    if (value != pointer.value && std::min(value, pointer.value) > UINT32_MAX) pairs[pointer.value] = value;
  }
  if (pairs.empty()) return;
  loaded.functions = close_swap(pairs);
  loaded.to_loaded = upload(gpu_, loaded.functions);
  loaded.to_recorded = upload(gpu_, inverse(loaded.functions));
}

LoadedModule Modules::load(const capture::Cursor& cursor, const capture::Module& module, const Bytes& image,
                           const image::Code& code, const NewVariables* variables) const {
  const auto [globals, constants] = variables_of(cursor, module, variables);

  LoadedModule loaded;
  const std::string_view text = text_of(code.bytes);
  if (code.kind == image::CodeKind::cubin) {
    loaded.hazards = image::hazards_of(code.bytes);
  } else {
    loaded.from_ptx = true;
    loaded.hazards.device_heap = text.find(") malloc") != std::string_view::npos;
  }
  if (globals.empty()) loaded.hazards.variables_in_mercury_code = false;
  if (globals.empty() && !keeps_cubins_) {
    loaded.handle = load_bytes(image, module);
  } else {
    Bytes cubin = rebound(code, module, globals, gpu_.properties.architecture);
    if (keeps_cubins_) loaded.cubin = cubin;
    loaded.handle = load_bytes(std::move(cubin), module);
  }

  for (const capture::Allocation* constant : constants)
    if (const CUdeviceptr address = variable(loaded.handle, loaded_name(constant->name, variables)))
      loaded.constants.push_back({constant->address, address, constant->size});
  for (const capture::TextureReference& texture : module.textures)
    loaded.textures.emplace_back(gpu_, loaded.handle, texture);
  pair_functions(module, variables, loaded);
  return loaded;
}

Modules::Function Modules::function(const capture::Cursor& cursor) {
  const capture::Process& process = cursor.process();
  const std::string& symbol = process.kernel(cursor.launch()).symbol;
  const capture::Module& module = recorded_module(cursor);

  if (!images_->contains(module.id)) {
    Bytes bytes = process.chunks().read_image(module);
    auto code = image::choose_code(bytes, gpu_.properties.architecture);
    (*images_)[module.id] = {std::move(bytes), std::move(code)};
  }
  const Image& image = images_->at(module.id);
  if (image.code.empty())
    fail("it has no code for sm_{}, and no PTX; replay it on an sm_{} GPU", gpu_.properties.architecture,
         process.context(cursor.launch()).architecture);
  const std::size_t index = image::index_of_kernel(image.code, symbol);
  const std::pair key{module.id, index};
  if (!loaded_.contains(key)) loaded_.emplace(key, load(cursor, module, image.bytes, image.code[index]));
  return {find_kernel(loaded_.at(key), symbol), loaded_.at(key)};
}

CUfunction Modules::find_kernel(const LoadedModule& loaded, const std::string& symbol) const {
  CUfunction handle = nullptr;
  gpu_.check(gpu_.device.cuModuleGetFunction(&handle, loaded.handle, symbol.c_str()), "find the kernel");
  // Here and not in the launch, whose time is limited.
  gpu_.check(gpu_.device.cuFuncLoad(handle), "load the kernel");
  return handle;
}

LoadedModule Modules::load_new(const capture::Cursor& cursor, const capture::Module& module,
                               const image::Code& code) const {
  if (image::variables_of(code).empty()) return load(cursor, module, code.bytes, code);
  const std::uint32_t architecture = gpu_.properties.architecture;
  const image::Code cubin{image::CodeKind::cubin, rebound(code, module, {}, architecture)};
  NewVariables variables{cursor, cubin.bytes};
  LoadedModule loaded = load(cursor, module, cubin.bytes, cubin, &variables);
  loaded.from_ptx = code.kind == image::CodeKind::ptx;
  const auto read = [&](const std::string& name) {
    CUdeviceptr address = 0;
    std::size_t size = 0;
    gpu_.check(gpu_.device.cuModuleGetGlobal_v2(&address, &size, loaded.handle, name.c_str()), "find a variable");
    Bytes value(size);
    gpu_.check(gpu_.device.cuMemcpyDtoH_v2(value.data(), address, size), "read a variable");
    return value;
  };
  // An imported launch has PTX, and no architecture.
  const std::uint32_t recorded_on =
      cursor.info().imported.empty() ? cursor.process().context(cursor.launch()).architecture : architecture;
  variables.compare_initial_values(
      rebound_cubin(cursor, recorded_on),
      rebound(cubin, module, variables_of(cursor, module, &variables).globals, architecture), read);
  loaded.new_variables = std::move(variables);
  return loaded;
}

void Modules::check_parameters(const capture::Kernel& recorded, CUfunction function) const {
  const auto text = [](bool exists, std::size_t offset, std::size_t size) {
    return exists ? fmt::format("{} bytes at offset {}", size, offset) : "missing";
  };
  for (std::size_t index = 0; index <= recorded.parameters.size(); ++index) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const bool exists = gpu_.device.cuFuncGetParamInfo(function, index, &offset, &size) == CUDA_SUCCESS;
    const std::string now = text(exists, offset, size);
    const std::string then = index < recorded.parameters.size()
                                 ? text(true, recorded.parameters[index].offset, recorded.parameters[index].size)
                                 : text(false, 0, 0);
    if (now != then)
      fail("argument {} is {} in the new code, and was {} when recorded; record the new build, and use diff", index,
           now, then);
  }
}

Modules::Function Modules::function(const capture::Cursor& cursor, const NewCode::Match& match) {
  const capture::Kernel& kernel = cursor.process().kernel(cursor.launch());
  const capture::Module& module = recorded_module(cursor);
  check_signatures(kernel.symbol, match.symbol);
  const std::pair key{module.id, match.code};
  if (!new_modules_.contains(key)) new_modules_.emplace(key, load_new(cursor, module, *match.code));
  const LoadedModule& loaded = new_modules_.at(key);
  CUfunction handle = find_kernel(loaded, match.symbol);
  check_parameters(kernel, handle);
  return {handle, loaded, loaded.new_variables ? loaded.new_variables->for_launch(cursor) : NewVariables::ForLaunch{}};
}

}  // namespace reprise::replay
