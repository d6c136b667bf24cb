#include "check/failures.hpp"

namespace reprise::checking {

Finding fault_at(const capture::LaunchMemory& scene, const Ownership& ownership, const Work& work,
                 const results::ThreadAccess& access) {
  const Ownership::Given given = ownership.given();
  const std::string what = fmt::format("{} {:#x}", access.is_write ? "it writes to" : "it reads from", access.address);
  Finding finding{FindingKind::fault, {work, access}};
  if (const std::optional<Region> region = region_at(scene, access.address);
      region && given.bytes.contains(access.address)) {
    finding.place = region->place_at(access.address);
    finding.details = {fmt::format("{}, which is not aligned to the size of the access", what),
                       "that is " + region->text_at(access.address)};
    return finding;
  }
  for (const Ownership::Freed& freed : given.freed) {
    if (access.address < freed.region.start || access.address >= freed.region.end) continue;
    finding.kind = FindingKind::use_after_free;
    finding.place = freed.region.place_at(access.address);
    finding.details = {fmt::format("{}, in {}, {}", what, freed.region.text(), freed.text())};
    if (work.graph) finding.details.emplace_back(kGraphKeepsAddresses);
    return finding;
  }
  constexpr std::uint64_t kNearNull = 1 << 20;
  const std::optional<Region> nearest =
      access.address < kNearNull ? std::nullopt : nearest_given(scene, given, access.address);
  if (nearest && nearest->tensor) finding.place = {*nearest->tensor};
  finding.details = {nearest ? fmt::format("{}, which is {}", what, distance_text(*nearest, access.address))
                     : access.address < kNearNull ? what + ", as through a null pointer"
                                                  : what};
  return finding;
}

Finding hang_at(const capture::LaunchMemory& scene, const Work& work, const results::ThreadAccess& access,
                ByteView awaited) {
  Finding finding{FindingKind::hang, {work, access}};
  const std::optional<Region> region = region_at(scene, access.address);
  if (!region) return finding;
  finding.place = region->place_at(access.address);
  if (awaited.empty())
    return finding.details = {"that thread was still at work, on " + region->text_at(access.address)}, finding;

  std::uint64_t bits = 0;
  std::memcpy(&bits, awaited.data(), std::min(awaited.size(), sizeof bits));
  const bool is_element = region->type && size_of(*region->type) == awaited.size();
  const std::string value = is_element ? fmt::format("{} ({:#x})", value_text(*region->type, awaited.data()), bits)
                                       : fmt::format("{:#x}", bits);
  finding.details = {fmt::format("that thread spins on {}", region->text_at(access.address)),
                     "it reads " + value + " each time"};
  if (const capture::Allocation* holder = scene.memory().holding(access.address);
      holder != nullptr && is_shared(holder->kind))
    finding.details.emplace_back("the host or another process may write there, which it does not in a replay");
  return finding;
}

}  // namespace reprise::checking
