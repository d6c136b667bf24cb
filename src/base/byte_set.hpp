#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/fields.hpp"

namespace reprise {

// A set of addresses. Memory is seen as lines of 64 bytes, and neighbouring lines that have the same bytes in the set
// are stored once. So a range costs the same whatever its size, and so does every other element of an array.
class ByteSet {
 public:
  static constexpr std::uint64_t kLine = 64;
  // From this line until the next step's, each line has these bytes.
  struct Step {
    std::uint64_t line = 0;
    std::uint64_t mask = 0;
    REPRISE_FIELDS(line, mask)
    bool operator==(const Step&) const = default;
  };

  ByteSet() = default;
  static ByteSet of_range(std::uint64_t start, std::uint64_t size);
  // In the order of their lines. Of several on one line, the last counts. Nothing lies beyond the last step.
  static ByteSet of_steps(const std::vector<Step>& steps);

  // It is quick if the range lies above all that the set has.
  void add(std::uint64_t start, std::uint64_t size);
  ByteSet operator|(const ByteSet& other) const;
  ByteSet operator&(const ByteSet& other) const;
  ByteSet operator-(const ByteSet& other) const;
  ByteSet& operator|=(const ByteSet& other) { return other.empty() ? *this : *this = *this | other; }
  ByteSet& operator-=(const ByteSet& other) { return overlaps(other) ? *this = *this - other : *this; }
  bool operator==(const ByteSet&) const = default;
  ByteSet moved_by(std::uint64_t distance) const;

  bool empty() const { return steps_.empty(); }
  std::uint64_t size() const;
  bool overlaps(const ByteSet& other) const { return !(*this & other).empty(); }
  bool contains(std::uint64_t address) const { return first_from(address) == address; }
  std::optional<std::uint64_t> first_from(std::uint64_t address) const;
  std::uint64_t first() const { return first_from(0).value(); }
  // One past the last. It must not be empty.
  std::uint64_t end() const;
  // Each run of consecutive bytes, in order.
  void each_range(const std::function<void(std::uint64_t start, std::uint64_t size)>& visit) const;
  // The start of each aligned unit that has any, in order. A unit is a whole number of lines.
  std::vector<std::uint64_t> units(std::uint64_t unit) const;

  const std::vector<Step>& steps() const { return steps_; }
  REPRISE_STORED_AS(steps_, "steps")
  REPRISE_FIELDS(steps_)

 private:
  void push(Step step);
  template <class Combine>
  ByteSet combined(const ByteSet& other, Combine combine) const;

  std::vector<Step> steps_;  // no two neighbours have the same mask, the first has some bytes, and the last has none
};

}  // namespace reprise
