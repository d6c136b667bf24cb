#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

namespace reprise::interpose {

// A lock for each stream, by its number. It keeps the log of threads that share a stream in the order of the stream.
class StreamLocks {
 public:
  struct Unlock {
    std::uint32_t stream;
    void operator()(StreamLocks* locks) const {
      const std::lock_guard lock{locks->mutex_};
      std::erase(locks->held_, stream);
      locks->released_.notify_all();
    }
  };
  using Guard = std::unique_ptr<StreamLocks, Unlock>;

  // Null after `patience`, since the holder may be blocked in the driver on something that only this thread can do.
  Guard try_lock(std::uint32_t stream, std::chrono::milliseconds patience) {
    std::unique_lock lock{mutex_};
    if (!released_.wait_for(lock, patience, [&] { return std::ranges::count(held_, stream) == 0; })) return {};
    held_.push_back(stream);
    return {this, Unlock{stream}};
  }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<std::uint32_t> held_;
};

}  // namespace reprise::interpose
