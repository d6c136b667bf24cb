#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

namespace reprise::replay {

// Which allocations may depend on which. A log does not say what a launch reads or writes, so each operation is taken
// to read and write all that it is given.
class Dependencies {
 public:
  struct Operation {
    std::uint64_t place;  // in the journal
    std::optional<std::uint32_t> kernel;
    std::vector<std::uint32_t> allocations;
  };
  using Places = std::map<std::uint32_t, std::uint64_t>;  // by allocation

  // In the order of their places.
  explicit Dependencies(std::vector<Operation> operations) : operations_{std::move(operations)} {}

  // What that allocation may depend on at that place, each with the last place at which a write to it matters.
  Places sources_of(std::uint32_t allocation, std::uint64_t place) const;
  // Adds what may depend on `varying` or on those kernels. Each has the first place from which it may.
  void spread(Places& varying, const std::set<std::uint32_t>& kernels) const;

 private:
  std::vector<Operation> operations_;
};

inline bool varies_at(const Dependencies::Places& varying, std::uint32_t allocation, std::uint64_t place) {
  const auto found = varying.find(allocation);
  return found != varying.end() && found->second <= place;
}

}  // namespace reprise::replay
