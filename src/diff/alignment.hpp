#pragma once

// Lines up the launches of two processes, although some were added, removed or renamed, or streams took turns in
// another order. It reads both lists once to pair their streams, and once more with a bounded look ahead.

#include <deque>

#include "capture/launch_table.hpp"
#include "diff/edit_script.hpp"

namespace reprise::diff {

class Alignment {
 public:
  struct Step {
    std::optional<Entry> first;
    std::optional<Entry> second;
    bool is_past_end = false;  // it has only one launch, and the other run has no more in that stream
  };

  Alignment(const capture::Process& first, const capture::Process& second);

  // In the order of the first run.
  std::optional<Step> next();
  bool has_several_streams() const { return has_several_streams_; }
  // Runs that selected other launches are lined up by number.
  bool is_by_number() const { return is_by_number_; }

 private:
  struct Lane {
    std::deque<Entry> entries;
    std::uint64_t unread = 0;
  };

  struct Run {
    explicit Run(const capture::Process& process) : list{process} {}
    Entry entry_of(const capture::Launch& launch) const;
    // Reads on until the lane has this many entries, or has no more, or too much is held.
    std::deque<Entry>& fill(std::size_t lane, std::size_t count);
    bool read_one();
    Entry take(std::size_t lane);

    capture::LaunchList list;
    std::map<std::uint32_t, Entry> kernels;  // the fields that come from each
    std::map<std::uint32_t, std::size_t> lane_of_stream;
    std::vector<Lane> lanes;
    std::deque<std::size_t> turns;  // of the first run: the lane of each entry that is held
    bool keeps_turns = false;
    std::size_t held = 0;
    std::uint64_t read = 0;
  };

  struct Script {
    std::deque<Edit> edits;
    std::size_t hopeless = 0;  // for this many entries, a wide search is known to find nothing
  };

  void name_kernels();
  void pair_streams();
  Edit next_edit(std::size_t lane);

  Run first_;
  Run second_;
  std::vector<Script> scripts_;
  std::size_t lane_to_drain_ = 0;
  bool has_several_streams_ = false;
  bool is_by_number_;
};

}  // namespace reprise::diff
