#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "capture/format/records.hpp"

namespace reprise::replay {

// Which allocations may depend on which. A log does not say what a launch reads or writes, so each operation is taken
// to read and write all that it is given.
class Dependencies {
 public:
  struct Operation {
    enum class Kind : std::uint8_t { work, new_block, new_allocation };
    std::uint64_t place;  // in the journal
    std::optional<std::uint32_t> kernel;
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
