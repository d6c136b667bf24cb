#pragma once

#include <list>

#include "analysis/logged_order.hpp"
#include "check/accesses.hpp"

namespace reprise::checking {

// Under programmatic dependent launch.
struct Overlap {
  bool with_next = false;       // it lets the next launch start before it has ended
  bool passes_through = false;  // and the launch before it may still be running then
};

// Finds work that touches the same bytes as earlier work which the program did not order before it. It keeps only work
// that the host has not waited for, and of work that repeats only the last.
class RaceFinder {
 public:
  struct Earlier {
    Work work;
    Accesses accesses;
    Overlap overlap{};
    std::uint32_t number = 0;  // in the order
    Hash contents{};
  };
  struct Race {
    Work earlier;
    // Each leaves out the bytes that both sides touch atomically.
    ByteSet both_write;
    ByteSet later_reads;    // and the earlier writes
    ByteSet earlier_reads;  // and the later writes
    bool shares_atomics;    // so the two may order themselves
  };

  // Each call in the log, a copy's before it is added as work.
  void add_call(const capture::Call& call);
  std::vector<Race> add(const Work& work, const Accesses& accesses, Overlap overlap = {});
  void wait_for(std::uint32_t stream) { order_.wait_for(stream); }
  // The driver orders the reuse of its own memory.
  void forget(const ByteSet& bytes);

  // The launches in its stream, or its branch of a graph, that may not have ended if it starts early. The latest first.
  std::vector<const Earlier*> still_running_at(const Work& work) const;
  // Whether work or a host function that the host has not waited for may write there.
  bool may_be_writing(const ByteSet& bytes) const;
  // Whether any work before that launch may still race with later work.
  bool has_work_before(std::uint64_t launch) const;
  // Some work was concurrent with more than can be kept, or there were too many streams.
  bool has_missed_some() const { return has_missed_some_ || order_.has_too_many_streams(); }

 private:
  // Its work is in order.
  struct Lane {
    std::list<Earlier> work;
    std::map<Hash, std::list<Earlier>::iterator> by_contents;
    std::size_t steps = 0;
    std::optional<std::uint32_t> last_dropped;

    void erase(std::list<Earlier>::iterator one);
  };
  using LaneKey = std::pair<std::uint32_t, std::uint32_t>;  // a stream, and a branch

  static LaneKey lane_of(const Work& work) { return {work.stream, work.graph ? work.graph->branch.value_or(0) : 0}; }
  static void keep(Lane& lane, Earlier work);

  analysis::LoggedOrder order_;
  std::map<LaneKey, Lane> lanes_;
  std::uint32_t added_ = 0;
  std::map<std::uint32_t, std::uint32_t> host_functions_;  // the last in each stream, by its number in the order
  bool has_missed_some_ = false;
};

}  // namespace reprise::checking
