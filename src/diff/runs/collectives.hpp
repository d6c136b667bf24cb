#pragma once

// A collective has no snapshots of its own. But the one before it shows what it was given, and that of the next work
// which uses its buffers what it delivered.

#include <set>

#include "diff/runs/range_contents.hpp"

namespace reprise::diff {

class Collectives {
 public:
  struct Compared {
    Comparison input = Comparison::unknown;
    Comparison delivered = Comparison::unknown;
    bool may_be_unused = false;  // what differs may lie in a part of the block that it was not given
  };

  // Reads the process's whole log, if it has a collective. Throws Damage.
  explicit Collectives(const capture::Process& process);

  bool has(std::uint64_t launch) const { return buffers_.contains(launch); }
  // Both launches are collectives.
  Compared compare(std::uint64_t ours, const Collectives& other, std::uint64_t theirs) const;

 private:
  struct Buffer {
    capture::AddressRange range{};
    bool is_tensor = false;       // otherwise its range runs on to the end of its allocation
    bool is_of_operator = false;  // otherwise its range is only that of the block
    bool may_only_receive = false;
    std::optional<RangeContents> before{};
    std::optional<RangeContents> after{};

    bool has_changed() const { return before && after && before->compare(*after) != Comparison::equal; }
  };

  struct Pending {
    std::uint64_t launch;
    Buffer* buffer;
    std::vector<capture::AddressRange> places;    // where its result lies
    std::vector<capture::AddressRange> copies{};  // of the result, from its start on
    std::uint64_t copied = 0;
    bool is_final = false;      // the program is done with the collective's work on it
    bool any_was_read = false;  // a copy has read one of the collective's buffers, which may be one that it only sends
  };

  void add_collective(const capture::Cursor& cursor);
  void add_launch(const capture::Cursor& cursor);
  void add_copy(const capture::Cursor& cursor, const capture::Call& copy);
  void add_free(std::uint64_t address);
  std::vector<capture::AddressRange> pending_places() const;
  void note_written(capture::AddressRange range);

  std::map<std::uint64_t, std::vector<Buffer>> buffers_;  // by launch
  std::vector<Pending> pending_;                          // whose results have not been seen
  std::vector<capture::AddressRange> unseen_;             // written since the last snapshot
  std::set<std::uint32_t> used_;                          // allocations that other work is given
};

}  // namespace reprise::diff
