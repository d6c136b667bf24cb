#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

// NOLINTBEGIN(readability-identifier-naming, bugprone-suspicious-include): CUDA's names
using cudaGraphConditionalHandle = unsigned long long;
static void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value) {
  *reinterpret_cast<unsigned*>(handle) = value;
}

namespace loops_one {
#include "programs/loops.cu"
}
#define SECOND_BUILD
namespace loops_two {
#include "programs/loops.cu"
}
// NOLINTEND(readability-identifier-naming, bugprone-suspicious-include)

// clang-format off
#define TWIN(build, name) {#name, standin::host_kernel(&build::name)}
#define TWINS(build) {TWIN(build, loops_halve), TWIN(build, loops_repeat), TWIN(build, loops_choose)}
// clang-format on

[[gnu::constructor]] static void add_loop_kernels() {
  standin::add_modules(
      {{"loops_original", nullptr, false, TWINS(loops_one)}, {"loops_changed", nullptr, false, TWINS(loops_two)}});
}
