#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/error.hpp"
#include "base/file.hpp"

namespace reprise::interpose {

class SizeLimitReached : public Error {
 public:
  using Error::Error;
};

// Keeps a capture, with all its processes, under --max-size, or else within half of the space that was free.
class SizeBudget {
 public:
  SizeBudget(fs::path capture, std::optional<std::uint64_t> limit);

  // Throws SizeLimitReached.
  void admit(std::uint64_t bytes);
  // The same for files that have no name in the capture.
  void admit_unlisted(std::uint64_t bytes) {
    admit(bytes);
    unlisted_ += bytes;
  }
  // For the log, which goes on once memory is refused. Returns at least as much, or throws SizeLimitReached.
  std::uint64_t grant_log(std::uint64_t bytes) const;
  // As last seen, less what was admitted since.
  std::uint64_t room() const { return room_; }

 private:
  std::uint64_t room_within(std::uint64_t size, std::uint64_t left_free) const;

  fs::path capture_;
  std::optional<std::uint64_t> limit_;
  std::uint64_t free_space_;  // before the capture took any
  std::uint64_t shares_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> room_ = 0;
  std::atomic<std::uint64_t> unlisted_ = 0;
  std::uint64_t allowance_ = 0;
};

}  // namespace reprise::interpose
