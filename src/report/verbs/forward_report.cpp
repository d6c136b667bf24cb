#include "report/verbs/forward_report.hpp"

#include "base/quantity.hpp"

namespace reprise::report {
namespace {

using Interval = results::ReplayedInterval;

// As a selection names them.
std::string launches_of(const Interval& interval) {
  const std::string first = to_string(LaunchId{interval.process, interval.first_launch});
  if (interval.launches == 0) return "before " + first;
  return interval.launches == 1 ? first : fmt::format("{}-{}", first, interval.first_launch + interval.launches - 1);
}

}  // namespace

void print_intervals(const results::ReplayResult& result) {
  for (const Interval& interval : result.intervals) {
    if (interval.outcome == Interval::Outcome::exact) continue;
    print_line(fmt::format("{}  {}: {}", name_of(interval.outcome), launches_of(interval), interval.reason));
    if (interval.equal_after && interval.varying_launches.empty())
      print_indented({fmt::format("an earlier comparison, after launch {}, was equal", *interval.equal_after)});
  }
}

std::string forward_headline(const results::ReplayResult& result) {
  std::uint64_t launches = 0;
  for (const Interval& interval : result.intervals) launches += interval.launches;
  std::string counts;
  for (const auto outcome : {Interval::Outcome::exact, Interval::Outcome::rounding, Interval::Outcome::drifted,
                             Interval::Outcome::fault, Interval::Outcome::hang, Interval::Outcome::skipped})
    if (const std::uint64_t count = result.count(outcome))
      counts += fmt::format("{} {} {}", counts.empty() ? ":" : ",", count, name_of(outcome));
  return fmt::format("{} in {} between checkpoints{}", counted(launches, "launch"),
                     counted(result.intervals.size(), "interval"), counts);
}

std::string forward_comparisons(const results::ReplayResult& result) {
  std::uint64_t outputs = 0;
  std::uint64_t checkpoints = 0;
  for (const Interval& interval : result.intervals) {
    outputs += interval.output_bytes;
    checkpoints += interval.checkpoint_bytes;
  }
  return fmt::format("Equal to the recording: {} that went to the host, and {} in checkpoints.", format_size(outputs),
                     format_size(checkpoints));
}

Json intervals_json(const results::ReplayResult& result) {
  Json list = result.is_forward ? Json::array() : Json{};
  for (const Interval& interval : result.intervals)
    list.push_back({{"process", interval.process},
                    {"first_launch", interval.first_launch},
                    {"launches", interval.launches},
                    {"outcome", name_of(interval.outcome)},
                    {"reason", text_or_null(interval.reason)},
                    {"equal_after", encode(interval.equal_after)},
                    {"varying_launches", interval.varying_launches},
                    {"output_bytes", interval.output_bytes},
                    {"checkpoint_bytes", interval.checkpoint_bytes}});
  return list;
}

std::vector<CheckedLaunch> checked_intervals(const results::ReplayResult& result) {
  static const std::string name = "interval";
  static const capture::Origin nowhere;
  static const std::vector<diff::Difference> none;
  std::vector<CheckedLaunch> checked;
  for (const Interval& interval : result.intervals) {
    // The launch that faults or hangs has an entry of its own.
    if (interval.has_failed()) continue;
    checked.push_back({{interval.process, interval.first_launch},
                       name,
                       name_of(interval.outcome),
                       interval.outcome <= Interval::Outcome::rounding ? Level::pass : Level::open,
                       {},
                       interval.reason,
                       nowhere,
                       {"launches " + launches_of(interval)},
                       none});
  }
  return checked;
}

}  // namespace reprise::report
