#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "capture/format/records.hpp"

namespace reprise::replay {

// Which allocations may depend on which. A log does not say what a launch reads or writes, so each launch is taken
// to read and write all that it is given.
class Dependencies {
 public:
  // A kernel, and the site that launches it.
  using Origin = std::pair<std::uint32_t, std::optional<std::uint32_t>>;
  struct Operation {
    // The last three replace all of their first range. A copy has its source as the second.
    enum class Kind : std::uint8_t { work, copy, overwrite, new_block };
    std::uint64_t place;  // in the journal
    std::optional<Origin> origin;
    std::vector<std::uint32_t> allocations;
    std::vector<capture::AddressRange> ranges{};  // in them, as narrow as the framework's blocks allow
    Kind kind = Kind::work;
  };
  using Places = std::map<std::uint32_t, std::uint64_t>;  // by allocation

  // In the order of their places.
  explicit Dependencies(std::vector<Operation> operations) : operations_{std::move(operations)} {}

  // What that allocation may depend on at that place, each with the last place at which a write to it matters.
  Places sources_of(std::uint32_t allocation, std::uint64_t place) const;
  std::span<const Operation> operations() const { return operations_; }

 private:
  std::vector<Operation> operations_;
};

}  // namespace reprise::replay
