// SpoolReader: the NaNs that processes have seen.

#include "base/log.hpp"
#include "base/shell.hpp"
#include "cli/record/spool_reader.hpp"
#include "describe/flight_summary.hpp"

namespace reprise::cli {

// A NaN that is an event keeps its file, so the process takes no further checkpoint.
void SpoolReader::examine_nans(std::uint32_t number, bool is_alive) {
  using Verdict = NanSearch::Outcome::Verdict;
  const auto seen_nans = spool_.nans_of(number);
  if (seen_nans.empty() || nans_[number].event) return;
  Nans& nans = nans_[number];
  nans.segments = open_segments(number);
  replay::ReplayOptions options = replay_options(nans.segments.back());
  options.filter = options_.filter;
  if (!options_.rules.empty()) options.settings.rules = analysis::read_rules(options_.rules);
  for (const auto& [file, seen] : seen_nans) {
    ProgressBar bar{"tracing a NaN"};
    const NanSearch search{nans.segments, options, forward_job(is_alive),
                           std::bind_front(&SpoolReader::show_progress, this, std::ref(bar))};
    NanSearch::Outcome outcome = search.examine(seen);
    if (outcome.verdict == Verdict::event) return void(nans.event = std::move(outcome));
    const std::vector<std::string>& details = outcome.caught.details;
    if (outcome.verdict == Verdict::undecided) nans.doubts.push_back(details);
    if (outcome.verdict == Verdict::harmless && !details.empty() && passed_over_.insert(details[0]).second)
      tell_user(printable(fmt::format("{}, but that is no event: {}", details[0], details.back())));
    fs::remove(file);
  }
}

// The log that a NaN needs must not grow for long, so the watch also ends if it cannot be replayed now.
void SpoolReader::answer_nans(std::uint32_t number) {
  if (!options_.searches_values() || is_present(spool_.stop_mark(number))) return;
  try {
    examine_nans(number, true);
    if (!nans_.contains(number) || !nans_[number].event) return;
  } catch (const std::exception& error) {
    log_debug("a NaN of process {} cannot be traced yet: {}", number, error.what());
  }
  if (fs::exists(spool_.packs_of(number).folder())) File::try_create(spool_.stop_mark(number));
}

bool SpoolReader::conclude_nans(const capture::Process& part, capture::Watch& watch, bool is_alive) {
  const std::uint32_t number = part.number();
  examine_nans(number, is_alive);
  Nans& nans = nans_[number];
  if (!nans.event) {
    const bool was_stopped = watch.caught == capture::Event::nan;
    if (was_stopped) std::tie(watch.caught, watch.cut_short) = std::pair{std::nullopt, true};
    if (was_stopped) tell_user("the watch had to end at that NaN, since it could not be replayed beside the program");
    if (!nans.doubts.empty())
      std::tie(watch.doubtful, watch.first_doubt) = std::pair{nans.doubts.size(), nans.doubts[0]};
    if (!watch.caught && (was_stopped || watch.doubtful)) rewrite(part, watch);
    nans_.erase(number);
    return false;
  }
  // It came before any fault or hang, and is the likelier cause.
  if (watch.caught == capture::Event::fault || watch.caught == capture::Event::hang)
    tell_user("after the NaN, " + describe::catch_headline(part));
  watch.caught = capture::Event::nan;
  watch.suspects.clear();
  if (!nans.event->launch) {
    watch.summary = {fmt::format("caught a NaN in process {}", number)};
    std::ranges::copy(nans.event->caught.details, std::back_inserter(watch.summary));
    return rewrite(part, watch), false;
  }
  open_segments(number);  // for the links to packs that have come since
  const DraftCapture draft{capture_};
  replay::ForwardJob job = forward_job(is_alive);
  job.watch = watch;
  ProgressBar bar{"replaying"};
  NanSearch{nans.segments,
            replay_options(nans.segments.back()),
            {},
            std::bind_front(&SpoolReader::show_progress, this, std::ref(bar))}
      .regenerate(*nans.event, draft.path(), std::move(job));
  return replace(part, draft.path()), true;
}

}  // namespace reprise::cli
