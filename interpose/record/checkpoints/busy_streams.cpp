#include "record/checkpoints/busy_streams.hpp"

namespace reprise::interpose {

void BusyStreams::mark_end(Entry& entry) {
  const ScopedContext scope{device_, entry.stream.scope};
  if (entry.end == nullptr) check(device_, device_.cuEventCreate(&entry.end, CU_EVENT_DISABLE_TIMING), "make an event");
  check(device_, device_.cuEventRecord(entry.end, entry.stream.handle), "record an event");
  entry.is_closed = true;
}

void BusyStreams::add(const Stream& stream) {
  had_work_ = true;
  Entry& entry = entries_.try_emplace(stream.key(), Entry{stream}).first->second;
  entry.is_closed = false;
  if (!stream.has_lasting_handle()) mark_end(entry);
}

void BusyStreams::close(const std::optional<Stream>& stream) {
  for (auto& [key, entry] : entries_)
    if (!entry.is_closed && (!stream || key == stream->key())) mark_end(entry);
}

CUresult BusyStreams::query() {
  for (; !entries_.empty(); entries_.erase(entries_.begin())) {
    const Entry& entry = entries_.begin()->second;
    const ScopedContext scope{device_, entry.stream.context->handle};
    const CUresult status =
        entry.is_closed ? device_.cuEventQuery(entry.end) : device_.cuStreamQuery(entry.stream.handle);
    if (status != CUDA_SUCCESS) return status;
    if (entry.end != nullptr) device_.cuEventDestroy(entry.end);
  }
  return CUDA_SUCCESS;
}

}  // namespace reprise::interpose
