#include "driver/ptx_compiler.hpp"

#include <dlfcn.h>

#include <memory>

#include "base/error.hpp"

namespace reprise {
namespace {

constexpr const char* kCompilerLibrary = "libnvidia-ptxjitcompiler.so.1";

// The driver's library exports the toolkit's nvPTXCompiler interface. Each function returns 0 on success.
template <class... Arguments>
int call_compiler(const char* name, Arguments... arguments) {
  static void* const library = dlopen(kCompilerLibrary, RTLD_NOW);
  void* entry = library ? dlsym(library, name) : nullptr;
  if (entry == nullptr) fail("cannot find {} in {}; install that part of the NVIDIA driver", name, kCompilerLibrary);
  return reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...);
}

}  // namespace

Bytes compile_ptx(std::string_view ptx, const std::vector<std::string>& options) {
  const std::string terminated{ptx};
  void* compiler = nullptr;
  if (const int result = call_compiler("nvPTXCompilerCreate", &compiler, terminated.size(), terminated.c_str()))
    fail("cannot start the PTX compiler: error {}", result);
  const auto destroy = [](void** handle) { call_compiler("nvPTXCompilerDestroy", handle); };
  const std::unique_ptr<void*, decltype(destroy)> owner{&compiler, destroy};

  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());
  std::size_t size = 0;
  if (call_compiler("nvPTXCompilerCompile", compiler, static_cast<int>(words.size()), words.data()) != 0) {
    call_compiler("nvPTXCompilerGetErrorLogSize", compiler, &size);
    std::string log(size + 1, '\0');
    call_compiler("nvPTXCompilerGetErrorLog", compiler, log.data());
    fail("the driver cannot compile the PTX: {}", log.c_str());
  }
  call_compiler("nvPTXCompilerGetCompiledProgramSize", compiler, &size);
  Bytes cubin(size);
  call_compiler("nvPTXCompilerGetCompiledProgram", compiler, cubin.data());
  return cubin;
}

}  // namespace reprise
