#pragma once

// The stand-in cannot run GPU code. It recognises an image by a name in it, and runs the same source built for the
// host.

#include <cstddef>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

namespace standin {

struct Index3 {
  unsigned x = 0, y = 0, z = 0;
};

struct Module;
enum class Patches { none, trace, watch, shared };

// What a kernel can see of its launch.
struct Running {
  Index3 thread, block, block_size, grid_size;
  const Module* module = nullptr;
  std::byte* dynamic_shared = nullptr;
  unsigned cluster_size = 1;
  bool cooperative = false;
  bool is_side_by_side = false;
  std::size_t stack_size = 0;
  Patches patches = Patches::none;
  void* patch_data = nullptr;
};
inline thread_local Running running;

// The address that the running module's code has for a variable.
void* variable_address(const char* name);
[[noreturn]] void trap();
// These call the module's patches, if it has any. Host code cannot be patched, so a kernel calls them itself.
bool enter_block();  // false if a patch ends it
void reach_barrier();
void announce_access(const volatile void* address, unsigned size, unsigned flags, bool is_shared = false);
// What a texture or surface holds there. All have one channel of 32 bits.
unsigned& texel(unsigned long long handle, unsigned x, unsigned y, unsigned layer, unsigned level);

struct HostKernel {
  std::vector<std::pair<std::size_t, std::size_t>> parameters;  // offset, size
  std::function<void(const std::byte* arguments)> run;
};

// NOLINTBEGIN(bugprone-sizeof-expression): a parameter may well be a pointer
template <class... Parameters>
HostKernel host_kernel(void (*function)(Parameters...)) {
  HostKernel kernel;
  [[maybe_unused]] std::size_t end = 0;
  [[maybe_unused]] const auto place = [&](std::size_t alignment, std::size_t size) {
    kernel.parameters.emplace_back((end + alignment - 1) / alignment * alignment, size);
    end = kernel.parameters.back().first + size;
  };
  (place(alignof(Parameters), sizeof(Parameters)), ...);
  kernel.run = [function, layout = kernel.parameters]([[maybe_unused]] const std::byte* arguments) {
    std::tuple<Parameters...> values;
    [[maybe_unused]] std::size_t next = 0;
    std::apply([&](auto&... value) { (std::memcpy(&value, arguments + layout[next++].first, sizeof value), ...); },
               values);
    std::apply(function, values);
  };
  return kernel;
}
// NOLINTEND(bugprone-sizeof-expression)

struct HostModule {
  std::string marker;
  const char* cubin;  // as nvcc built it, for its variables; null if it has none
  bool one_thread_blocks;
  std::map<std::string, HostKernel> kernels;
};

HostModule snapshot_kernels();
HostModule small_kernels();
HostModule trace_kernels();
HostModule ocelot_kernels();
// Each file in kernels/ adds its modules when the driver is loaded.
inline std::vector<HostModule>& program_kernels() {
  static auto* const modules = new std::vector<HostModule>;
  return *modules;
}

inline void add_modules(std::vector<HostModule> modules) {
  for (HostModule& module : modules) program_kernels().push_back(std::move(module));
}

}  // namespace standin
