#include "diff/timeline/data_flow.hpp"

#include <algorithm>
#include <boost/icl/interval_map.hpp>

namespace reprise::diff {
namespace {

using Flaw = DataFlow::Flaw;
using Write = DataFlow::Write;

// The last write to each byte.
class LastWrites {
 public:
  void clear() { by_range_.clear(); }

  void add(const Write& write) {
    const Range range{write.start, write.end};
    // A launch may have left gaps, in which a flawed copy or memset still shows.
    std::vector<std::pair<Range, Last>> kept;
    for (auto [at, end] = by_range_.equal_range(range); at != end && !write.leaves_equal; ++at)
      if (at->second.write->flaw > Flaw::place) kept.emplace_back(at->first & range, Last{at->second.write, true});
    by_range_.set({range, Last{&write}});
    for (const auto& part : kept) by_range_.set(part);
  }

  template <class Test>
  std::optional<Write> find(std::uint64_t start, std::uint64_t stop, const Test& test) const {
    for (auto [at, end] = by_range_.equal_range({start, stop}); at != end; ++at) {
      Write found = *at->second.write;
      found.leaves_equal &= !at->second.may_be_overwritten;
      if (test(found)) return found;
    }
    return std::nullopt;
  }

 private:
  struct Last {
    const Write* write = nullptr;
    bool may_be_overwritten = false;
    bool operator==(const Last&) const = default;
  };
  using Range = boost::icl::right_open_interval<std::uint64_t>;

  boost::icl::interval_map<std::uint64_t, Last, boost::icl::partial_absorber, std::less, boost::icl::inplace_identity,
                           boost::icl::inter_section, Range>
      by_range_;
};

// A memset shows wherever a launch left bytes as they were, and is the same all over.
bool is_within_memset(const Timeline& timeline, const Write& write, const Transfer& ours, const Transfer& theirs) {
  const Work& work = timeline.work[write.work];
  if (work.kernel != nullptr) return false;
  const Transfer& fill = timeline.transfer_of(work);
  const std::uint64_t start = theirs.from.address - write.shift;
  return fill.is_memset && fill.rows == 0 && start >= fill.to.address &&
         start + theirs.source_size <= fill.to.address + fill.size &&
         (start - ours.from.address) % sizeof(std::uint32_t) == 0;
}

WorkDiff describe_flaw(const Timelines& runs, std::size_t run, const Write& write, std::string_view reader) {
  constexpr std::array kFlaws{"which lies elsewhere for the other run's copy",
                              "which the other run writes to another place", "which the other run does not do",
                              "which is of another size or shape in the other run",
                              "which writes another value in the other run"};
  const Timeline& timeline = *runs.at(run);
  const auto level = write.flaw == Flaw::absence ? WorkDiff::Level::skipped
                     : write.flaw > Flaw::absence && write.leaves_equal && !write.host_sees &&
                             !(timeline.has_several_threads && timeline.work[write.work].lane == kNone)
                         ? WorkDiff::Level::different
                         : WorkDiff::Level::undecided;
  return {level,
          fmt::format("in the {} run, {} the output of {}, {}", kRunNames.at(run), reader,
                      timeline.describe(write.work), kFlaws.at(static_cast<std::size_t>(write.flaw))),
          run == 0 ? write.work : timeline.work[write.work].twin};
}

}  // namespace

DataFlow::DataFlow(const Timelines& runs, bool judges_transfers) : runs_{runs}, judges_transfers_{judges_transfers} {
  for (const std::size_t run : {0, 1}) {
    is_compared_.at(run).resize(runs_.at(run)->work.size());
    for (std::uint32_t place = 0; place < runs_.at(run)->work.size(); ++place)
      if (runs_.at(run)->work[place].kernel == nullptr) add_transfer(run, place);
  }
}

void DataFlow::add_transfer(std::size_t run, std::uint32_t place) {
  const Timeline& other = *runs_.at(1 - run);
  const Work& work = runs_.at(run)->work[place];
  const Transfer& ours = runs_.at(run)->transfer_of(work);
  if (!ours.is_compared || ours.is_joined) return;
  const auto add = [&](std::uint64_t from, std::uint64_t to, std::uint64_t shift, Flaw flaw) {
    if (!ours.to.is_on_device() || from >= to) return;
    const bool is_other_offset =
        work.twin != kNone && ours.to.offset != other.transfer_of(other.work[work.twin]).to.offset;
    writes_.at(run).push_back({place, ours.to.address + from, ours.to.address + to, shift, ours.to.allocation, flaw,
                               ours.to.is_shared && (flaw > Flaw::place || is_other_offset)});
    if (flaw != Flaw::none) watched_.at(run).insert(ours.to.allocation);
  };
  if (work.twin == kNone) return add(0, ours.size, 0, Flaw::absence);

  const Transfer& theirs = other.transfer_of(other.work[work.twin]);
  const bool has_details = runs_[0]->has_details && runs_[1]->has_details;
  const std::uint64_t shift = theirs.to.address - ours.to.address;
  add(0, std::min(ours.size, theirs.size), shift,
      has_details && ours.value != theirs.value ? Flaw::value
      : has_details && ours.rows != theirs.rows ? Flaw::size
      : ours.to.is_same_place(theirs.to)        ? Flaw::none
                                                : Flaw::place);
  // A copy from the GPU has been reported for its size already.
  if (!ours.from.is_on_device()) add(theirs.size, ours.size, shift, Flaw::size);
  if (!ours.from.is_same_place(theirs.from)) watched_.at(run).insert(ours.from.allocation);
  if (run == 0 && ours.from.is_on_device()) read_shifts_.insert(theirs.from.address - ours.from.address);
}

void DataFlow::add(Alignment::Step step, const LaunchPair& pair, const OutputComparison& outputs) {
  const std::array places{step.first, step.second};
  is_compared_[0][step.first] = is_compared_[1][step.second] = true;
  for (const std::size_t run : {0, 1}) {
    const LaunchBuffers& side = run == 0 ? pair.first : pair.second;
    for (const auto& [key, pieces] : side.touched()) {
      const Buffer& buffer = pieces[0].buffer;
      const auto shift = outputs.shift_of(pair, side, buffer);
      const capture::Allocation* theirs =
          shift ? pair.other_than(side).cursor().memory().holding(buffer.start() + *shift) : nullptr;
      if (theirs == nullptr) continue;
      const bool is_other_offset = *shift != theirs->address - buffer.allocation->address;
      const bool is_displaced = is_other_offset || theirs->id != buffer.allocation->id;
      if (!is_displaced && !watched_.at(run).contains(theirs->id) && !watched_.at(1 - run).contains(theirs->id))
        continue;
      const auto extent = side.written_extent(buffer);
      if (!extent) continue;
      const bool is_unexplained = is_displaced && !pair.may_move() && buffer.allocation->name.empty();
      if (is_unexplained) unexplained_moves_.try_emplace(run == 0 ? *shift : 0 - *shift, step.first);
      const auto is_equal = [&](const Piece& piece) {
        return side.cursor().hash_after(piece.chunk.allocation, piece.chunk.chunk) ==
               pair.other_than(side).cursor().hash_after(theirs->id, piece.chunk.chunk);
      };
      // What one run found in place already, it did not change. So each run's writes count for both.
      Write write{places.at(run),
                  extent->start,
                  extent->end,
                  *shift,
                  buffer.allocation->id,
                  is_displaced ? Flaw::place : Flaw::none,
                  is_shared(theirs->kind) && (is_other_offset || is_unexplained),
                  !is_other_offset && std::ranges::all_of(pieces, is_equal)};
      writes_.at(run).push_back(write);
      watched_.at(run).insert(write.allocation);
      std::tie(write.work, write.start, write.end, write.shift, write.allocation) =
          std::tuple{places.at(1 - run), write.start + *shift, write.end + *shift, 0 - *shift, theirs->id};
      writes_.at(1 - run).push_back(write);
      watched_.at(1 - run).insert(write.allocation);
    }
  }
  if (unexplained_moves_.empty()) return;
  for (const capture::ArgumentPointer& pointer : pair.first.pointers())
    if (const capture::ArgumentPointer* twin = pair.twin(pair.first, pointer);
        twin != nullptr && unexplained_moves_.contains(twin->value - pointer.value) &&
        !pair.first.is_written(pair.first.buffer_of(pointer)).value_or(false) &&
        !pair.second.is_written(pair.second.buffer_of(*twin)).value_or(false))
      read_shifts_.insert(twin->value - pointer.value);
}

bool DataFlow::reads_accepted(std::uint32_t copy) const {
  std::array<std::uint64_t, 2> sources{};
  std::array<std::uint64_t, 2> views{};
  for (const std::size_t run : {0, 1}) {
    const std::uint32_t place = run == 0 ? copy : runs_[0]->work[copy].twin;
    const BlockUses& uses = runs_.at(run)->blocks;
    if (uses.blocks_of(place).empty()) return false;
    sources.at(run) = uses.blocks_of(place)[0];
    views.at(run) = uses.life_of(sources.at(run)).use_from(place)->view;
  }
  return views[0] == views[1] && accepted_.contains(sources);
}

void DataFlow::follow(std::size_t run, const WorkDiffs& report) const {
  const Timeline& timeline = *runs_.at(run);
  const Timeline& other = *runs_.at(1 - run);
  const auto counts = [&](const Write& one) { return judges_transfers_ || timeline.work[one.work].kernel != nullptr; };
  LastWrites last;
  auto write = writes_.at(run).begin();
  for (std::uint32_t place = 0; place < timeline.work.size(); ++place) {
    const Work& work = timeline.work[place];
    const Transfer* ours = work.kernel == nullptr ? &timeline.transfer_of(work) : nullptr;
    // What was not compared may have written anything.
    if (ours != nullptr ? !ours->is_compared : !is_compared_.at(run)[place]) last.clear();
    if (ours != nullptr && work.twin != kNone && ours->from.is_on_device() &&
        !reads_accepted(run == 0 ? place : work.twin)) {
      const Transfer& theirs = other.transfer_of(other.work[work.twin]);
      const auto disagrees = [&](const Write& one) {
        return counts(one) && one.allocation == ours->from.allocation &&
               (one.flaw > Flaw::place || (one.shift != theirs.from.address - ours->from.address &&
                                           !is_within_memset(timeline, one, *ours, theirs) &&
                                           (one.flaw == Flaw::place || !ours->from.is_same_place(theirs.from))));
      };
      const std::uint64_t size = std::min(ours->source_size, theirs.source_size);
      if (const auto flawed = last.find(ours->from.address, ours->from.address + size, disagrees))
        report(describe_flaw(runs_, run, *flawed, timeline.describe(place) + " reads"));
    }
    for (; write != writes_.at(run).end() && write->work == place; ++write)
      if (watched_.at(run).contains(write->allocation)) last.add(*write);
  }
  if (const auto seen = last.find(0, UINT64_MAX, [&](const Write& one) { return one.host_sees && counts(one); }))
    report(describe_flaw(runs_, run, *seen, "the host can read"));
}

void DataFlow::finish(const WorkDiffs& report) {
  // Both runs may show the same flaw.
  std::unordered_set<std::uint32_t> subjects;
  const auto report_once = [&](WorkDiff found) {
    if (found.subject == kNone || subjects.insert(found.subject).second) report(std::move(found));
  };
  for (const std::size_t run : {0, 1}) {
    if (watched_.at(run).empty()) continue;
    std::ranges::stable_sort(writes_.at(run), {}, &Write::work);
    follow(run, report_once);
  }
  // Whoever is given a buffer by an allocator also reads it there.
  for (const auto& [shift, launch] : unexplained_moves_)
    if (!read_shifts_.contains(shift))
      report_once({WorkDiff::Level::undecided,
                   fmt::format("{} of the first run writes to another place in the second, although the runs had "
                               "allocated alike, and nothing reads it there",
                               runs_[0]->describe(launch)),
                   launch});
}

}  // namespace reprise::diff
