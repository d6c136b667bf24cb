#include "cli/progress_bar.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace reprise::cli {

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::update(std::uint64_t done, std::uint64_t total) {
  constexpr std::size_t kWidth = 30;
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || total == 0 || now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds{100};
  drawn_ = true;
  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total));
  fmt::print(stderr, "\r{} [{:<{}}] {:3.0f}%\x1b[K", label_, std::string(static_cast<std::size_t>(share * kWidth), '='),
             kWidth, share * 100);
}

}  // namespace reprise::cli
