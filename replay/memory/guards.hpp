#pragma once

#include "replay/memory/address_space.hpp"
#include "replay/worker/gpu.hpp"
#include "snapshot/scanner.hpp"

namespace reprise::replay {

// Memory is mapped in pages, so an access just outside an allocation does not fault. This fills the rest of those pages
// with a pattern, and has the scanner watch it.
class Guards {
 public:
  static constexpr std::uint32_t kId = UINT32_MAX;  // by which the scanner reports a guard
  static constexpr std::byte kPattern{0xa5};

  Guards(const Gpu& gpu, const AddressSpace& space, snapshot::Scanner& scanner)
      : gpu_{gpu}, space_{space}, scanner_{scanner} {}

  // Before an allocation is given to the scanner, and before it is unmapped.
  void make_way(capture::AddressRange allocation);
  void give_back(capture::AddressRange allocation);
  // Those that these bytes touch hold something else now.
  void spoil(capture::AddressRange range);
  // Lays them wherever those three have left a gap.
  void lay();

  // What the scanner's chunk at this address now holds.
  Bytes read(std::uint64_t address) const;

 private:
  void lay_in(std::uint64_t start, std::uint64_t end);

  struct Span {
    std::uint64_t end;
    bool is_guard;
  };

  const Gpu& gpu_;
  const AddressSpace& space_;
  snapshot::Scanner& scanner_;
  std::map<std::uint64_t, Span> taken_;
  std::map<std::uint64_t, std::uint64_t> open_;  // start -> end
};

}  // namespace reprise::replay
