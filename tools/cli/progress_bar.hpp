#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace reprise::cli {

// On standard error, and only when that is a terminal. It leaves no trace.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label = {}) : label_{std::move(label)} {}
  ProgressBar(ProgressBar&&) = delete;
  ~ProgressBar();

  void update(std::uint64_t done, std::uint64_t total);
  // For work that names its stages. It refers to the bar.
  auto listener() {
    return [this](std::string_view stage, std::uint64_t done, std::uint64_t total) {
      label_ = stage;
      update(done, total);
    };
  }

 private:
  std::string label_;
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace reprise::cli
