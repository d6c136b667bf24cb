#include "check/bounds.hpp"

#include "base/quantity.hpp"

namespace reprise::checking {
namespace {

// Code reaches a variable by its name, and a texture's memory by a handle.
ByteSet reached_without_pointers(const capture::MemoryState& memory) {
  ByteSet reached;
  for (const auto& [id, entry] : memory.entries())
    if (entry.allocation.module || entry.allocation.array) reached.add(entry.allocation.address, entry.allocation.size);
  return reached;
}

ByteSet may_hold_pointers(const capture::LaunchMemory& scene, ByteSet bytes) {
  for (const Region& region : regions_of(scene, bytes))
    if (region.tensor && region.type && is_floating(*region.type)) bytes -= region.bytes();
  return bytes;
}

std::uint64_t distance_to(const Region& region, std::uint64_t address) {
  return address < region.start ? region.start - address : address - std::min(address, region.end);
}

void add_victim(Finding& finding, const capture::LaunchMemory& scene, const ByteSet& bytes, const Region& measure) {
  const capture::MemoryState& memory = scene.memory();
  std::optional<Region> victim;
  for (auto at = bytes.first_from(0); at && !victim && *at < memory.bounds().end;) {
    const capture::Block* block = memory.block_from(*at);
    const capture::Allocation* allocation = memory.blocks().empty() ? memory.holding(*at) : nullptr;
    if (allocation != nullptr) victim = region_of(*allocation);
    if (block != nullptr && block->holds(*at)) victim = region_of(scene.labels(), *block);
    if (block == nullptr && !memory.blocks().empty()) break;
    constexpr std::uint64_t kAlignment = 256;
    at = bytes.first_from(block != nullptr ? block->address : round_down(*at, kAlignment) + kAlignment);
  }
  if (!victim) return;
  const std::uint64_t size = (bytes & victim->bytes()).size();
  finding.details.push_back(size == bytes.size()
                                ? "that memory belongs to " + victim->text()
                                : fmt::format("{} of that belong to {}", measure.amount(size), victim->text()));
}

}  // namespace

std::optional<Region> nearest_given(const capture::LaunchMemory& scene, const Ownership::Given& given,
                                    std::uint64_t address) {
  ByteSet candidates;
  for (const capture::Tensor& tensor : scene.launch().tensors) candidates.add(tensor.address, 1);
  candidates = candidates & given.bytes;
  const std::vector<Region> regions = regions_of(scene, candidates.empty() ? given.bytes : candidates);
  const auto nearest =
      std::ranges::min_element(regions, {}, [&](const Region& one) { return distance_to(one, address); });
  return nearest == regions.end() ? std::nullopt : std::optional{*nearest};
}

std::string distance_text(const Region& region, std::uint64_t address) {
  return fmt::format("{} {} {}", format_size(distance_to(region, address)),
                     address < region.start ? "before" : "past the end of", region.text());
}

ByteSet outside_of(const capture::LaunchMemory& scene, const Ownership& ownership, Ownership::Given& given,
                   const Observation& seen, Experiments& experiments) {
  ByteSet outside = seen.accesses.all() - given.bytes;
  if (outside.empty()) return outside;
  const ByteSet unnamed = reached_without_pointers(scene.memory()) | seen.by_handle;
  outside -= unnamed;
  if (!seen.has_reads) {
    // It may have found a pointer to any live tensor.
    Ownership::Given live;
    ByteSet stale;
    for (const Ownership::Freed& freed : given.freed) stale |= freed.region.bytes();
    for (const Region& region : regions_of(scene, outside)) ownership.add_pointer(live, region.end - 1);
    return outside - (live.bytes - stale);
  }
  for (ByteSet searched; !outside.empty(); outside -= given.bytes) {
    const ByteSet tables = may_hold_pointers(scene, (seen.accesses.reads & (given.bytes | unnamed)) - searched);
    if (tables.empty()) break;
    searched |= tables;
    for (const std::uint64_t pointer : experiments.pointers_in(tables)) ownership.add_pointer(given, pointer);
  }
  return outside;
}

Finding stray_access(const capture::LaunchMemory& scene, const Ownership::Given& given, const Work& work,
                     const ByteSet& bytes, bool is_write) {
  const char* verb = is_write ? "wrote" : "read";
  for (const Ownership::Freed& freed : given.freed) {
    const ByteSet stale = bytes & freed.region.bytes();
    if (stale.empty()) continue;
    Finding finding{
        FindingKind::use_after_free, {work, {{stale.first(), is_write}}}, {}, freed.region.place_at(stale.first())};
    finding.details.push_back(
        fmt::format("{} {} of {}, {}", verb, freed.region.amount(stale.size()), freed.region.text(), freed.text()));
    if (const capture::Block* heir = scene.memory().block_at(stale.first()); heir != nullptr && heir->id != freed.block)
      finding.details.push_back("that memory now belongs to " + region_of(scene.labels(), *heir).text());
    if (work.graph) finding.details.emplace_back(kGraphKeepsAddresses);
    return finding;
  }

  const std::uint64_t address = bytes.first();
  Finding finding{FindingKind::out_of_bounds, {work, {{address, is_write}}}};
  const std::optional<Region> nearest = nearest_given(scene, given, address);
  const Region measure = nearest.value_or(Region{});
  const std::string amount = measure.amount(bytes.size());
  if (!nearest) {
    finding.details.push_back(
        fmt::format("{} {} from {:#x} on, where none of its pointers leads", verb, amount, address));
  } else if (address == nearest->end) {
    finding.details.push_back(fmt::format("{} {} past {}", verb, amount, nearest->text()));
  } else {
    finding.details.push_back(fmt::format("{} {}, starting {}", verb, amount, distance_text(*nearest, address)));
  }
  if (nearest && nearest->tensor) finding.place = {*nearest->tensor};
  add_victim(finding, scene, bytes, measure);
  return finding;
}

}  // namespace reprise::checking
