// Kokkos loads the tool that a variable names, and calls those of these functions that it finds there.

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "hooks/hook_table.hpp"
#include "record/annotations/open_ranges.hpp"

namespace reprise::interpose {
namespace {

// Another tool that the user has named stays. The call goes to glibc's own setenv, since bash has another.
[[gnu::constructor]] void offer_to_kokkos() {
  for (const char* variable : {"KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"})
    if (std::getenv(variable) != nullptr) return;
  const char* refusal = std::getenv("REPRISE_NO_FRAMEWORK");
  if (refusal != nullptr && *refusal != '\0' && *refusal != '0') return;
  Dl_info self{};
  const auto set_variable = reinterpret_cast<decltype(&setenv)>(real_dlsym()(RTLD_NEXT, "setenv"));
  if (set_variable != nullptr && dladdr(reinterpret_cast<void*>(&offer_to_kokkos), &self) != 0)
    set_variable("KOKKOS_TOOLS_LIBS", self.dli_fname, 0);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

struct KokkosSpace {
  std::array<char, 64> name;
};

// Otherwise Kokkos would wait for the GPU around each kernel.
void kokkosp_request_tool_settings(std::uint32_t /*count*/, bool* requires_global_fencing) {
  *requires_global_fencing = false;
}

#define REPRISE_KOKKOS_KERNEL(kind)                                                                        \
  void kokkosp_begin_parallel_##kind(const char* label, std::uint32_t /*device*/, std::uint64_t* /*id*/) { \
    OpenRanges::push_kernel_label(label);                                                                  \
  }                                                                                                        \
  void kokkosp_end_parallel_##kind(std::uint64_t /*id*/) { OpenRanges::pop_kernel_label(); }

REPRISE_KOKKOS_KERNEL(for)
REPRISE_KOKKOS_KERNEL(reduce)
REPRISE_KOKKOS_KERNEL(scan)

// The pointer is that of a View's header, and the size that of the data after it.
void kokkosp_allocate_data(KokkosSpace /*space*/, const char* label, const void* pointer, std::uint64_t size) {
  name_array(reinterpret_cast<std::uint64_t>(pointer), size, label);
}
}
#pragma GCC visibility pop

}  // namespace reprise::interpose
