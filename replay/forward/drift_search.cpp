#include "replay/forward/drift_search.hpp"

#include "capture/memory/arguments.hpp"

namespace reprise::replay {

bool DriftSearch::still_holds(const capture::Allocation& allocation, const capture::Readback& input) const {
  if (memory_.held().find(allocation.id) == nullptr || input.size() != allocation.size) return false;
  for (std::uint32_t chunk = 0; capture::chunk_offset(chunk) < allocation.size; ++chunk)
    if (memory_.hash({allocation.id, chunk}) != (input.chunks.empty() ? Hash{} : input.chunks[chunk])) return false;
  return true;
}

// A module's variables would join all its launches, so those do not count that still hold what a checkpoint or an input
// gave them.
Dependencies DriftSearch::dependencies() {
  std::map<std::uint32_t, std::set<std::uint32_t>> variables;  // by module
  memory_.rescan();
  for (const ChunkKey key : memory_.stale_chunks())
    if (const auto module = cursor_.memory().find(key.allocation)->module) variables[*module].insert(key.allocation);

  std::vector<Dependencies::Operation> operations;
  const auto give = [&](std::uint64_t address) {
    if (const capture::Allocation* allocation = cursor_.memory().holding(address))
      operations.back().allocations.push_back(allocation->id);
  };
  intervals_.rewind();
  while (const auto record = intervals_.next()) {
    if (const auto* call = std::get_if<capture::Call>(&*record); call != nullptr && is_copy(*call) && call->source) {
      operations.push_back({cursor_.line(), {}, {}});
      give(call->address.value());
      give(*call->source);
    } else if (const auto* input = std::get_if<capture::Readback>(&*record); input != nullptr && !input->output) {
      const capture::Allocation* given = cursor_.memory().holding(input->address);
      if (given != nullptr && given->module && still_holds(*given, *input)) variables[*given->module].erase(given->id);
    } else if (const auto* launch = std::get_if<capture::Launch>(&*record); launch != nullptr && !launch->collective) {
      operations.push_back({cursor_.line(), launch->kernel, {}});
      capture::each_possible_pointer(launch->arguments, [&](std::size_t /*offset*/, std::uint64_t at) { give(at); });
      for (const capture::StoredNode& node : launch->nodes) {
        capture::each_possible_pointer(node.arguments, [&](std::size_t /*offset*/, std::uint64_t at) { give(at); });
        for (const capture::Call& copy : node.copies) give(copy.address.value()), give(copy.source.value_or(0));
      }
      if (const auto module = cursor_.process().kernel(*launch).module)
        std::ranges::copy(variables[*module], std::back_inserter(operations.back().allocations));
    }
  }
  return Dependencies{std::move(operations)};
}

// What each of the first launches changed among the sources, with the operations since the launch before it.
std::vector<DriftSearch::Traced> DriftSearch::trace(const Dependencies::Places& sources, std::uint64_t launches,
                                                    std::optional<std::uint32_t> seed) {
  intervals_.rewind();
  std::vector<Traced> traced;
  Interval unused;
  play(unused, [&] {
    player_.launch(seed);
    player_.finish();
    std::vector<capture::ChunkChange> changes = memory_.rescan();
    std::erase_if(changes, [&](const capture::ChunkChange& change) {
      const auto source = sources.find(change.allocation);
      return source == sources.end() || source->second < cursor_.line();
    });
    std::ranges::sort(changes, {}, [](const capture::ChunkChange& one) { return ChunkKey{one.allocation, one.chunk}; });
    traced.push_back({cursor_.launch().number, cursor_.launch().kernel, cursor_.line(),
                      hash_bytes(std::as_bytes(std::span{changes}))});
    return traced.size() < launches;
  });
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
      common.erase(ours, common.end());
    }
    if (first) return first;
  }
  return std::nullopt;
}

void DriftSearch::play(Interval& interval, std::function<bool()> run_launch) {
  IntervalPlayer::Pass pass{std::move(run_launch)};
  if (!varying_.empty())
    pass.is_left_out = [this](std::uint32_t id) { return varies_at(varying_, id, cursor_.line()); };
  intervals_.play(interval, pass);
}

// Each difference needs a varying launch that leads to it. Then the interval is compared again without what depends on
// that launch's kernel, so that one atomic sum does not excuse a race elsewhere.
void DriftSearch::explain(Interval& interval) {
  const std::string first_reason = interval.reason;
  const Interval fresh{interval.process, interval.number, interval.first_launch, interval.launches};
  std::vector<std::uint64_t> launches;
  std::set<std::uint32_t> kernels;
  while (interval.outcome == Interval::Outcome::drifted) {
    const IntervalPlayer::Difference difference = intervals_.difference().value();
    const auto last = intervals_.last_launch();
    const std::uint64_t earlier = last ? *last + 1 - interval.first_launch : 0;
    const Dependencies flow = dependencies();
    const auto varying = first_varying_launch(flow.sources_of(difference.allocation, difference.place), earlier);
    if (!varying) {
      interval.reason += ", and no launch that leads there was seen to vary" + difference.hint;
      return;
    }
    if (kernels.insert(varying->kernel).second) launches.push_back(varying->launch);
    varying_[difference.allocation] = varying->place;
    flow.spread(varying_, kernels);
    intervals_.rewind();
    Interval again = fresh;
    play(again, [&] { return player_.launch(), true; });
    interval = std::move(again);
  }
  if (interval.outcome == Interval::Outcome::skipped) interval.gap = interval.reason;
  interval.outcome = Interval::Outcome::drifted;
  interval.reason = first_reason;
  interval.varying_launches = std::move(launches);
}

}  // namespace reprise::replay
