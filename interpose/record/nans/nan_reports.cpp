#include "record/nans/nan_reports.hpp"

namespace reprise::interpose {

void NanReports::add(const Place& place, capture::SeenNan seen) {
  constexpr std::size_t kMostPlaces = 64;  // each costs a replay
  if (places_.contains(place)) return;
  if (places_.size() >= kMostPlaces && seen.why_unchecked.empty())
    return add({},
               {.why_unchecked = fmt::format("NaNs were seen in more than {} places; use --state full", kMostPlaces)});
  places_.insert(place);
  send(std::move(seen));
}

void NanReports::send(capture::SeenNan seen) try {
  if (journal_.snapshots_stopped()) return;
  seen.has_scaler = has_scaler;
  journal_.flush();
  unanswered_.push_back(spool_.add_nan(journal_.files().number(), ++sent_, seen));
  awaits_launcher = true;
  if (seen.is_sure && has_collectives && !std::exchange(has_told_ranks_, true))
    File::try_create(capture::rank_nan_path(capture_));
} catch (const std::exception& error) {
  journal_.stop_snapshots(error.what());
}

bool NanReports::poll() {
  using enum capture::SeenNan::Kind;
  if (has_collectives && !has_told_ranks_ && is_present(capture::rank_nan_path(capture_))) {
    has_told_ranks_ = true;
    add({elsewhere, {}, 0, 0}, {elsewhere, journal_.next_launch()});
  }
  std::erase_if(unanswered_, std::not_fn(is_present));
  awaits_launcher = !unanswered_.empty();
  return awaits_launcher && is_present(spool_.stop_mark(journal_.files().number()));
}

}  // namespace reprise::interpose
