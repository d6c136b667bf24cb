#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "device/observer.hpp"

namespace reprise::interpose {

// The order that the program itself has put its streams in, with events and the legacy stream, as vector clocks.
// It only tells whether a wait of ours changes anything: no wait is left out on its word. Thread-safe.
class ProgramOrder {
 public:
  explicit ProgramOrder(Device& device) : device_{device} {}

  // Times start at 1.
  struct Point {
    Stream::Key stream{};
    std::uint64_t time = 0;
  };

  // Work is about to be queued.
  Point advance(const Stream& stream);
  // Whether nothing has happened since, so that more work on its stream can share the point.
  bool is_latest(Point point) const { return point.time != 0 && point.time == now_; }
  void record(const Stream& stream, CUevent event);
  void await(const Stream& stream, CUevent event);
  // The same for all the streams of a context, those yet to be used included. A primary context has those of its green
  // ones.
  void record_all(CUcontext scope, CUevent event);
  void await_all(CUcontext scope, CUevent event);
  bool follows(const Stream& stream, Point point);

 private:
  using Clock = std::map<Stream::Key, std::uint64_t>;
  struct Line {
    Clock clock{};
    bool blocking = false;  // is ordered with the legacy stream
    CUcontext context = nullptr;
  };

  Clock& clock_of(const Stream& stream);

  Device& device_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> now_ = 0;
  std::map<Stream::Key, Line> lines_;
  std::set<Stream::Key> ahead_of_legacy_;
  std::unordered_map<CUevent, Clock> events_;
  std::map<CUcontext, Clock> awaited_by_all_;
};

}  // namespace reprise::interpose
