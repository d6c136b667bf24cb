#include "library/find_damage.hpp"

#include "capture/read/cursor.hpp"

namespace reprise::library {

DamageSearch::DamageSearch(const capture::Capture& capture, capture::Verification depth)
    : capture_{capture}, found_{std::async(std::launch::async, [this, depth] { return search(depth); })} {}

std::optional<std::string> DamageSearch::search(capture::Verification depth) {
  if (capture_.damage()) return capture_.damage();
  const auto progress = [&](std::uint64_t bytes) {
    done_ += bytes;
    if (!is_wanted_) fail("nobody waits for the result");
  };
  try {
    for (const capture::Process& process : capture_.processes()) capture::verify(process, progress, depth);
  } catch (const capture::Damage& damage) {
    return damage.what();
  }
  return std::nullopt;
}

std::optional<std::string> DamageSearch::result(const Progress& progress) {
  const std::uint64_t total = capture::stored_size(capture_.folder());
  while (found_.wait_for(std::chrono::milliseconds{100}) != std::future_status::ready)
    progress("verifying", done_, total);
  return found_.get();
}

}  // namespace reprise::library
