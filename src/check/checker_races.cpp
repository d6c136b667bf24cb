// Checker: work that the program left unordered.

#include "check/checker.hpp"

namespace reprise::checking {

// The first side is the one more likely to need a change: the later, or the one whose tensor was freed under it.
Finding Checker::race_between(Work later, const Work& earlier, const ByteSet& bytes, bool later_writes,
                              bool earlier_writes) const {
  const std::uint64_t address = bytes.first();
  const bool is_free = later.is_call && later.symbol.starts_with("cuMemFree");
  const bool is_for_launch = !later.is_call;
  Finding finding{is_free ? FindingKind::use_after_free : FindingKind::race,
                  {std::move(later), {{address, later_writes}}},
                  {{earlier, {{address, earlier_writes}}}}};
  const Ownership::Freed* freed = ownership_.freed_at(address);
  const bool is_reused = freed != nullptr && (is_free || freed->next_launch > earlier.launch);
  if (is_reused) std::swap(finding.side, finding.other.value());
  const Region region =
      is_reused ? freed->region : region_at(scene_, address, is_for_launch).value_or(Region{.label = "memory"});
  const auto verb = [](const results::Side& side) { return side.access.value().is_write ? "writes" : "reads"; };
  finding.place = region.place_at(address);
  finding.details.push_back(fmt::format("it {} {}, starting with {}{}", verb(finding.side),
                                        region.amount((bytes & region.bytes()).size()), region.text_at(address),
                                        is_reused ? ", " + freed->text() : ""));
  const Work& ours = finding.side.work;
  const Work& theirs = finding.other.value().work;
  if (is_reused)
    finding.details.push_back(fmt::format("stream {} {} that memory without waiting for stream {}", theirs.stream,
                                          is_free ? "frees" : "uses a new tensor in", ours.stream));
  if (is_reused && !is_free)
    finding.details.emplace_back("call record_stream on the tensor, or have its own stream wait before it is freed");
  const char* deed = theirs.is_call && theirs.symbol.starts_with("cuMemAlloc") ? "allocates" : verb(*finding.other);
  if (!is_reused)
    finding.details.push_back(
        ours.stream == theirs.stream
            ? fmt::format("another node {} that memory, and no edge of the graph orders the two", deed)
            : fmt::format("stream {} {} that memory, and stream {} does not wait for it", theirs.stream, deed,
                          ours.stream));
  return finding;
}

void Checker::check_order(const Work& work, const Accesses& accesses, Overlap overlap, Experiments* experiments) {
  const std::vector<RaceFinder::Race> races = races_.add(work, accesses, overlap);
  for (const RaceFinder::Race& race :
       coverage_.has_all_calls ? std::span{races} : std::span<const RaceFinder::Race>{}) {
    const auto add = [&](Finding finding) {
      finding.is_undecided = race.shares_atomics;
      if (race.shares_atomics)
        finding.details.emplace_back("but both use the same atomics, by which they may order themselves");
      findings_.add(std::move(finding));
    };
    // Only in this order can a later launch's own read be tried at once.
    if (!race.later_reads.empty()) {
      Finding finding = race_between(work, race.earlier, race.later_reads, false, true);
      if (findings_.count_if_known(finding)) continue;
      if (experiments == nullptr || experiments->poison(race.later_reads, {}).matters()) {
        add(std::move(finding));
        continue;
      }
      ++result_.harmless;
    }
    if (!race.both_write.empty()) {
      add(race_between(work, race.earlier, race.both_write, true, true));
    } else if (!race.earlier_reads.empty()) {
      Finding finding = race_between(work, race.earlier, race.earlier_reads, true, false);
      if (!race.earlier.is_call) finding.untried = race.earlier_reads;
      add(std::move(finding));
    }
  }
}

void Checker::check_overlap(const Work& work, const Accesses& accesses, const RaceFinder::Earlier& before,
                            Experiments& experiments) {
  const ByteSet stale = (before.accesses.writes & accesses.reads) - (before.accesses.atomics & accesses.atomics);
  const ByteSet clobbered = (before.accesses.all() & accesses.writes) - (before.accesses.atomics & accesses.atomics);
  if (stale.empty() && clobbered.empty()) return;
  Finding finding{FindingKind::race, {work}, {{before.work}}};
  if (findings_.count_if_known(finding)) return;
  const bool reads_early = !stale.empty() && experiments.overlap(stale - clobbered, stale - clobbered).matters();
  if (!reads_early && (clobbered.empty() || !experiments.overlap(clobbered, stale & clobbered).matters())) return;

  const std::uint64_t address = (reads_early ? stale - clobbered : clobbered).first();
  const bool is_write = !reads_early && !stale.contains(address);
  const Region region = region_at(scene_, address).value_or(Region{.label = "memory"});
  finding.side.access = {address, is_write};
  finding.other.value().access = {address, before.accesses.writes.contains(address)};
  finding.place = region.place_at(address);
  finding.details = {fmt::format("it {} {} before it waits for the launch that it depends on",
                                 is_write ? "writes" : "reads", region.text()),
                     "that launch lets it start early, and may not be done with that memory",
                     "call cudaGridDependencySynchronize before the access"};
  findings_.add(std::move(finding));
}

}  // namespace reprise::checking
