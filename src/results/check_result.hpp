#pragma once

// What `check` and `why` find.

#include "analysis/finding_kind.hpp"
#include "analysis/tensors.hpp"
#include "base/byte_set.hpp"
#include "capture/read/origin.hpp"
#include "image/line_table.hpp"
#include "reprise/verdict.hpp"

namespace reprise::results {

using analysis::FindingKind;

// A launch, or a copy, memset or free in a stream.
struct Work {
  std::uint32_t process = 0;
  std::uint64_t launch = 0;  // of a call: the next one
  std::string symbol{};      // or the call's name
  bool is_call = false;
  std::uint32_t stream = 0;
  capture::Origin origin{};
  std::optional<capture::GraphPlace> graph{};
  REPRISE_FIELDS(process, launch, symbol, is_call, stream, origin, graph)
};

// One thread's access to memory.
struct ThreadAccess {
  std::uint64_t address = 0;
  bool is_write = false;
  std::optional<image::SourceLine> source{};
  std::optional<capture::Dimensions> block{};
  std::optional<capture::Dimensions> thread{};
  REPRISE_FIELDS(address, is_write, source, block, thread)
};

struct Side {
  Work work{};
  std::optional<ThreadAccess> access{};
  REPRISE_FIELDS(work, access)
};

class LaunchSet {
 public:
  void add(const Work& work) { numbers_.add(std::uint64_t{work.process} << kNumberBits | work.launch, 1); }
  void add(const LaunchSet& other) {
    other.numbers_.each_range([this](std::uint64_t start, std::uint64_t count) { numbers_.add(start, count); });
  }
  // Such as "0:17" and "0:20-22".
  std::vector<std::string> ranges() const;
  REPRISE_FIELDS(numbers_)

 private:
  static constexpr unsigned kNumberBits = 40;
  ByteSet numbers_;
};

struct Finding {
  FindingKind kind = FindingKind::fault;
  Side side{};
  std::optional<Side> other{};
  std::optional<analysis::TensorPlace> place{};
  std::vector<std::string> details{};
  std::uint64_t occurrences = 1;
  bool is_undecided = false;
  // It counts only if the result of the side that reads these bytes depends on them, which is yet to be tried.
  ByteSet untried{};
  LaunchSet also_in{};  // where it occurs, beside its own launch
  REPRISE_FIELDS(kind, side, other, place, details, occurrences, is_undecided, untried, also_in)

  LaunchSet occurs_in() const;
  // Equal for two occurrences of one mistake.
  std::string cause() const;
};

// Launches that were not checked in full, for one reason.
struct IncompleteLaunches {
  std::string reason{};
  Work first{};
  std::uint64_t launches = 0;
  LaunchSet which{};  // empty if that is not known
  REPRISE_FIELDS(reason, first, launches, which)
};

struct CheckResult {
  std::uint64_t launches = 0;
  std::uint64_t checked = 0;
  std::vector<Finding> findings{};
  std::vector<IncompleteLaunches> incomplete{};
  std::vector<std::string> warnings{};  // what else was not checked
  std::uint64_t excused = 0;            // by the rules
  std::uint64_t harmless = 0;           // suspect reads on which no result depends
  std::string gpu{};
  std::optional<std::string> damage{};
  REPRISE_FIELDS(launches, checked, findings, incomplete, warnings, excused, harmless, gpu, damage)

  void add_incomplete(const Work& launch, const std::string& reason);
  void add_incomplete(const IncompleteLaunches& some);
  void add_warning(std::string text);
  std::uint64_t decided() const;
  ExitStatus exit_status(bool allow_skipped) const;
};

// An element, and the work that wrote it.
struct ChainLink {
  Side writer{};
  std::optional<analysis::TensorPlace> place{};
  std::string element{};  // where it lies, in words
  std::string value{};
  std::vector<std::string> inputs{};  // that it depends on; the next link is about the first
  REPRISE_FIELDS(writer, place, element, value, inputs)
};

struct Chain {
  std::vector<ChainLink> links{};   // the latest first
  std::string end{};                // why it goes no further
  bool is_complete = false;         // it ends where the value came from
  bool has_drifted = false;         // a replay's values were not the program's
  bool first_launch_fails = false;  // so it is empty
  REPRISE_FIELDS(links, end, is_complete, has_drifted, first_launch_fails)
};

}  // namespace reprise::results
