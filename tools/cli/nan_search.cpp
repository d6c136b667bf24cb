#include "cli/nan_search.hpp"

#include <fmt/format.h>

#include "analysis/nonfinite.hpp"
#include "capture/write/process_writer.hpp"
#include "describe/nonfinite_text.hpp"
#include "replay/forward/intervals.hpp"
#include "report/verbs/trace_report.hpp"

namespace reprise::cli {
namespace {

using capture::SeenNan;
using results::NanTrace;
using Outcome = NanSearch::Outcome;

Outcome untraced(const SeenNan& seen, const std::string& how_seen, const std::string& why) {
  // The rank that has seen it speaks for itself.
  if (seen.kind == SeenNan::Kind::elsewhere) return {};
  return {seen.is_sure ? Outcome::Verdict::event : Outcome::Verdict::undecided,
          {capture::Event::nan, {how_seen, why, "to search each launch as it runs, record with --state full"}}};
}

std::uint64_t first_launch_of(NanSearch::Stretch stretch) {
  return replay::first_launch_of(*stretch.log, stretch.interval);
}

}  // namespace

NanSearch::NanSearch(std::span<const capture::Process> segments, replay::ReplayOptions options, replay::ForwardJob job,
                     replay::Progress progress)
    : segments_{segments}, options_{std::move(options)}, job_{std::move(job)}, progress_{std::move(progress)} {
  job_.goes_past_drift = true;
}

results::ReplayedInterval NanSearch::run(Stretch stretch, const replay::ForwardJob& job,
                                         std::vector<std::string> ranges) const {
  replay::ForwardJob own = job;
  own.intervals = {stretch.interval};
  replay::ReplayOptions options = options_;
  options.ranges = std::move(ranges);
  results::ReplayResult result;
  replay::run_intervals(*stretch.log, options, std::move(own), progress_, result);
  return result.intervals.at(0);
}

// The latest first. A segment ends with the checkpoint that the next begins with.
std::vector<NanSearch::Stretch> NanSearch::stretches_before(std::uint64_t next_launch) const {
  std::vector<Stretch> stretches;
  for (const capture::Process& log : segments_)
    for (std::uint32_t interval = 0; interval + (&log != &segments_.back()) < replay::interval_count(log); ++interval)
      if (first_launch_of({&log, interval}) <= next_launch) stretches.insert(stretches.begin(), {&log, interval});
  return stretches;
}

Outcome NanSearch::examine(const SeenNan& seen) const {
  if (seen.kind == SeenNan::Kind::unchecked)
    return {Outcome::Verdict::undecided, {capture::Event::nan, {seen.why_unchecked}}};
  const std::string how_seen = report::seen_text(seen, segments_.back());
  if (stretches_before(seen.next_launch).empty())
    return untraced(seen, how_seen, "the log no longer goes back that far");
  return seen.kind == SeenNan::Kind::untyped ? examine_untyped(seen, how_seen) : examine_tensors(seen, how_seen);
}

void NanSearch::extend(NanTrace& trace, std::span<const Stretch> earlier) const {
  for (const Stretch stretch : earlier) {
    if (trace.start != NanTrace::Start::earlier) return;
    replay::ForwardJob job = job_;
    job.nan = {SeenNan::Kind::appeared, UINT64_MAX, {trace.source.tensor.layout}};
    std::vector<NanTrace> found = run(stretch, job).nan_traces.value_or(std::vector<NanTrace>{});
    if (found.empty()) return;
    if (found[0].steps.empty()) found[0].source.tensor.name = trace.source.tensor.name;
    found[0].was_copied |= trace.was_copied;
    std::ranges::move(trace.steps, std::back_inserter(found[0].steps));
    trace = std::move(found[0]);
  }
}

Outcome NanSearch::judge(const NanTrace& trace, const SeenNan& seen, const std::string& how_seen) const {
  using Step = NanTrace::Step;
  const auto harmless = [&](const std::string& why) {
    return Outcome{Outcome::Verdict::harmless, {capture::Event::nan, {how_seen, why}}};
  };
  const bool is_made = trace.start == NanTrace::Start::made;
  if (std::ranges::any_of(trace.steps, &Step::is_ignored))
    return harmless("a rule ignores a launch that it comes from");
  if (seen.kind == SeenNan::Kind::appeared && is_made && trace.steps.size() == 1 && !trace.was_copied)
    return harmless(fmt::format("it stayed where launch {} made it", trace.steps[0].launch));
  const auto blamed = std::ranges::find_if(trace.steps, &Step::is_blamed);
  if (blamed == trace.steps.end()) {
    if (trace.start == NanTrace::Start::earlier) return untraced(seen, how_seen, report::start_text(trace));
    if (trace.start != NanTrace::Start::collective)
      return harmless(trace.steps.empty() ? report::start_text(trace) : "no selected launch computed it");
    return {Outcome::Verdict::event, {capture::Event::nan, {how_seen, report::start_text(trace)}, true}};
  }
  Outcome outcome{Outcome::Verdict::event, {capture::Event::nan, report::trace_lines(trace, *blamed)}};
  outcome.caught.details.push_back(how_seen);
  analysis::Rule rule = analysis::rule_for(blamed->symbol, std::nullopt);
  rule.ignore = true;
  outcome.caught.details.push_back("if that is meant, ignore it in --rules with " + rule_text(rule));
  if (trace.start == NanTrace::Start::collective) outcome.caught.from_collective = true;
  outcome.launch = {stretches_before(blamed->launch).at(0), blamed->launch};
  return outcome;
}

Outcome NanSearch::examine_tensors(const SeenNan& seen, const std::string& how_seen) const {
  const std::vector<Stretch> stretches = stretches_before(seen.next_launch - (seen.kind == SeenNan::Kind::decided));
  replay::ForwardJob job = job_;
  job.nan = seen;
  for (std::span rest{stretches}; !rest.empty(); rest = rest.subspan(1)) {
    results::ReplayedInterval replayed = run(rest[0], job);
    if (!replayed.nan_traces) return untraced(seen, how_seen, "a forward replay did not get there: " + replayed.reason);
    if (replayed.nan_traces->empty() && seen.kind == SeenNan::Kind::elsewhere) continue;
    if (replayed.nan_traces->empty()) break;
    Outcome worst;
    for (NanTrace& trace : *replayed.nan_traces) {
      extend(trace, rest.subspan(1));
      if (Outcome outcome = judge(trace, seen, how_seen); outcome.verdict >= worst.verdict) worst = std::move(outcome);
      if (worst.verdict == Outcome::Verdict::event) break;
    }
    return worst;
  }
  return untraced(seen, how_seen,
                  "a forward replay did not bring it again; it runs one launch at a time, which may hide a race");
}

// Nothing says where buffers end or what they hold. So the launches get snapshots, and the search of --state full.
Outcome NanSearch::examine_untyped(const SeenNan& seen, const std::string& how_seen) const {
  constexpr std::uint64_t kMostStored = std::uint64_t{4} << 30;
  const analysis::Rules rules{options_.settings.rules};
  Outcome outcome;
  std::string doubt;
  std::uint64_t end = seen.next_launch;
  std::uint64_t window = 64;
  for (const Stretch stretch : stretches_before(seen.next_launch)) {
    for (std::uint64_t first = 0; end > first_launch_of(stretch); end = first, window *= 8) {
      first = std::max(first_launch_of(stretch), end - std::min(end, window));
      const DraftFolder draft = DraftFolder::temporary();
      capture::create_or_join(draft.path(), capture::new_manifest({}, {}));
      replay::ForwardJob job = job_;
      job.regenerate_into = copy_of(bytes_of(draft.path().native()));
      job.last_launch = end - 1;
      job.max_size = std::min<std::uint64_t>(kMostStored, fs::space(draft.path()).available / 2);
      const results::ReplayedInterval replayed =
          run(stretch, job, {fmt::format("{}:{}-{}", stretch.log->number(), first, end - 1)});
      const analysis::NanSearch search =
          find_first_nan(capture::Capture{draft.path()}, {{}, {}}, rules, [] {}, {.nan = true});
      if (search.first_doubt && doubt.empty())
        doubt = fmt::format("{}", fmt::join(describe::doubt_lines(*search.first_doubt), "; "));
      if (const auto& found = search.first) {
        outcome = {Outcome::Verdict::event,
                   {capture::Event::nan, describe::nonfinite_lines(*found)},
                   {{stretch, found->id.number}}};
        outcome.caught.details.push_back("later, " + how_seen);
        if (!found->earlier) return outcome;
      }
      if (search.without_bytes != 0 && replayed.outcome == results::ReplayedInterval::Outcome::skipped &&
          !replayed.reason.empty())
        return outcome.launch
                   ? outcome
                   : untraced(seen, how_seen, "a forward replay could not search for its origin: " + replayed.reason);
    }
  }
  if (outcome.launch) return outcome;
  if (!doubt.empty()) return {Outcome::Verdict::undecided, {capture::Event::nan, {how_seen, doubt}}};
  if (end != 0) return untraced(seen, how_seen, "no launch that is left in the log was seen to write it");
  return {Outcome::Verdict::harmless, {capture::Event::nan, {how_seen, "no launch that counts wrote a NaN"}}};
}

void NanSearch::regenerate(const Outcome& outcome, const fs::path& capture, replay::ForwardJob job) const {
  const auto [stretch, launch] = outcome.launch.value();
  job.regenerate_into = copy_of(bytes_of(capture.native()));
  job.last_launch = launch;
  job.caught = outcome.caught;
  job.goes_past_drift = true;
  run(stretch, job, {fmt::format("{}:{}", stretch.log->number(), launch)});
}

}  // namespace reprise::cli
