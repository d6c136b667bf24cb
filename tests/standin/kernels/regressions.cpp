#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

// NOLINTBEGIN(bugprone-suspicious-include)
namespace regressions_one {
#include "programs/regressions.cu"
}
#define SECOND_BUILD
namespace regressions_two {
#include "programs/regressions.cu"
}
// NOLINTEND(bugprone-suspicious-include)

extern "C" const char regressions_first_cubin[];
extern "C" const char regressions_second_cubin[];

// clang-format off
#define KERNELS(build) { \
    {"_Z9add_stepsPKfPf", host_kernel(&build::add_steps)}, {"_Z9summarisePKfPfj", host_kernel(&build::summarise)}, \
    {"_Z12sum_in_orderPKfPf", host_kernel(&build::sum_in_order)}, {"_Z11sum_columnsPKfPf", host_kernel(&build::sum_columns)}, \
    {"_Z7rectifyPKfPf", host_kernel(&build::rectify)}, {"_Z11check_rangePKfPfPi", host_kernel(&build::check_range)}, \
    {"_Z9double_upPKfPf", host_kernel(&build::double_up)}, {"_Z15halve_when_freePViPf", host_kernel(&build::halve_when_free)}, \
    {"_Z6lingerPfjj", host_kernel(&build::linger)}, {"_Z8add_biasPf", host_kernel(&build::add_bias)}, \
    {"_Z10apply_gainPf", host_kernel(&build::apply_gain)}, {"_Z5tiledILi4EEvPf", host_kernel(&build::tiled<4>)}, \
    {"_Z5resetPPfS_i", host_kernel(&build::reset)}, {"_Z9dependentPf", host_kernel(&build::dependent)}, \
    {"_Z3tagP6Tagged", host_kernel(&build::tag)}}
// clang-format on

[[gnu::constructor]] static void add_regression_kernels() {
  using standin::host_kernel;
  standin::add_modules({{"regressions_absent", regressions_first_cubin, false, KERNELS(regressions_one)},
                        {"regressions_present", regressions_second_cubin, false, KERNELS(regressions_two)}});
}
