#include "replay/trace/experimenter.hpp"

#include "base/log.hpp"

namespace reprise::replay {
namespace {

using checking::Variation;
using trace::SpanWork;

bool is_cooperative(const capture::Launch& launch) {
  return std::ranges::count(launch.attributes, std::uint32_t{CU_LAUNCH_ATTRIBUTE_COOPERATIVE},
                            &capture::LaunchAttribute::id) != 0;
}

constexpr std::uint64_t kLargeNumbers = 0x4747474747474747;

// TMA stores whole units of 16 bytes.
ByteSet tma_units_of(const ByteSet& bytes) {
  std::vector<ByteSet::Step> steps = bytes.steps();
  for (ByteSet::Step& step : steps)
    for (std::uint64_t unit = 0xffff; unit != 0; unit <<= 16) step.mask |= (step.mask & unit) != 0 ? unit : 0;
  return ByteSet::of_steps(steps);
}

}  // namespace

Experimenter::Experimenter(ReplayContext& context, LogPlayer& player, TraceMemory& memory, AccessMarks& marks,
                           Tracer& tracer, std::vector<FatalExperiment> fatal)
    : cursor_{context.cursor},
      gpu_{context.gpu},
      player_{player},
      memory_{memory},
      marks_{marks},
      tracer_{tracer},
      fatal_{std::move(fatal)} {}

void Experimenter::update_copy() {
  player_.finish();
  result_.drop(written_);
  const ByteSet mapped = memory_.mapped();
  before_.drop(pages_ - mapped);
  const ByteSet stale = pages_of(std::exchange(touched_, {})) | std::exchange(written_, {}) | (mapped - pages_);
  before_.save(std::exchange(touches_all_, false) ? mapped : stale & mapped);
  pages_ = mapped;
}

// A dependent launch would not wait for reprise's own kernels.
void Experimenter::run_plain(std::optional<std::uint32_t> seed) {
  gpu_.synchronize("restore memory");
  player_.run({.seed = seed});
  player_.finish();
}

bool Experimenter::try_experiment(const std::function<void()>& run) {
  const FatalExperiment experiment{cursor_.launch().number, experiments_++};
  if (std::ranges::count(fatal_, experiment) != 0) return false;
  try {
    run();
  } catch (const LogPlayer::Stuck&) {
    throw Fatal{experiment};
  }
  return true;
}

// Returns the pages in which it has marked something new.
ByteSet Experimenter::mark_changes(const ByteSet& scope, SpanWork work) {
  const std::vector<std::uint64_t> pages = (scope & pages_).units(kPage);
  std::vector<ByteSet> sets;
  sets.reserve(pages.size());
  for (const std::uint64_t page : pages) sets.push_back(scope & ByteSet::of_range(page, kPage));
  const std::vector<trace::Group> groups = before_.compare(sets, work);
  ByteSet changed;
  for (std::size_t i = 0; i < pages.size(); ++i) changed.add(pages[i], groups[i].was_unmarked != 0 ? kPage : 0);
  return changed;
}

bool Experimenter::has_missed_writes() {
  if (touches_all_) return false;
  update_copy();
  return before_.compare({&pages_, 1}, SpanWork::measure)[0].differs != 0;
}

// Kernels read their arguments, literals and the like in memory of the driver's, and a grid's barrier lies there.
void Experimenter::leave_out_foreign(checking::Observation& seen) const {
  checking::Accesses& accesses = seen.accesses;
  seen.wild = accesses.all() & memory_.own();
  const ByteSet known = pages_ | seen.wild;
  if (const ByteSet foreign = accesses.writes - known;
      !foreign.empty() && seen.incomplete.empty() && !is_cooperative(cursor_.launch())) {
    log_debug("launch {} writes {} bytes from {:#x} on", cursor_.launch().number, foreign.size(), foreign.first());
    seen.incomplete = "it writes memory that the recording does not have";
  }
  for (ByteSet* set : {&accesses.reads, &accesses.writes, &accesses.atomics}) *set = *set & known;
}

ResultDifference Experimenter::difference(const ByteSet& within, bool may_round) {
  return compare_result(cursor_, result_, marks_, within & pages_, may_round);
}

// No patch is called for a store by TMA or to a surface, and such a store may leave a byte as it was. But it cannot
// also leave the inverse of that byte as it was.
ResultDifference Experimenter::find_unseen_writes(checking::Observation& seen, const ByteSet& given,
                                                  const ByteSet& changed) {
  checking::Accesses& accesses = seen.accesses;
  // What is read in part and has not changed is an input, and may hold the tensor maps of the stores.
  ByteSet inverted = changed;
  for (const checking::Region& region : checking::regions_of(cursor_, given & pages_))
    if (const ByteSet bytes = region.bytes(); !bytes.overlaps(accesses.reads) || bytes.overlaps(changed))
      inverted |= bytes & given;
  inverted = (inverted & pages_) - accesses.all();

  const bool has_run = try_experiment([&] {
    before_.invert(inverted);
    run_plain();
    mark_changes(inverted, SpanWork::mark_inverted);
  });
  const std::optional<checking::Accesses> marked = marks_.collect();
  if (has_run && marked) {
    accesses.writes |= marked->writes & pages_;
    // What it reads is not inverted, so a store there that changes nothing shows only by its neighbours.
    accesses.writes |= tma_units_of(accesses.writes - traced_writes_) & accesses.reads;
    before_.invert(inverted - accesses.writes);
    written_ |= pages_of(accesses.writes) & pages_;
    if (ResultDifference same = difference(accesses.writes, true); same.variation <= Variation::rounding) return same;
  }

  before_.restore(written_ | pages_of(inverted));
  run_plain();
  ResultDifference again = difference(written_, true);
  if (!has_run || !marked) accesses.writes |= marked ? marked->writes & pages_ : changed;
  if (has_run && marked && tracer_.instructions().reduces_by_tma) {
    // Adding a zero changes nothing.
    accesses.writes |= tma_units_of(accesses.writes - traced_writes_) & given & pages_;
    accesses.atomics |= accesses.writes - traced_writes_;
    accesses.reads |= accesses.atomics;
  } else if (seen.incomplete.empty()) {
    seen.incomplete = "it reads or writes memory in a way that the Sanitizer API does not report";
  }
  return again;
}

void Experimenter::keep_result() {
  if (!std::exchange(has_result_, true)) result_.save(written_);
}

// Patches change a kernel's timing so much that the traced run tells little by itself.
void Experimenter::find_variation(checking::Observation& seen, const ResultDifference& from_trace, int runs) {
  constexpr int kMostRuns = 8;
  const bool trace_differs = from_trace.variation == Variation::large;
  seen.variation = trace_differs ? Variation::unclear : from_trace.variation;
  seen.varying = from_trace.bytes;
  for (int run = 0; run < (trace_differs ? kMostRuns : runs); ++run) {
    keep_result();
    before_.restore(written_);
    run_plain(run % 2 == 0 ? std::optional<std::uint32_t>{run + 1} : std::nullopt);
    const ResultDifference other = difference(written_, true);
    seen.variation = std::max(seen.variation, other.variation);
    if (other.variation != Variation::large) continue;
    seen.varying = other.bytes;
    const auto is_of_floats = [](const checking::Region& region) { return region.type && is_floating(*region.type); };
    if ((seen.varying - seen.accesses.atomics).empty() &&
        std::ranges::all_of(checking::regions_of(cursor_, seen.varying), is_of_floats))
      seen.variation = Variation::unclear;
    return;
  }
}

bool Experimenter::reorder_halves(checking::Observation& seen, unsigned split_bit, const ByteSet& shared) {
  const bool has_atomics = tracer_.instructions().has_atomics;
  for (const unsigned first : {0U, 1U}) {
    bool is_apart = true;
    const std::optional<ByteSet> changes = changes_by({}, has_atomics, [&] {
      const std::optional<ByteSet> early = tracer_.trace_half(split_bit, first);
      const std::optional<ByteSet> late = tracer_.trace_half(split_bit, 1 - first);
      is_apart = early && late;
      return is_apart ? (*early | *late) - writes_ : ByteSet{};
    });
    if (!is_apart || !changes) {
      if (seen.incomplete.empty()) seen.incomplete = "its blocks share memory, and cannot be run in another order";
      return false;
    }
    if (changes->empty()) continue;
    // The atomics alone may explain it, as with a float sum that cancels.
    const bool is_clear = !has_atomics || seen.variation == Variation::large;
    if (seen.variation <= Variation::rounding) seen.varying = *changes;
    seen.variation = is_clear ? Variation::large : Variation::unclear;
    // Some overlaps are harmless, as where a block stores what was there, so the report needs the likeliest.
    seen.between_blocks = shared;
    const ByteSet changed = compare_result(cursor_, before_, marks_, shared, false).bytes;
    for (const ByteSet& likely : {*changes, changed, seen.accesses.reads})
      if (seen.between_blocks.overlaps(likely)) seen.between_blocks = seen.between_blocks & likely;
    return false;
  }
  return true;
}

// A GPU tends to run blocks in the same order each time, so replays can agree in spite of a race between them. But any
// order is allowed, unless the blocks wait for each other. Any two blocks differ in some bit of their indices.
void Experimenter::reorder_blocks(checking::Observation& seen) {
  ByteSet shared = std::exchange(seen.between_blocks, {});
  if (tracer_.instructions().orders_blocks || is_cooperative(cursor_.launch())) return;
  for (unsigned bits = tracer_.doubted_bits() | 1; bits != 0; bits &= bits - 1) {
    const unsigned bit = std::countr_zero(bits);
    bool is_known = bit == 0;
    const auto trace_again = [&] {
      checking::Observation split = tracer_.trace(bit);
      shared = std::move(split.between_blocks);
      is_known = split.has_reads;
      return split.accesses.writes - writes_;
    };
    if (!is_known) changes_by({}, true, trace_again);
    if (!is_known) {
      if (seen.incomplete.empty()) seen.incomplete = "its blocks may share memory, and could not be traced again";
      return;
    }
    if (shared.overlaps(pages_) && !reorder_halves(seen, bit, shared & pages_)) return;
  }
}

checking::Observation Experimenter::observe(const ByteSet& given, bool doubts_trace) {
  update_copy();
  has_result_ = false;
  experiments_ = 0;
  checking::Observation seen = tracer_.trace();
  leave_out_foreign(seen);
  traced_writes_ = seen.accesses.writes;

  // The trace is checked against the bytes that changed: everywhere at a kernel's first launch, and later where that
  // has shown the need.
  KernelHistory& history = kernels_[cursor_.launch().kernel];
  const image::Instructions code = tracer_.instructions();
  history.has_unseen_writes |= doubts_trace || code.stores_by_tma || code.reduces_by_tma || code.writes_surfaces;
  const bool is_first = history.launches++ == 0;
  const ByteSet reached = given | seen.accesses.reads;
  const ByteSet scope = !seen.has_reads || history.writes_elsewhere || (is_first && !memory_.uses_host()) ? pages_
                        : is_first || history.has_unseen_writes                                           ? reached
                                                                                                          : ByteSet{};
  const ByteSet changed = mark_changes(scope, seen.has_reads ? SpanWork::mark : SpanWork::mark_roughly);
  history.has_unseen_writes |= !changed.empty();
  history.writes_elsewhere |= !(changed - pages_of(reached)).empty();
  if (!seen.has_reads)
    seen.accesses.writes = marks_.collect().value_or(checking::Accesses{.writes = changed & given}).writes;

  written_ = (pages_of(seen.accesses.writes) & pages_) | changed;
  result_.save(written_);
  before_.restore(written_);
  ResultDifference from_trace;
  if (seen.has_reads && history.has_unseen_writes) {
    from_trace = find_unseen_writes(seen, given, changed & (history.writes_elsewhere ? pages_ : reached));
  } else {
    run_plain();
    from_trace = difference(written_, true);
  }
  find_variation(seen, from_trace, is_first ? 1 : 0);
  writes_ = seen.accesses.writes;
  has_reads_ = seen.has_reads;
  may_round_ = seen.variation != Variation::none || !seen.accesses.atomics.empty();
  reorder_blocks(seen);
  return seen;
}

void Experimenter::again(const std::function<void()>& run) {
  keep_result();
  before_.restore(written_);
  run();
  result_.restore(written_);
}

// `run` gives what it has written besides the launch's usual writes.
std::optional<ByteSet> Experimenter::changes_by(const ByteSet& spoilt, bool may_round,
                                                const std::function<ByteSet()>& run) {
  ByteSet changes;
  const auto experiment = [&] {
    const ByteSet others = run() & pages_;
    changes = difference(writes_, may_round).bytes | others;
    before_.restore((pages_of(spoilt | others) & pages_) - written_);
  };
  return try_experiment([&] { again(experiment); }) ? std::optional{std::move(changes)} : std::nullopt;
}

// A NaN spreads through arithmetic, a large number through a maximum, and a zero turns a flag off. Each run is traced,
// since a poisoned index may send a store anywhere.
checking::Experiments::Influence Experimenter::poison(const ByteSet& bytes, const ByteSet& indices) {
  constexpr std::array<std::uint64_t, 3> kWords{0, ~std::uint64_t{0}, kLargeNumbers};
  Influence influence;
  const ByteSet mapped = bytes & pages_;
  for (const std::uint64_t word : kWords) {
    const ByteSet spoilt = word == 0 ? mapped : mapped - indices;
    if (spoilt.empty() || !has_reads_) continue;
    const std::optional<ByteSet> changes = changes_by(spoilt, may_round_, [&] {
      before_.fill(spoilt, word);
      return tracer_.trace().accesses.writes - writes_;
    });
    if (!changes) return {.fails = true};
    influence.changes |= *changes;
  }
  log_debug("launch {}: poison in {} bytes changes {}", cursor_.launch().number, mapped.size(),
            influence.changes.size());
  return influence;
}

bool Experimenter::only_moves(const ByteSet& bytes, const ByteSet& changes) {
  constexpr std::byte kMark{0x47};
  bool has_only_marks = true;
  const auto experiment = [&] {
    before_.fill(bytes & pages_, kLargeNumbers);
    run_plain();
    Bytes held(kPage);
    for (const std::uint64_t page : changes.units(kPage)) {
      memory_.download(held, page);
      (changes & ByteSet::of_range(page, kPage)).each_range([&](std::uint64_t start, std::uint64_t size) {
        has_only_marks &= std::cmp_equal(std::ranges::count(std::span{held}.subspan(start - page, size), kMark), size);
      });
    }
    before_.restore((pages_of(bytes) & pages_) - written_);
  };
  return (changes - writes_).empty() && try_experiment([&] { again(experiment); }) && has_only_marks;
}

checking::Experiments::Influence Experimenter::overlap(const ByteSet& late, const ByteSet& stale) {
  for (const std::uint64_t word : {std::uint64_t{0}, ~std::uint64_t{0}}) {
    const std::optional<ByteSet> changes = changes_by(late, may_round_, [&] {
      before_.fill(stale & pages_, word);
      gpu_.synchronize("restore memory");
      player_.run({.starts_early_behind = [&] { before_.restore_late(late & pages_); }});
      player_.finish();
      gpu_.synchronize("run a dependent launch");
      return ByteSet{};
    });
    if (!changes || !changes->empty()) return {changes.value_or(ByteSet{}), !changes};
  }
  return {};
}

std::vector<std::uint64_t> Experimenter::pointers_in(const ByteSet& bytes) {
  constexpr std::uint64_t kPiece = 64 << 10;
  constexpr std::size_t kMostPieces = 4096;
  std::vector<std::uint64_t> pieces = (bytes & pages_).units(kPiece);
  pieces.resize(std::min(pieces.size(), kMostPieces));
  const auto [lowest, highest] = cursor_.memory().bounds();
  std::vector<std::uint64_t> pointers;
  for (const std::uint64_t piece : pieces) {
    const Bytes held = before_.read(piece, kPiece);
    for (std::uint64_t at = 0; at < kPiece; at += sizeof(std::uint64_t))
      if (const auto word = load<std::uint64_t>(held, at);
          word >= lowest && word <= highest && bytes.contains(piece + at))
        pointers.push_back(word);
  }
  return pointers;
}

Bytes Experimenter::result_with(const ByteSet& changed, std::uint64_t word, std::uint64_t address, std::uint64_t size) {
  Bytes result(size);
  const auto experiment = [&] {
    before_.fill(changed & pages_, word);
    run_plain();
    memory_.download(result, address);
    before_.restore((pages_of(changed) & pages_) - written_);
  };
  if (!try_experiment([&] { again(experiment); })) result.clear();
  return result;
}

}  // namespace reprise::replay
