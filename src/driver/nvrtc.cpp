#include "driver/nvrtc.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <memory>

#include "base/error.hpp"

namespace reprise {
namespace {

void* open_library() {
  const char* toolkit = std::getenv("CUDA_HOME");
  const fs::path root = toolkit != nullptr ? toolkit : "/usr/local/cuda";
  for (const fs::path& folder : {fs::path{}, root / "lib64", root / "lib"})
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"})
      if (void* library = dlopen((folder / name).c_str(), RTLD_NOW)) return library;
  fail("a .cu file needs NVRTC, and libnvrtc.so.13 was not found; set CUDA_HOME to a CUDA toolkit, or pass a cubin");
}

void* entry_named(const char* name) {
  static void* const library = open_library();
  void* entry = dlsym(library, name);
  if (entry == nullptr) fail("NVRTC lacks {}; install that of CUDA 12 or later", name);
  return entry;
}

#define NVRTC(name) reinterpret_cast<decltype(&(name))>(entry_named(#name))

// NVRTC knows no folder by itself, not even that of cuda_fp16.h.
std::vector<std::string> include_options(const fs::path& file) {
  Dl_info library{};
  dladdr(entry_named("nvrtcVersion"), &library);
  const fs::path toolkit = fs::canonical(library.dli_fname).parent_path().parent_path() / "include";
  return {"-I" + fs::absolute(file).parent_path().string(), "-I" + toolkit.string(),
          "-I" + (toolkit / "cccl").string()};
}

}  // namespace

Bytes compile_cuda(const fs::path& file, const std::string& source, const std::vector<std::string>& instances,
                   std::uint32_t architecture, const std::vector<std::string>& options) {
  nvrtcProgram program = nullptr;
  if (const nvrtcResult result = NVRTC(nvrtcCreateProgram)(&program, source.c_str(), file.c_str(), 0, nullptr, nullptr))
    fail("cannot start NVRTC: {}", NVRTC(nvrtcGetErrorString)(result));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner{&program, NVRTC(nvrtcDestroyProgram)};
  for (const std::string& instance : instances) NVRTC(nvrtcAddNameExpression)(program, instance.c_str());

  std::vector<std::string> all = include_options(file);
  all.push_back(fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture >= 90 ? "a" : ""));
  all.insert(all.end(), options.begin(), options.end());
  std::vector<const char*> words;
  words.reserve(all.size());
  for (const std::string& option : all) words.push_back(option.c_str());
  std::size_t size = 0;
  if (NVRTC(nvrtcCompileProgram)(program, static_cast<int>(words.size()), words.data()) != NVRTC_SUCCESS) {
    NVRTC(nvrtcGetProgramLogSize)(program, &size);
    std::string log(size, '\0');
    NVRTC(nvrtcGetProgramLog)(program, log.data());
    fail(
        "{} does not build:\n{}\nNVRTC takes device code alone; for a file with host code, pass what nvcc builds from "
        "it",
        file.string(), log.c_str());
  }
  NVRTC(nvrtcGetCUBINSize)(program, &size);
  Bytes cubin(size);
  NVRTC(nvrtcGetCUBIN)(program, reinterpret_cast<char*>(cubin.data()));
  return cubin;
}

}  // namespace reprise
