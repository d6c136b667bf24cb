#pragma once

// A collective has no snapshots of its own. But the one before it shows what it was given, and that of the next work
// which uses its buffers what it delivered.

#include <set>

#include "capture/read/cursor.hpp"

namespace reprise::diff {

class Collectives {
 public:
  enum class Comparison { equal, unknown, different };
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
    std::uint64_t phase = 0;      // where it begins in its first chunk
    bool is_exact = false;        // its hashes cover no other bytes
    bool is_of_operator = false;  // otherwise its range is only that of the block
    bool may_only_receive = false;
    std::optional<Hash> before{};
    std::optional<Hash> after{};

    bool has_changed() const { return before && after && before != after; }
  };

  void add_collective(const capture::Cursor& cursor);
  void add_launch(const capture::Cursor& cursor);
  void add_copy(const capture::Call& copy);
  void drop_pending(capture::AddressRange range);

  struct Pending {
    Buffer* buffer;
    bool was_read = false;  // by a copy
  };
  std::map<std::uint64_t, std::vector<Buffer>> buffers_;  // by launch
  std::vector<Pending> pending_;                          // whose results have not been seen
  std::vector<capture::AddressRange> unseen_;             // written since the last snapshot
  std::set<std::uint32_t> used_;                          // allocations that other work is given
};

}  // namespace reprise::diff
