#pragma once

#include <atomic>
#include <future>

#include "capture/read/capture.hpp"

namespace reprise::library {

using Progress = std::function<void(std::string_view stage, std::uint64_t done, std::uint64_t total)>;

// Checks every stored byte, on threads of its own.
class DamageSearch {
 public:
  explicit DamageSearch(const capture::Capture& capture,
                        capture::Verification depth = capture::Verification::checksums);
  DamageSearch(DamageSearch&&) = delete;
  ~DamageSearch() { is_wanted_ = false; }

  // Waits, and gives the first thing wrong.
  std::optional<std::string> result(const Progress& progress);

 private:
  std::optional<std::string> search(capture::Verification depth);

  const capture::Capture& capture_;
  std::atomic<bool> is_wanted_ = true;
  std::atomic<std::uint64_t> done_ = 0;
  std::future<std::optional<std::string>> found_;
};

inline std::optional<std::string> find_damage(const capture::Capture& capture, const Progress& progress) {
  return DamageSearch{capture, capture::Verification::contents}.result(progress);
}

}  // namespace reprise::library
