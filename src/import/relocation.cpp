#include "import/relocation.hpp"

namespace reprise::imported {
namespace {

constexpr std::uint64_t kKeptAlignment = 4096;

class Moves {
 public:
  void add(std::uint64_t from, std::uint64_t size, std::uint64_t to) { by_address_[from] = {size, to}; }

  std::optional<std::uint64_t> moved(std::uint64_t address) const {
    const auto next = by_address_.upper_bound(address);
    if (next == by_address_.begin()) return std::nullopt;
    const auto& [from, move] = *std::prev(next);
    return address - from <= move.size ? std::optional{move.to + (address - from)} : std::nullopt;
  }

  // `address` is that of the first byte. Returns how many words it changed.
  std::uint64_t apply(std::span<std::byte> bytes, std::uint64_t address) const {
    constexpr std::size_t kWord = sizeof(std::uint64_t);
    std::uint64_t changed = 0;
    for (std::size_t at = round_up(address, kWord) - address; at + kWord <= bytes.size(); at += kWord) {
      const auto pointer = moved(load<std::uint64_t>(bytes, at));
      if (pointer) store(bytes, at, *pointer);
      changed += pointer.has_value();
    }
    return changed;
  }

 private:
  struct Move {
    std::uint64_t size;
    std::uint64_t to;
  };
  std::map<std::uint64_t, Move> by_address_;
};

}  // namespace

std::uint64_t place_after(std::uint64_t end) { return round_up(end, kKeptAlignment) + kKeptAlignment; }

results::Relocation relocate(ImportedLaunch& whole) {
  Moves moves;
  std::uint64_t end = kRelocatedStart;
  for (Region& region : whole.regions) {
    capture::Allocation& allocation = region.allocation;
    if (allocation.module) continue;
    const std::uint64_t address = place_after(end) + allocation.address % kKeptAlignment;
    moves.add(std::exchange(allocation.address, address), allocation.size, address);
    end = address + allocation.size;
  }
  results::Relocation relocation;
  // One parameter at a time, so that two small numbers are not taken for a pointer.
  for (const auto& [offset, size] : whole.kernel.parameters)
    if (offset + size <= whole.launch.arguments.size())
      relocation.in_arguments += moves.apply(std::span{whole.launch.arguments}.subspan(offset, size), offset);
  for (Region& region : whole.regions) {
    const std::uint64_t before = moves.apply(region.before, region.allocation.address);
    relocation.in_memory += std::max(before, moves.apply(region.after, region.allocation.address));
  }
  for (capture::TextureReference& texture : whole.textures)
    texture.address = moves.moved(texture.address).value_or(texture.address);
  return relocation;
}

}  // namespace reprise::imported
