// The kernels of the test programs and the demo, each in both of its builds.

#include "programs/kernel_types.hpp"
#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

// NOLINTBEGIN(bugprone-suspicious-include)
namespace tests_one {
#include "programs/kernels.cu"
}
namespace numerics_one {
#include "programs/numerics.cu"
}
namespace demo_good {
#include "demo_program/kernels.cu"
}
#define SECOND_BUILD
#define PLANTED_BUG
namespace tests_two {
#include "programs/kernels.cu"
}
namespace numerics_two {
#include "programs/numerics.cu"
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
    ENTRY(build, sample), ENTRY(build, paint), ENTRY(build, delay), ENTRY(build, ncclDevKernel_Exchange), \
    ENTRY(build, spin), {"_Z7wait_inPVjPKjPj", host_kernel(&build::wait_in)}, \
    {"_Z9cast_awayPKjj", host_kernel(&build::cast_away)}, \
    {"_ZN5tests5scaleIjEEvPT_S1_", host_kernel(&build::tests::scale<unsigned>)}}
#define NUMERIC_KERNELS(build) { \
    {"_Z4axpyfPKfPf", host_kernel(&build::axpy)}, {"_Z4copyPKfPf", host_kernel(&build::copy)}, \
    {"_Z7copy_v2PKfPf", host_kernel(&build::copy_v2)}, {"_Z5totalPKfPf", host_kernel(&build::total)}, \
    {"_Z6spreadPKfS0_Pf", host_kernel(&build::spread)}, {"_Z4maskPKfPf", host_kernel(&build::mask)}, \
    {"_Z6dividePff", host_kernel(&build::divide)}, {"_Z5countPii", host_kernel(&build::count)}, \
    {"_Z4linkPPfS_S_", host_kernel(&build::link)}, {"_Z6followPKPf", host_kernel(&build::follow)}, \
    {"_Z5claimPi", host_kernel(&build::claim)}, ENTRY(build, store_words)}
// clang-format on

[[gnu::constructor]] static void add_program_kernels() {
  using standin::host_kernel;
  standin::add_modules({{"first_build", first_build_cubin, false, TEST_KERNELS(tests_one)},
                        {"second_build", second_build_cubin, false, TEST_KERNELS(tests_two)},
                        {"numerics_original", nullptr, false, NUMERIC_KERNELS(numerics_one)},
                        {"numerics_changed", nullptr, false, NUMERIC_KERNELS(numerics_two)},
                        {"demo_without_bug", nullptr, false, DEMO_KERNELS(demo_good)},
                        {"demo_with_bug", nullptr, false, DEMO_KERNELS(demo_bad)}});
}
