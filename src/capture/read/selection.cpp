#include "capture/read/selection.hpp"

#include <algorithm>

#include "base/quantity.hpp"
#include "base/shell.hpp"

namespace reprise::capture {

LaunchRange parse_launch_range(std::string_view text) {
  const std::size_t colon = text.find(':');
  const std::string_view numbers = colon == std::string_view::npos ? text : text.substr(colon + 1);
  const std::size_t dash = numbers.find('-');
  std::uint64_t process = 0;
  LaunchRange range;
  try {
    if (colon != std::string_view::npos) process = parse_count(text.substr(0, colon));
    range.first = parse_count(numbers.substr(0, dash));
    range.last = dash == std::string_view::npos ? range.first : parse_count(numbers.substr(dash + 1));
  } catch (const Error&) {
    fail("'{}' is not a launch; type a number such as 17, a range such as 17-40, 2:17 for process 2, or failed", text);
  }
  if (range.last < range.first) fail("the range '{}' runs backwards; put the lower number first", text);
  range.process = static_cast<std::uint32_t>(std::min<std::uint64_t>(process, UINT32_MAX));
  return range;
}

std::optional<Launch> caught_launch(const Process& process) {
  if (process.info().on.empty() && !process.info().extracted) return std::nullopt;
  for (LaunchList list{process}; list.next();)
    if (list.launch().caught) return list.launch();
  return std::nullopt;
}

const Process* first_to_catch(std::span<const Process> processes) {
  const Process* first = nullptr;
  std::tuple<bool, Event, std::uint64_t> earliest;
  for (const Process& process : processes) {
    const auto event = process.index().watch.value_or(Watch{}).caught;
    if (!event) continue;
    const auto launch = caught_launch(process);
    const std::tuple place{launch && launch->caught->from_collective, *event < Event::hang ? Event::fault : *event,
                           launch ? launch->number : UINT64_MAX};
    if (first == nullptr || place < earliest) std::tie(first, earliest) = std::pair{&process, place};
  }
  return first;
}

std::optional<Launch> failed_launch(const Process& process) {
  if (auto caught = caught_launch(process)) return caught;
  if (!has_snapshots(process.info().state) || process.index().comparable == process.index().recorded)
    return std::nullopt;
  for (LaunchList list{process}; list.next();)
    if (has_failed(list.launch())) return list.launch();
  return std::nullopt;
}

void resolve_failed(const Capture& capture, std::vector<std::string>& ranges) {
  if (std::ranges::count(ranges, "failed") == 0) return;
  std::span<const Process> processes = capture.processes();
  if (const Process* catcher = first_to_catch(processes)) processes = {catcher, 1};
  for (const Process& process : processes) {
    if (const auto launch = failed_launch(process)) {
      std::ranges::replace(ranges, "failed", fmt::format("{}:{}", process.number(), launch->number));
      return;
    }
  }
  if (capture.is_of_checkpoints())
    fail("only a forward replay can tell which launch failed; type 'reprise extract {} failed -o failed.reprise'",
         shell_word(path_argument(capture.folder())));
  fail("{} holds no launch that failed or was caught; 'reprise show' lists its launches", capture.folder().string());
}

void name_only_launch(const Capture& capture, const LaunchFilter& filter, std::vector<std::string>& ranges) {
  const Selection selection{ranges, filter};
  if (selection.names_one_launch()) return;
  std::vector<std::string> found;
  for (const Process& process : capture.processes())
    selection.each_launch(process, [&](const Launch& launch) {
      if (found.size() < 2) found.push_back(fmt::format("{}:{}", process.number(), launch.number));
    });
  if (found.size() == 1) ranges = found;
}

Selection::Selection(const std::vector<std::string>& ranges, const LaunchFilter& filter)
    : pattern_{filter.kernel}, site_pattern_{filter} {
  for (const std::string& range : ranges) ranges_.push_back(parse_launch_range(range));
}

void Selection::check_against(const Capture& capture) const {
  for (const LaunchRange& range : ranges_) {
    if (capture.find(range.process) == nullptr)
      fail("there is no process {}: the capture holds {}, which 'reprise show' lists", range.process,
           counted(capture.processes().size(), "process"));
    const Process& process = *capture.find(range.process);
    if (range.first >= process.index().seen)
      fail("there is no launch {}:{}: that process {} {}, numbered from 0", range.process, range.first,
           process.complete() ? "made" : "is incomplete, and ends after", counted(process.index().seen, "launch"));
  }
}

std::optional<LaunchRange> Selection::span(const Process& process) const {
  if (ranges_.empty()) return LaunchRange{process.number(), 0, UINT64_MAX};
  LaunchRange all{process.number(), UINT64_MAX, 0};
  for (const LaunchRange& range : ranges_)
    if (range.process == all.process)
      all = {all.process, std::min(all.first, range.first), std::max(all.last, range.last)};
  return all.first <= all.last ? std::optional{all} : std::nullopt;
}

bool Selection::matches(const std::string& symbol, const Site* site) const {
  const auto [entry, is_new] = matches_.try_emplace(symbol);
  if (is_new) entry->second = pattern_.matches(symbol);
  return entry->second && site_pattern_.matches(site);
}

bool Selection::selects(const Process& process, const Launch& launch) const {
  const auto holds = [&](const LaunchRange& range) { return range.holds(process.number(), launch.number); };
  return (ranges_.empty() || std::ranges::any_of(ranges_, holds)) &&
         matches(process.kernel(launch).symbol, process.labels().site(launch.site));
}

void Selection::each_launch(const Process& process, const std::function<void(const Launch&)>& visit) const {
  const auto range = span(process);
  if (!range) return;
  for (LaunchList list{process, range->first}; list.next() && list.launch().number <= range->last;)
    if (selects(process, list.launch())) visit(list.launch());
}

void Selection::each_cursor(const Process& process, const std::function<bool(const Cursor&)>& visit) const {
  const auto range = span(process);
  if (!range) return;
  for (Cursor cursor{process, range->first}; cursor.next() && cursor.launch().number <= range->last;)
    if ((selects(process, cursor.launch()) && !visit(cursor)) || cursor.launch().number == range->last) return;
}

void Selection::with_one_launch(const Capture& capture, const std::function<void(const Cursor&)>& visit) const {
  if (!names_one_launch()) fail("this takes one launch; name it by its number");
  check_against(capture);
  bool is_found = false;
  each_cursor(*capture.find(ranges_[0].process), [&](const Cursor& cursor) { return visit(cursor), is_found = true; });
  if (!is_found)
    fail("launch {}:{} was not recorded, or is not selected; 'reprise show' lists those that are", ranges_[0].process,
         ranges_[0].first);
}

}  // namespace reprise::capture
