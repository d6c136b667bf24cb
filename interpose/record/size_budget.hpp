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

// Keeps a capture, with all its processes, under --max-size. Without that option it leaves the disk some room.
class SizeBudget {
 public:
  SizeBudget(fs::path capture, std::optional<std::uint64_t> limit) : capture_{std::move(capture)}, limit_{limit} {}

  // Throws SizeLimitReached.
  void admit(std::uint64_t bytes);
  // The same for files that have no name in the capture.
  void admit_unlisted(std::uint64_t bytes) {
    admit(bytes);
    unlisted_ += bytes;
  }
  // As last seen, less what was admitted since.
  std::uint64_t room() const { return room_; }

 private:
  std::uint64_t room_left() const;

  fs::path capture_;
  std::optional<std::uint64_t> limit_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> room_ = 0;
  std::atomic<std::uint64_t> unlisted_ = 0;
  std::uint64_t allowance_ = 0;
};

}  // namespace reprise::interpose
