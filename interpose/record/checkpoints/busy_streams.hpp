#pragma once

#include <map>

#include "device/objects.hpp"

namespace reprise::interpose {

// The streams of one context that have had work since the last checkpoint. Not thread-safe.
class BusyStreams {
 public:
  explicit BusyStreams(Device& device) : device_{device} {}

  // On the thread that queued the work, after it.
  void add(const Stream& stream);
  // The handle of this stream, or of any, may soon be unfit to ask.
  void close(const std::optional<Stream>& stream);
  // Does not wait. CUDA_ERROR_NOT_READY while any still has work.
  CUresult query();

  bool had_work() const { return had_work_; }
  void forget_work() { had_work_ = false; }

 private:
  struct Entry {
    Stream stream;
    CUevent end = nullptr;  // stands for it once it cannot be asked
    bool is_closed = false;
  };
  void mark_end(Entry& entry);

  Device& device_;
  std::map<Stream::Key, Entry> entries_;
  bool had_work_ = false;
};

}  // namespace reprise::interpose
