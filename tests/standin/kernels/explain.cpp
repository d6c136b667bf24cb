#include "standin/host_cuda.hpp"

#define KERNEL [[maybe_unused]] static void

namespace explain {
struct uint4 {  // NOLINT(readability-identifier-naming): CUDA's name
  unsigned x, y, z, w;
};
#include "programs/explain.cu"  // NOLINT(bugprone-suspicious-include)
}  // namespace explain

[[gnu::constructor]] static void add_explain_kernels() {
  using namespace explain;
  using at::native::FillFunctor;
  using standin::host_kernel;
  standin::add_modules(
      {{"explain_kernels",
        nullptr,
        false,
        {{"move_words", host_kernel(&move_words)},
         {"_Z12move_recordsPK6RecordPS_", host_kernel(&move_records)},
         {"_Z12move_vectorsPK5uint4PS_", host_kernel(&move_vectors)},
         {"_Z14set_indirectlyPKfPKPj", host_kernel(&set_indirectly)},
         {"set_words", host_kernel(&set_words)},
         {"follow_far", host_kernel(&follow_far)},
         {"store_through", host_kernel(&store_through)},
         {"_ZN2at6native5applyINS0_11FillFunctorIfEEEEvT_Pc", host_kernel(&at::native::apply<FillFunctor<float>>)},
         {"_ZN2at6native5applyINS0_11FillFunctorIiEEEEvT_Pc", host_kernel(&at::native::apply<FillFunctor<int>>)}}}});
}
