#include "cli/find_damage.hpp"

#include "capture/cursor.hpp"
#include "cli/progress_bar.hpp"

namespace reprise::cli {

std::optional<std::string> find_damage(const capture::Capture& capture) {
  if (capture.damage()) return capture.damage();
  ProgressBar bar{"verifying"};
  const std::uint64_t total = capture::stored_size(capture.folder());
  std::uint64_t done = 0;
  try {
    for (const capture::Process& process : capture.processes())
      capture::verify(process, [&](std::uint64_t bytes) { bar.update(done += bytes, total); });
  } catch (const capture::Damage& damage) {
    return damage.what();
  }
  return std::nullopt;
}

}  // namespace reprise::cli
