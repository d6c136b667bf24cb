#pragma once

#include <map>
#include <set>
#include <utility>

#include "capture/format/records.hpp"

namespace reprise::interpose {

// Divides the allocations that hold blocks into parts, so that each block has chunks of its own. The part of a block
// that is freed stays until its room is needed: the next block there often fits it, and is then not sent again.
class Subdivision {
 public:
  static constexpr std::size_t kMostParts = 200'000;  // the scanner needs room for other allocations too

  explicit Subdivision(std::size_t most_parts = kMostParts) : most_parts_{most_parts} {}

  void add(const capture::Allocation& allocation);
  // It is whole again afterwards.
  void remove(const capture::Allocation& allocation);
  // Makes one part of exactly that range, if it lies in memory that can be divided.
  void cut_out(std::uint64_t address, std::uint64_t size);
  // Then all is whole again, for good.
  bool has_given_up() const { return has_given_up_; }
  std::vector<std::uint64_t> addresses_of_parts() const;

  // Since the last call, for one context. Those that go must go first.
  struct Replacement {
    std::vector<capture::Allocation> gone;
    std::map<std::uint32_t, capture::Allocation> come;
  };
  std::map<std::uint32_t, Replacement> take_replacements() { return std::exchange(replacements_, {}); }

 private:
  struct Segment {
    capture::Allocation allocation;
    bool is_divided = false;
  };

  void note_gone(const capture::Allocation& allocation);
  void add_part(const capture::Allocation& like, std::uint64_t start, std::uint64_t end);
  void clear(std::uint64_t start, std::uint64_t end);
  void join(Segment& segment);

  std::size_t most_parts_;
  std::map<std::uint64_t, Segment> segments_;  // those that may be divided, by address
  std::map<std::uint64_t, capture::Allocation> parts_;
  std::multimap<std::uint32_t, std::uint64_t> mappings_;  // the addresses of each piece of physical memory
  std::map<std::uint32_t, Replacement> replacements_;
  std::uint32_t next_id_ = capture::kFirstPart;
  bool has_given_up_ = false;
};

}  // namespace reprise::interpose
