#include "check/unwritten.hpp"

#include <fmt/format.h>

namespace reprise::checking {
namespace {

// A struct's padding is never written, and goes wherever the struct does.
ByteSet without_padding(const ByteSet& bytes) {
  constexpr std::uint64_t kLargestAlignment = 16;
  ByteSet rest;
  bytes.each_range(
      [&](std::uint64_t start, std::uint64_t size) { rest.add(start, size < kLargestAlignment ? 0 : size); });
  return rest;
}

bool is_on_host(const capture::MemoryState& memory, std::uint64_t address) {
  const capture::Allocation* allocation = memory.holding(address);
  return allocation == nullptr || is_host_writable(allocation->kind);
}

}  // namespace

void Unwritten::allocate(const ByteSet& bytes) {
  results_.overwrite(bytes);
  bytes_ |= bytes;
}

void Unwritten::overwrite(const ByteSet& bytes) {
  results_.overwrite(bytes);
  bytes_ -= bytes;
}

Finding Unwritten::read_by(const Work& work, const ByteSet& bytes) const {
  const Region region = region_at(scene_, bytes.first(), !work.is_call).value_or(Region{.label = "memory"});
  const ByteSet own = bytes & region.bytes();
  Finding finding{FindingKind::uninitialised, {work, {{bytes.first(), false}}}, {}, region.place_at(bytes.first())};
  std::string range;
  if (const auto last = region.place_at(own.empty() ? 0 : own.end() - 1);
      last && last->index && finding.place && finding.place->index != last->index)
    range = fmt::format("; the last is [{}]", fmt::join(*last->index, ", "));
  finding.details.push_back(fmt::format("read {} that nothing had written, starting with {}{}",
                                        region.amount(own.size()), region.text_at(bytes.first()), range));
  if (const Ownership::Freed* freed = ownership_.freed_at(bytes.first()); freed != nullptr && !work.graph)
    finding.details.push_back(fmt::format("that memory had belonged to {}, {}", freed->region.text(), freed->text()));
  return finding;
}

void Unwritten::conclude(SuspectBytes::Entry& entry, const Work& work, std::string how) {
  entry.finding.details.push_back(std::move(how));
  if (work.is_call || work.launch != entry.finding.side.work.launch) entry.finding.other = {work};
  findings_.add(std::move(entry.finding));
  entry.bytes = {};
}

void Unwritten::add_copy(const Work& work, const capture::Call& copy, const Accesses& accesses) {
  const bool reaches_host = copy.address && is_on_host(scene_.memory(), *copy.address);
  const ByteSet unwritten = bytes_ & accesses.reads;
  bytes_ -= accesses.writes;
  if (!reaches_host && copy.address) bytes_ |= carried_by(copy, unwritten);
  for (SuspectBytes::Entry& entry : results_.entries()) {
    const ByteSet read = entry.bytes & accesses.reads;
    entry.bytes -= accesses.writes;
    if (!reaches_host && copy.address) entry.bytes |= carried_by(copy, read);
    if (reaches_host && !read.empty()) conclude(entry, work, "a result that depends on them went to the host");
  }
  if (!reaches_host && copy.source) note_return(*copy.source, copy.size.value());
  if (!reaches_host || unwritten.empty()) return;

  const std::optional<Region> region = region_at(scene_, unwritten.first(), false);
  const bool is_tensor = region && region->tensor && region->type;
  const ByteSet copied = is_tensor ? unwritten : without_padding(unwritten);
  if (copied.empty()) return;
  Finding finding = read_by(work, copied);
  finding.is_undecided = !is_tensor;
  finding.details.emplace_back(is_tensor ? "they went to the host" : "they went to the host, which may not use them");
  is_tensor ? on_host_.add({std::move(finding), carried_by(copy, copied)}) : findings_.add(std::move(finding));
}

// As when a cache is swapped out and in again.
void Unwritten::note_return(std::uint64_t source, std::uint64_t size) {
  for (SuspectBytes::Entry& entry : on_host_.entries()) {
    entry.bytes -= ByteSet::of_range(source, size);
    if (!entry.bytes.empty()) continue;
    entry.finding.is_undecided = true;
    entry.finding.details.back() = "they went to the host and came back, and the host may not have used them";
    returned_.try_emplace(entry.finding.cause(), std::move(entry.finding));
  }
}

void Unwritten::spread(SuspectBytes::Entry& entry, const Work& work, const Experiments::Influence& influence) {
  if (influence.fails) return conclude(entry, work, "with other values there, a launch faults or hangs");
  entry.bytes |= influence.changes;
  for (const Region& region : regions_of(scene_, influence.changes)) {
    if (is_on_host(scene_.memory(), region.start))
      return conclude(entry, work, "a result that depends on them went to the host's memory");
    entry.counts_if_left |= region.tensor && !region.tensor->name.empty();
  }
}

void Unwritten::add_launch(const Work& work, const Accesses& accesses, Experiments* experiments) {
  for (SuspectBytes::Entry& entry : results_.entries()) {
    const ByteSet read = entry.bytes & accesses.reads;
    entry.bytes -= accesses.writes;
    if (read.empty() || experiments == nullptr) continue;
    ByteSet indices;
    for (const Region& region : regions_of(scene_, read))
      if (region.type && !is_floating(*region.type)) indices |= read & region.bytes();
    spread(entry, work, experiments->poison(read, indices));
  }
  const ByteSet read = bytes_ & accesses.reads;
  bytes_ -= accesses.writes;
  if (read.empty() || experiments == nullptr) return;
  const Experiments::Influence influence = experiments->poison(read, {});
  // A kernel may write a workspace and then read it.
  if (!influence.matters()) return void(result_.harmless += !(read - accesses.writes).empty());

  // Of several tensors, one may be harmless padding, and the report must name another.
  const std::vector<Region> regions = regions_of(scene_, read);
  bool is_explained = false;
  for (const Region& region : regions) {
    const ByteSet own = read & region.bytes();
    if (own.empty()) continue;
    const Experiments::Influence alone = own == read ? influence : experiments->poison(own, {});
    if (alone.matters()) add_read(work, own, alone, *experiments);
    is_explained |= alone.matters();
  }
  if (!is_explained) add_read(work, read, influence, *experiments);
}

void Unwritten::add_read(const Work& work, const ByteSet& bytes, const Experiments::Influence& influence,
                         Experiments& experiments) {
  // Padding lies in short pieces between members, and stays unwritten wherever the structs are moved.
  const bool may_be_padding =
      without_padding(bytes).empty() && bytes.end() - bytes.first() > bytes.size() &&
      std::ranges::none_of(regions_of(scene_, bytes), [](const Region& one) { return one.tensor && one.type; });
  if (may_be_padding && !influence.fails && experiments.only_moves(bytes, influence.changes))
    return void(bytes_ |= influence.changes);
  SuspectBytes::Entry entry{read_by(work, bytes), {}};
  if (findings_.count_if_known(entry.finding)) return;
  spread(entry, work, influence);
  results_.add(std::move(entry));
}

void Unwritten::finish(bool is_at_end) {
  for (SuspectBytes::Entry& entry : on_host_.entries()) findings_.add(std::move(entry.finding));
  for (auto& [cause, finding] : returned_)
    if (!findings_.has(finding)) findings_.add(std::move(finding));
  for (SuspectBytes::Entry& entry : results_.entries()) {
    if (is_at_end && !entry.counts_if_left) continue;
    entry.finding.is_undecided = true;
    entry.finding.details.emplace_back(is_at_end
                                           ? "a result that depends on them is in the model, but never went to the host"
                                           : "its result depends on them, but the check did not see it used");
    findings_.add(std::move(entry.finding));
  }
}

}  // namespace reprise::checking
