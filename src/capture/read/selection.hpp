#pragma once

#include <string>
#include <vector>

#include "capture/read/cursor.hpp"
#include "capture/read/launch_filter.hpp"

namespace reprise::capture {

struct LaunchRange {
  std::uint32_t process = 0;
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  bool holds(std::uint32_t in_process, std::uint64_t number) const {
    return process == in_process && first <= number && number <= last;
  }
};

// "17", "17-40", "2:17" or "2:17-40".
LaunchRange parse_launch_range(std::string_view text);

// The one that --on stopped at.
std::optional<Launch> caught_launch(const Process& process);
// Of the processes that caught something, the likeliest cause: ranks hang because another has failed. Null if none did.
const Process* first_to_catch(std::span<const Process> processes);
// That launch, or else the first of the process that faulted or never finished.
std::optional<Launch> failed_launch(const Process& process);
// Puts such a launch in place of the word "failed". Throws an Error if there is none.
void resolve_failed(const Capture& capture, std::vector<std::string>& ranges);
// If the ranges and the filter select just one launch, as none at all do of a file that has one, puts it in their
// place.
void name_only_launch(const Capture& capture, const LaunchFilter& filter, std::vector<std::string>& ranges);

// The launches that a command line names: those in any of the ranges, or all, that match the filter.
class Selection {
 public:
  Selection(const std::vector<std::string>& ranges, const LaunchFilter& filter);

  const std::vector<LaunchRange>& ranges() const { return ranges_; }
  // Throws an Error when a range names a process or launch that the capture cannot hold.
  void check_against(const Capture& capture) const;

  // From the first launch that might be selected to the last. Nothing, when no range names the process.
  std::optional<LaunchRange> span(const Process& process) const;
  bool selects(const Process& process, const Launch& launch) const;
  // By the filter alone.
  bool matches(const std::string& symbol, const Site* site) const;

  // Gives them in brief, as LaunchList does.
  void each_launch(const Process& process, const std::function<void(const Launch&)>& visit) const;
  // Gives them with their memory, for as long as `visit` returns true.
  void each_cursor(const Process& process, const std::function<bool(const Cursor&)>& visit) const;
  bool names_one_launch() const { return ranges_.size() == 1 && ranges_[0].first == ranges_[0].last; }
  // Throws an Error unless it names one launch, and that is recorded.
  void with_one_launch(const Capture& capture, const std::function<void(const Cursor&)>& visit) const;

 private:
  std::vector<LaunchRange> ranges_;
  KernelPattern pattern_;
  SitePattern site_pattern_;
  mutable std::unordered_map<std::string, bool> matches_;
};

}  // namespace reprise::capture
