// The kernels of the program two_runs, in both of their builds.

#include <cstdlib>

#include "programs/kernel_types.hpp"
#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

// NOLINTBEGIN(bugprone-suspicious-include)
namespace two_runs_one {
#include "programs/heap.cu"
#include "programs/two_runs.cu"
constexpr auto* kLocal = &LOCAL_KERNEL;
}  // namespace two_runs_one
#define SECOND_BUILD
namespace two_runs_two {
#include "programs/two_runs.cu"
constexpr auto* kLocal = &LOCAL_KERNEL;
}  // namespace two_runs_two
// NOLINTEND(bugprone-suspicious-include)

// clang-format off
#define ENTRY(build, name) {#name, host_kernel(&build::name)}
#define KERNELS(build, hash) { \
    ENTRY(build, set), ENTRY(build, ramp), ENTRY(build, twice), ENTRY(build, mix), ENTRY(build, weigh), ENTRY(build, store_far), \
    ENTRY(build, await_host), ENTRY(build, spread), \
    {"_ZN31_GLOBAL__N__" hash "_4_a_cu_ptr5localEPi", host_kernel(build::kLocal)}}
// clang-format on

[[gnu::constructor]] static void add_two_runs_kernels() {
  using standin::host_kernel;
  standin::add_modules({{"two_runs_original", nullptr, false, KERNELS(two_runs_one, "e7a679af")},
                        {"two_runs_changed", nullptr, false, KERNELS(two_runs_two, "0c51d2b8")},
                        {"pass_through_heap", nullptr, false, {ENTRY(two_runs_one, pass_through_heap)}}});
}
