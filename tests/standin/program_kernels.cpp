// The kernels of the test programs and the demo, each in both of its builds.

#include "programs/kernel_types.hpp"
#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

// NOLINTBEGIN(bugprone-suspicious-include)
namespace tests_one {
#include "programs/kernels.cu"
}
namespace demo_good {
#include "demo_program/kernels.cu"
}
#define SECOND_BUILD
#define PLANTED_BUG
namespace tests_two {
#include "programs/kernels.cu"
}
namespace demo_bad {
#include "demo_program/kernels.cu"
}
// NOLINTEND(bugprone-suspicious-include)

extern "C" const char first_build_cubin[];
extern "C" const char second_build_cubin[];

// clang-format off
#define ENTRY(build, name) {#name, host_kernel(&build::name)}
#define DEMO_KERNELS(build) {ENTRY(build, make_signal), ENTRY(build, normalise), ENTRY(build, smooth)}
#define TEST_KERNELS(build) { \
    ENTRY(build, fill), ENTRY(build, add), ENTRY(build, stamp_build), ENTRY(build, add_bytes), \
    ENTRY(build, describe_launch), ENTRY(build, use_shared), ENTRY(build, use_stack), ENTRY(build, no_arguments), \
    ENTRY(build, odd_arguments), ENTRY(build, huge_argument), ENTRY(build, use_variables), ENTRY(build, bump_through), \
    ENTRY(build, leak_constant), ENTRY(build, through_struct), ENTRY(build, through_table), ENTRY(build, walk_list), \
    ENTRY(build, base_and_offset), ENTRY(build, write_at_offset), ENTRY(build, sum_atomically), ENTRY(build, write_clock), ENTRY(build, wait_for), \
    ENTRY(build, sample), ENTRY(build, paint), ENTRY(build, ncclDevKernel_Exchange), \
    ENTRY(build, spin), {"_ZN5tests5scaleIjEEvPT_S1_", host_kernel(&build::tests::scale<unsigned>)}}
// clang-format on

std::vector<standin::HostModule> standin::program_kernels() {
  return {{"first_build", first_build_cubin, false, TEST_KERNELS(tests_one)},
          {"second_build", second_build_cubin, false, TEST_KERNELS(tests_two)},
          {"demo_without_bug", nullptr, false, DEMO_KERNELS(demo_good)},
          {"demo_with_bug", nullptr, false, DEMO_KERNELS(demo_bad)}};
}
