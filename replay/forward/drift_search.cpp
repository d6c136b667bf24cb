#include "replay/forward/drift_search.hpp"

#include "replay/forward/logged_operations.hpp"

namespace reprise::replay {

// What each of the first launches changed among the sources, with the operations since the launch before it. Those that
// are known to vary do not run, since they would hide another in the same chunk.
std::vector<DriftSearch::Traced> DriftSearch::trace(const Dependencies::Places& sources, std::uint64_t launches,
                                                    std::optional<std::uint32_t> seed) {
  intervals_.rewind();
  std::vector<Traced> traced;
  Interval unused;
  AffectedMemory affected{flow_.operations(), varying_};
  IntervalPlayer::Pass pass = pass_over(affected, 0);
  pass.goes_past_drift = true;
  pass.run_launch = [&] {
    Traced& own =
        traced.emplace_back(Traced{cursor_.launch().number, {cursor_.launch().kernel, cursor_.launch().site}, {}, {}});
    if (affected.affects_operation_at(cursor_.line())) return traced.size() < launches;
    player_.launch(seed);
    player_.finish();
    std::map<std::uint32_t, std::vector<capture::ChunkChange>> changes;
    for (const capture::ChunkChange& change : memory_.rescan())
      if (const auto source = sources.find(change.allocation);
          source != sources.end() && source->second >= cursor_.line())
        changes[change.allocation].push_back(change);
    for (auto& [id, chunks] : changes) {
      std::ranges::sort(chunks, {}, &capture::ChunkChange::chunk);
      own.changes[id] = hash_bytes(std::as_bytes(std::span{chunks}));
      own.not_given[id] = cursor_.memory().find(id)->extent();
    }
    const auto operation =
        std::ranges::lower_bound(flow_.operations(), cursor_.line(), {}, &Dependencies::Operation::place);
    if (!cursor_.launch().collective)
      for (const std::uint32_t id : operation->allocations) own.not_given.erase(id);
    return traced.size() < launches;
  };
  intervals_.play(unused, pass);
  return traced;
}

// A scan after each launch is dear, and the first is often early, so the search widens by steps.
std::optional<DriftSearch::Traced> DriftSearch::first_varying_launch(const Dependencies::Places& sources,
                                                                     std::uint64_t launches) {
  constexpr std::uint32_t kOtherRuns = 4;
  for (std::uint64_t tried = 0; tried < launches;) {
    tried = std::min(launches, std::max<std::uint64_t>(1024, 8 * tried));
    std::vector<Traced> common = trace(sources, tried, {});
    std::optional<Traced> first;
    for (std::uint32_t run = 0; run < kOtherRuns && !common.empty(); ++run) {
      const std::vector<Traced> other = trace(sources, common.size(), run % 2 == 1 ? std::optional{run} : std::nullopt);
      const auto [ours, theirs] = std::ranges::mismatch(common, other, {}, &Traced::changes, &Traced::changes);
      if (ours == common.end() || theirs == other.end()) continue;
      first = *ours;
      std::erase_if(first->not_given, [&, &other_changes = theirs->changes](const auto& entry) {
        const auto same = other_changes.find(entry.first);
        return same != other_changes.end() && same->second == first->changes.at(entry.first);
      });
      common.erase(ours, common.end());
    }
    if (first) return first;
  }
  return std::nullopt;
}

IntervalPlayer::Pass DriftSearch::pass_over(AffectedMemory& affected, std::uint64_t leftovers) {
  IntervalPlayer::Pass pass{[this] { return player_.launch(), true; }};
  pass.follow = [this, &affected, leftovers](const capture::Record& record) {
    const auto* readback = std::get_if<capture::Readback>(&record);
    readback_ = readback != nullptr ? std::optional{*readback} : std::nullopt;
    for (const auto [start, end] : affected.advance(cursor_.line()))
      player_.copy({.name = {}, .address = start, .size = end - start, .value = leftovers});
    return true;
  };
  pass.is_left_out = [&affected](capture::AddressRange range) { return affected.overlaps(range); };
  return pass;
}

// They are those of an output, or of one chunk of the checkpoint.
DriftSearch::Differing DriftSearch::differing_in(const ByteSet& bytes) {
  const std::uint64_t start = bytes.first();
  if (!readback_) {
    const capture::Allocation& allocation = *cursor_.memory().holding(start);
    const auto chunk = static_cast<std::uint32_t>((start - allocation.address) / kChunkSize);
    return {{{cursor_.line(), start, 0}, memory_.hash({allocation.id, chunk})}};
  }
  Differing differing;
  const std::vector<Hash> hashes = hash_chunks(player_.read(*readback_));
  for (std::size_t i = 0; i < hashes.size(); ++i)
    if (hashes[i] != readback_->chunks[i]) differing[{cursor_.line(), start, i}] = hashes[i];
  return differing;
}

DriftSearch::Interval DriftSearch::compare(Interval interval, std::uint64_t leftovers,
                                           const std::function<bool(Differing)>& is_excused) {
  AffectedMemory affected{flow_.operations(), varying_};
  IntervalPlayer::Pass pass = pass_over(affected, leftovers);
  if (is_excused) pass.is_excused = [&](const ByteSet& bytes) { return is_excused(differing_in(bytes)); };
  intervals_.rewind();
  intervals_.play(interval, pass);
  return interval;
}

// A new tensor may lie over an old one that varied, and keep some of its bytes. So a difference is excused if it
// changes with those bytes, and only with them.
DriftSearch::Interval DriftSearch::compare_the_rest(const Interval& fresh) {
  constexpr std::uint64_t kLargeNumbers = 0x4747474747474747;
  if (AffectedMemory{flow_.operations(), varying_}.advance(UINT64_MAX).empty()) return compare(fresh, 0, {});
  Differing with_zeros;
  Differing with_large;
  Interval first = compare(fresh, 0, [&](Differing some) { return with_zeros.merge(some), true; });
  if (with_zeros.empty()) return first;
  compare(fresh, kLargeNumbers, [&](Differing some) { return with_large.merge(some), true; });
  return compare(fresh, 0, [&](const Differing& some) {
    return std::ranges::all_of(some, [&](const auto& chunk) {
      const auto& [key, hash] = chunk;
      return with_zeros.contains(key) && with_zeros.at(key) == hash && with_large.contains(key) &&
             with_large.at(key) != hash;
    });
  });
}

// Each difference needs a varying launch that leads to it. Then the interval is compared again without what depends on
// the launches of that kernel at that site, so that one atomic sum does not excuse a race elsewhere.
void DriftSearch::explain(Interval& interval) {
  const std::string first_reason = interval.reason;
  const Interval fresh{interval.process, interval.number, interval.first_launch, interval.launches};
  std::vector<std::uint64_t> launches;
  while (interval.outcome == Interval::Outcome::drifted) {
    const IntervalPlayer::Difference difference = intervals_.difference().value();
    const auto last = intervals_.last_launch();
    const std::uint64_t earlier = last ? *last + 1 - interval.first_launch : 0;
    flow_ = Dependencies{logged_operations(cursor_, memory_, intervals_)};
    const auto varying = first_varying_launch(flow_.sources_of(difference.allocation, difference.place), earlier);
    if (!varying) {
      interval.reason += ", and no launch that leads there was seen to vary" + difference.hint;
      return;
    }
    launches.push_back(varying->launch);
    const auto [origin, is_new] = varying_.try_emplace(varying->origin);
    if (!is_new) return;  // a collective, whose results are inputs
    for (const auto& [id, extent] : varying->not_given) origin->second.push_back(extent);
    interval = compare_the_rest(fresh);
  }
  if (interval.outcome == Interval::Outcome::skipped) interval.gap = interval.reason;
  interval.outcome = Interval::Outcome::drifted;
  interval.reason = first_reason;
  interval.varying_launches = std::move(launches);
}

}  // namespace reprise::replay
