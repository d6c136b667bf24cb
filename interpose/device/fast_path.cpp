#include "device/fast_path.hpp"

namespace reprise::interpose {

void FastPath::learn(const Stream& stream, CUfunction handle, const Kernel& kernel, const StreamTracker& streams) {
  const std::uint64_t epoch = current_epoch;  // first, so that any suspension from here on revokes the token
  const auto terms = suspensions != 1 || streams.any_capture() ? std::nullopt : observer_.fast_path_terms(stream);
  if (!terms) return;
  token = {epoch, stream, *terms};
  if (kernel.is_collective || is_known(handle, true)) return;
  Bucket& bucket = bucket_of(handle);
  const auto free = std::ranges::find_if(bucket, [](const std::atomic<std::uint64_t>& entry) { return entry == 0; });
  (free != bucket.end() ? *free : bucket[kernel.record.id % bucket.size()]) = entry_of(handle, kernel.is_wanted);
}

void FastPath::forget_kernels() {
  for (Bucket& bucket : kernels_)
    for (std::atomic<std::uint64_t>& entry : bucket) entry.store(0, std::memory_order_relaxed);
}

}  // namespace reprise::interpose
