#include "cli/record/nan_search.hpp"

#include <ranges>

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
  // Whatever became of the NaNs before it, this launch brought one to the rows that matter.
  const auto turn = std::ranges::find_if(trace.steps, &Step::is_in_new_rows);
  const std::span steps{turn != trace.steps.end() ? turn : trace.steps.begin(), trace.steps.end()};
  if (std::ranges::any_of(steps, &Step::is_ignored)) return harmless("a rule ignores a launch that it comes from");
  if (seen.kind == SeenNan::Kind::appeared && is_made && trace.steps.size() == 1 && !trace.was_copied)
    return harmless(fmt::format("it stayed where launch {} made it", trace.steps[0].launch));
  const auto blamed = std::ranges::find_if(steps, &Step::is_blamed);
  if (blamed == steps.end()) {
    if (trace.start == NanTrace::Start::earlier) {
      Outcome outcome = untraced(seen, how_seen, report::start_text(trace));
      // Nothing that is left in the log computed with it, so it may be a placeholder.
      if (seen.kind == SeenNan::Kind::copied) outcome.verdict = Outcome::Verdict::undecided;
      return outcome;
    }
    const bool is_from_rank = trace.start == NanTrace::Start::collective;
    if (!is_from_rank && !(seen.kind == SeenNan::Kind::parameter && steps.empty()))
      return harmless(steps.empty() ? report::start_text(trace) : "no selected launch computed it");
    return {Outcome::Verdict::event,
            {capture::Event::nan,
             {how_seen, report::start_text(trace)},
             is_from_rank ? std::optional{true} : std::nullopt}};
  }
  Outcome outcome{Outcome::Verdict::event, {capture::Event::nan, report::trace_lines(trace, *blamed)}};
  outcome.caught.details.push_back(how_seen);
  if (trace.start == NanTrace::Start::collective && turn == trace.steps.end()) outcome.caught.from_collective = true;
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

// Gives them snapshots, and the search of --state full. Those that may not be blamed count as fills.
std::vector<analysis::NonFinite> NanSearch::written_nans(Stretch stretch, std::uint64_t first, std::uint64_t end,
                                                         std::string& problem) const {
  constexpr std::uint64_t kMostStored = std::uint64_t{4} << 30;
  const DraftFolder draft = DraftFolder::temporary();
  capture::create_or_join(draft.path(), capture::new_manifest({}, {}));
  replay::ForwardJob job = job_;
  job.regenerate_into = copy_of(bytes_of(draft.path().native()));
  job.last_launch = end - 1;
  job.max_size = std::min<std::uint64_t>(kMostStored, fs::space(draft.path()).available / 2);
  const results::ReplayedInterval replayed =
      run(stretch, job, {fmt::format("{}:{}-{}", stretch.log->number(), first, end - 1)});
  if (replayed.outcome == results::ReplayedInterval::Outcome::skipped) problem = replayed.reason;
  const analysis::Rules rules{options_.settings.rules};
  const capture::Process regenerated{draft.path(), stretch.log->number()};
  std::vector<analysis::NonFinite> all;
  for (capture::Cursor cursor{regenerated}; cursor.next();) {
    if (!cursor.launch().after || !cursor.launch().skip_reason.empty()) continue;
    const analysis::LaunchBuffers buffers{cursor, rules};
    for (analysis::NonFinite& found : find_each_nonfinite(buffers, {.nan = true})) {
      if (cursor.launch().unselected || rules.ignores(buffers.symbol())) found.kind = analysis::NonFinite::Kind::fill;
      all.push_back(std::move(found));
    }
  }
  return all;
}

// It goes from the bytes that reached the host to the last launch that wrote a NaN there, and on to that one's input.
Outcome NanSearch::examine_untyped(const SeenNan& seen, const std::string& how_seen) const {
  using Kind = analysis::NonFinite::Kind;
  Outcome outcome{Outcome::Verdict::harmless, {capture::Event::nan, {how_seen, "no launch computed it"}}};
  capture::AddressRange sought{seen.tensors.at(0).address, seen.tensors[0].address + seen.tensors[0].span()};
  std::uint64_t pointer = UINT64_MAX;
  std::string problem;
  std::optional<std::uint64_t> unrelated;
  std::uint64_t end = seen.next_launch;
  std::uint64_t window = 64;
  for (const Stretch stretch : stretches_before(seen.next_launch)) {
    for (std::uint64_t first = 0; problem.empty() && end > first_launch_of(stretch); end = first, window *= 8) {
      first = std::max(first_launch_of(stretch), end - std::min(end, window));
      const std::vector<analysis::NonFinite> written = written_nans(stretch, first, end, problem);
      for (const analysis::NonFinite& found : std::views::reverse(written)) {
        // In a pool, what lies past an input's pointer may be the next buffer.
        const std::uint64_t buffer = found.written.start - found.element * size_of(found.type.type);
        if (found.written.start >= sought.end || found.written.end <= sought.start || buffer > pointer) {
          if (found.kind == Kind::finding) unrelated = found.id.number;
          continue;
        }
        if (found.kind == Kind::doubt && !outcome.launch)
          outcome = {Outcome::Verdict::undecided, {capture::Event::nan, describe::doubt_lines(found)}};
        if (found.kind == Kind::finding) {
          outcome = {Outcome::Verdict::event,
                     {capture::Event::nan, describe::nonfinite_lines(found)},
                     {{stretch, found.id.number}}};
          outcome.caught.details.push_back(how_seen);
        }
        if (!found.earlier) return outcome;
        sought = {found.earlier->address, found.earlier->address + 1};
        pointer = found.earlier->address - found.earlier->offset;
      }
    }
  }
  if (outcome.verdict != Outcome::Verdict::harmless) return outcome;
  if (!problem.empty()) return untraced(seen, how_seen, "a forward replay could not search for its origin: " + problem);
  if (end != 0)
    return untraced(seen, how_seen, "its origin is unknown: no launch that is left in the log was seen to write it");
  if (!unrelated) return outcome;
  return {Outcome::Verdict::undecided,
          {capture::Event::nan,
           {how_seen,
            fmt::format("no launch wrote it there, but a copy may have brought it from launch {}, which wrote a NaN",
                        *unrelated)}}};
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
