#pragma once

#include <mutex>
#include <optional>

#include "base/file.hpp"

namespace reprise::interpose {

struct HostRoom {
  std::uint64_t total;
  std::uint64_t available;
};
// Within the limits of this process's control groups. `root` has proc and sys below it.
HostRoom host_room(const fs::path& root = "/");

// Keeps what is held in the host's memory under --max-memory, or else leaves the program room. Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::optional<std::uint64_t> limit) : limit_{limit} {}

  // Throws an Error.
  void admit(std::uint64_t bytes);
  void give_back(std::uint64_t bytes);

 private:
  std::optional<std::uint64_t> limit_;
  std::mutex mutex_;
  std::uint64_t held_ = 0;
  std::uint64_t until_next_look_ = 0;
};

}  // namespace reprise::interpose
