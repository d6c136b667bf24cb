#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

namespace checked {
#include "programs/checked.cu"  // NOLINT(bugprone-suspicious-include)
}  // namespace checked

#define TWIN(name) \
  { #name, standin::host_kernel(&checked::name) }

[[gnu::constructor]] static void add_checked_kernels() {
  standin::add_modules(
      {{"checked_fill", nullptr, false, {TWIN(checked_fill),    TWIN(checked_scale),  TWIN(checked_divide),
                                         TWIN(checked_prefix),  TWIN(checked_gather), TWIN(checked_scatter),
                                         TWIN(checked_through), TWIN(checked_count),  TWIN(checked_recount),
                                         TWIN(checked_pick),    TWIN(checked_far),    TWIN(checked_sum),
                                         TWIN(checked_tickets), TWIN(checked_total),  TWIN(checked_sleep),
                                         TWIN(checked_await),   TWIN(checked_shared), TWIN(checked_unannounced),
                                         TWIN(checked_release), TWIN(checked_depend)}}});
}
