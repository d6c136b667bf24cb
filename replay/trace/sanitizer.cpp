#include "replay/trace/sanitizer.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <memory>

#include "base/error.hpp"

// Built from patches.cu by reprise_embed() in CMake.
extern "C" const char reprise_patches_fatbin[];

namespace reprise::replay {
namespace {

constexpr const char* kSanitizerFile = "compute-sanitizer/libsanitizer-public.so";

// These have the numbers of Sanitizer_InstructionId, in sanitizer_patching.h.
enum class Instruction : std::uint32_t {  // NOLINT(performance-enum-size): that of the API
  block_enter = 1,
  global_access = 3,
  shared_access = 4,
  barrier = 6,
  cuda_barrier = 13,
  async_copy = 14,
  cluster_wait = 22,
  bulk_load = 30,
  bulk_store = 35,
  bulk_reduction = 37,
  tma_load = 43,
};

std::vector<fs::path> python_folders() {
  const std::unique_ptr<FILE, int (*)(FILE*)> python{
      // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed
      popen("python3 -c 'import sys; print(*sys.path[1:], sep=\"\\n\")' 2>/dev/null </dev/null", "r"), &pclose};
  std::vector<fs::path> folders;
  for (std::array<char, PATH_MAX> line{}; python && std::fgets(line.data(), line.size(), python.get()) != nullptr;)
    folders.emplace_back(std::string{line.data(), std::strcspn(line.data(), "\n")});
  return folders;
}

std::optional<fs::path> in_wheel_of(const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders)
    if (fs::path file = folder / "nvidia/cu13" / kSanitizerFile; folder.is_absolute() && is_present(file)) return file;
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> find_sanitizer(const fs::path& executable) {
  if (const char* named = std::getenv("REPRISE_SANITIZER"); named != nullptr && *named != '\0') {
    if (std::string_view{named} == "none") return std::nullopt;
    if (std::error_code ignored; !fs::is_regular_file(named, ignored))
      fail("REPRISE_SANITIZER is '{}', which is no file; name libsanitizer-public.so, or unset it", named);
    return fs::absolute(named);
  }
  // As 'pip install --target', tools/setup and an environment's pip leave it.
  const fs::path prefix = executable.parent_path().parent_path();
  std::vector<fs::path> folders{prefix, prefix.parent_path() / ".sanitizer"};
  std::error_code ignored;
  for (const fs::directory_entry& python : fs::directory_iterator{prefix / "lib", ignored})
    folders.push_back(python.path() / "site-packages");
  if (auto file = in_wheel_of(folders)) return file;
  if (auto file = in_wheel_of(python_folders())) return file;
  const char* toolkit = std::getenv("CUDA_HOME");
  const fs::path file = fs::path{toolkit != nullptr ? toolkit : "/usr/local/cuda"} / kSanitizerFile;
  return is_present(file) ? std::optional{file} : std::nullopt;
}

template <class... Arguments>
int Sanitizer::try_call(const char* name, Arguments... arguments) const {
  void* entry = dlsym(library_, name);
  if (entry == nullptr) fail("the Sanitizer API lacks {}", name);
  return reinterpret_cast<int (*)(Arguments...)>(entry)(arguments...);
}

template <class... Arguments>
void Sanitizer::call(const char* name, Arguments... arguments) const {
  const int result = try_call(name, arguments...);
  const char* text = "an unknown error";
  if (result != 0) try_call("sanitizerGetResultString", result, &text), fail("{} gave {}", name, text);
}

Sanitizer::Sanitizer(const fs::path& library) : library_{dlopen(library.c_str(), RTLD_NOW)} {
  if (library_ == nullptr) fail("{}", dlerror());
  void* subscriber = nullptr;
  void (*ignore)(void*, std::uint32_t, std::uint32_t, const void*) = [](void*, std::uint32_t, std::uint32_t,
                                                                        const void*) {};
  call("sanitizerSubscribe", &subscriber, ignore, static_cast<void*>(nullptr));
}

void Sanitizer::patch(CUmodule module, Patches patches) {
  using enum Instruction;
  if (!has_patches_) call("sanitizerAddPatches", static_cast<const void*>(reprise_patches_fatbin), CUcontext{});
  has_patches_ = true;
  const auto add = [&](Instruction instruction, const std::string& name) {
    call("sanitizerPatchInstructions", instruction, module, name.c_str());
  };
  add(block_enter, "enter_block");
  if (patches == Patches::shared) {
    add(shared_access, "shared_access");
    add(barrier, "shared_barrier");
    for (const Instruction other : {cuda_barrier, cluster_wait}) add(other, "shared_other_barrier");
  } else {
    const std::string set = patches == Patches::trace ? "trace" : "watch";
    add(global_access, set + "_global");
    add(async_copy, set + "_async");
    add(bulk_load, set + "_bulk_load");
    add(bulk_store, set + "_bulk_store");
    add(bulk_reduction, set + "_bulk_reduce");
    // An older library may refuse it, which Tracer's own test then finds.
    try_call("sanitizerPatchInstructions", tma_load, module, (set + "_box").c_str());
  }
  call("sanitizerPatchModule", module);
}

void Sanitizer::set_data(CUfunction function, CUdeviceptr data) const {
  call("sanitizerSetCallbackData", function, reinterpret_cast<const void*>(data));
}

std::uint64_t Sanitizer::start_of(CUmodule module, const std::string& symbol) const {
  std::uint64_t pc = 0;
  std::uint64_t size = 0;
  call("sanitizerGetFunctionPcAndSize", module, symbol.c_str(), &pc, &size);
  return pc;
}

}  // namespace reprise::replay
