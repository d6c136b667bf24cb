// The product's own kernels, from their real source.

#include "standin/host_cuda.hpp"

#include "replay/worker/small_kernels.cu"  // NOLINT(bugprone-suspicious-include)
#include "snapshot/kernels.cu"             // NOLINT(bugprone-suspicious-include)

standin::HostModule standin::snapshot_kernels() {
  return {"reprise_scan",
          nullptr,
          true,
          {{"reprise_edit", host_kernel(&reprise_edit)},
           {"reprise_list", host_kernel(&reprise_list)},
           {"reprise_scan", host_kernel(&reprise_scan)},
           {"reprise_count", host_kernel(&reprise_count)},
           {"reprise_translate", host_kernel(&reprise_translate)},
           {"reprise_probe", host_kernel(&reprise_probe)},
           {"reprise_transfer", host_kernel(&reprise_transfer)},
           {"reprise_compete", host_kernel(&reprise_compete)}}};
}

standin::HostModule standin::small_kernels() {
  return {"reprise_evict",
          nullptr,
          false,
          {{"reprise_evict", host_kernel(&reprise_evict)},
           {"reprise_tally", host_kernel(&reprise_tally)},
           {"reprise_self_test", host_kernel(&reprise_self_test)}}};
}
