#include "diff/timeline/work_diff.hpp"

#include <algorithm>

#include "base/quantity.hpp"

namespace reprise::diff {
namespace {

// Places in each of the two timelines, in order.
using Transfers = std::array<std::deque<std::uint32_t>, 2>;

std::uint64_t direction_of(const Transfer& transfer) {
  return 4 * transfer.is_memset + 2 * transfer.to.is_on_device() + transfer.from.is_on_device();
}

class TransferPairing {
 public:
  TransferPairing(const Timelines& runs, const Alignment& alignment, const WorkDiffs& report)
      : runs_{runs},
        alignment_{alignment},
        report_{report},
        has_details_{runs[0]->has_details && runs[1]->has_details},
        has_several_threads_{runs[0]->has_several_threads || runs[1]->has_several_threads} {}

  void run() {
    const auto at_place = [&](const Transfer& one) {
      return Key{direction_of(one),   one.size,       rows_of(one), one.to.allocation, one.to.offset,
                 one.from.allocation, one.from.offset};
    };
    const auto with_source = [&](const Transfer& one) {
      return Key{direction_of(one), one.size, rows_of(one), one.source_hash, has_details_ ? one.value : 0};
    };
    const auto anywhere = [&](const Transfer& one) { return Key{direction_of(one), one.size, rows_of(one)}; };
    std::map<std::pair<std::uint32_t, std::uint32_t>, Transfers> groups = group();
    const bool has_blocks = !runs_[0]->blocks.empty() && !runs_[1]->blocks.empty();
    Transfers rest;
    for (auto& [key, transfers] : groups) {
      if (has_blocks) pair_downloads(transfers);
      if (!has_several_threads_) pair_equal(transfers, at_place);
      pair_equal(transfers, with_source);
      pair_equal(transfers, anywhere);
      for (const std::size_t run : {0, 1}) std::ranges::copy(transfers.at(run), std::back_inserter(rest.at(run)));
    }
    // One that moved past a launch is the same copy if its source has not changed meanwhile.
    for (auto& places : rest) std::ranges::sort(places);
    pair_equal(rest, with_source);
    for (const auto& [key, transfers] : groups) {
      std::map<std::uint64_t, Transfers> by_direction;
      for (const std::size_t run : {0, 1})
        for (const std::uint32_t place : transfers.at(run))
          if (work(run, place).twin == kNone) by_direction[direction_of(transfer(run, place))].at(run).push_back(place);
      for (auto& [direction, unequal] : by_direction) pair_unequal(unequal);
    }
  }

 private:
  using Key = std::array<std::uint64_t, 7>;

  Work& work(std::size_t run, std::uint32_t place) const { return runs_.at(run)->work[place]; }
  Transfer& transfer(std::size_t run, std::uint32_t place) const {
    return runs_.at(run)->transfers[work(run, place).transfer];
  }
  std::uint64_t rows_of(const Transfer& one) const { return has_details_ ? one.rows : 0; }
  void pair(std::uint32_t ours, std::uint32_t theirs) const {
    work(0, ours).twin = theirs;
    work(1, theirs).twin = ours;
  }

  // By lane, and by the last launch in it that both runs have.
  std::map<std::pair<std::uint32_t, std::uint32_t>, Transfers> group() const {
    std::map<std::pair<std::uint32_t, std::uint32_t>, Transfers> groups;
    for (const std::size_t run : {0, 1}) {
      std::unordered_map<std::uint32_t, std::uint32_t> anchors;
      for (std::uint32_t place = 0; place < runs_.at(run)->work.size(); ++place) {
        const Work& one = work(run, place);
        std::uint32_t& anchor = anchors.try_emplace(one.lane, kNone).first->second;
        if (one.kernel != nullptr && one.twin != kNone) anchor = run == 0 ? place : one.twin;
        if (one.kernel == nullptr && transfer(run, place).is_compared)
          groups[{one.lane, anchor}].at(run).push_back(place);
      }
    }
    return groups;
  }

  // Leaves those that it could not pair.
  template <class KeyOf>
  void pair_equal(Transfers& transfers, const KeyOf& key_of) const {
    if (transfers[0].empty() || transfers[1].empty()) return;
    std::multimap<Key, std::uint32_t> theirs;
    for (const std::uint32_t place : transfers[1]) theirs.emplace(key_of(transfer(1, place)), place);
    for (const std::uint32_t place : transfers[0]) {
      const Key key = key_of(transfer(0, place));
      const auto twin = theirs.lower_bound(key);
      if (twin == theirs.end() || twin->first != key) continue;
      pair(place, twin->second);
      theirs.erase(twin);
    }
    drop_paired(transfers);
  }

  // Where a caching allocator put a result says nothing. The module that fetches it, and their order, do.
  void pair_downloads(Transfers& transfers) const {
    std::map<std::pair<std::uint32_t, std::uint64_t>, Transfers> alike;
    for (const std::size_t run : {0, 1})
      for (const std::uint32_t place : transfers.at(run))
        if (const Transfer& one = transfer(run, place); !one.to.is_on_device() && one.site != nullptr)
          alike[{work(run, place).module, one.size}].at(run).push_back(place);
    for (const auto& [key, places] : alike) {
      const auto has_one_thread = [&](std::size_t run) {
        return std::ranges::all_of(places.at(run), [&](std::uint32_t place) {
          return work(run, place).thread == work(run, places.at(run)[0]).thread;
        });
      };
      if (places[0].size() != places[1].size() || !has_one_thread(0) || !has_one_thread(1)) continue;
      for (std::size_t next = 0; next < places[0].size(); ++next) pair(places[0][next], places[1][next]);
    }
    drop_paired(transfers);
  }

  void drop_paired(Transfers& transfers) const {
    for (const std::size_t run : {0, 1})
      std::erase_if(transfers.at(run), [&](std::uint32_t place) { return work(run, place).twin != kNone; });
  }

  // Joins the first of these with those that go on where it ends, if they add up to that size.
  bool join(std::size_t run, std::deque<std::uint32_t>& places, std::uint64_t wanted) const {
    Transfer& first = transfer(run, places[0]);
    std::uint64_t size = first.size;
    std::size_t count = 1;
    for (; count < places.size() && size < wanted; size += transfer(run, places[count++]).size) {
      const Transfer& next = transfer(run, places[count]);
      if (next.rows != 0 || next.value != first.value || next.to.address != first.to.address + size ||
          (!next.is_memset && next.from.address != first.from.address + size))
        return false;
    }
    if (size != wanted || first.rows != 0) return false;
    first.size = first.source_size = size;
    for (std::size_t i = 1; i < count; ++i) transfer(run, places[i]).is_joined = true;
    places.erase(places.begin() + 1, places.begin() + static_cast<std::ptrdiff_t>(count));
    return true;
  }

  void pair_unequal(Transfers& transfers) const {
    auto& [ours, theirs] = transfers;
    for (; !ours.empty() && !theirs.empty(); ours.pop_front(), theirs.pop_front()) {
      const Transfer& our = transfer(0, ours[0]);
      const Transfer& their = transfer(1, theirs[0]);
      const bool is_joined =
          our.size < their.size ? join(0, ours, their.size) : our.size > their.size && join(1, theirs, our.size);
      if (!is_joined && ours.size() != theirs.size()) break;
      pair(ours[0], theirs[0]);
      if (is_joined || !our.from.is_on_device()) continue;
      const bool is_guess = has_several_threads_ && alignment_.is_guessed(work(0, ours[0]).lane);
      report_({is_guess ? WorkDiff::Level::undecided : WorkDiff::Level::different,
               fmt::format("the runs copy other {}: {} in the first, {} in the second",
                           our.size == their.size ? "rows, of another width or pitch" : "sizes",
                           runs_[0]->describe(ours[0]), runs_[1]->describe(theirs[0])),
               ours[0]});
    }
    for (const std::size_t run : {0, 1}) {
      for (const std::uint32_t place : transfers.at(run)) {
        Transfer& alone = transfer(run, place);
        alone.is_compared = has_details_ && runs_.at(1 - run)->process.complete();
        if (alone.is_compared && alone.from.is_on_device() && !alone.to.is_on_device())
          report_({WorkDiff::Level::skipped,
                   fmt::format("only the {} run copies this to the host: its {}", kRunNames.at(run),
                               runs_.at(run)->describe(place)),
                   run == 0 ? place : kNone});
      }
    }
  }

  const Timelines& runs_;
  const Alignment& alignment_;
  const WorkDiffs& report_;
  bool has_details_;
  bool has_several_threads_;
};

// A model's parameters and buffers are results even if nothing reads them again.
void compare_targets(const Timelines& runs, std::uint32_t place, const WorkDiffs& report) {
  const auto target = [&](std::size_t run, std::uint32_t work) {
    const BlockUses& uses = runs.at(run)->blocks;
    if (!uses.is_whole(work)) return std::pair<std::string, std::uint64_t>{};
    const BlockUses::Life& life = uses.life_of(uses.blocks_of(work).back());
    return std::pair{life.name, runs.at(run)->transfer_of(runs.at(run)->work[work]).to.address - life.address};
  };
  const auto ours = target(0, place);
  const auto theirs = target(1, runs[0]->work[place].twin);
  if (ours != theirs && runs[1]->blocks.named(ours.first) && runs[0]->blocks.named(theirs.first))
    report({WorkDiff::Level::undecided,
            fmt::format("{} writes to {} at byte {}, and in the second run to {} at byte {}", runs[0]->describe(place),
                        ours.first, ours.second, theirs.first, theirs.second),
            place});
}

}  // namespace

void pair_transfers(const Timelines& runs, const Alignment& alignment, const WorkDiffs& report) {
  TransferPairing{runs, alignment, report}.run();
  for (std::uint32_t place = 0; place < runs[0]->work.size(); ++place) {
    const Work& work = runs[0]->work[place];
    if (work.kernel != nullptr || work.twin == kNone) continue;
    const Transfer& ours = runs[0]->transfer_of(work);
    const Transfer& theirs = runs[1]->transfer_of(runs[1]->work[work.twin]);
    if (ours.to.is_on_device()) compare_targets(runs, place, report);
    if (ours.to.is_on_device() || !ours.returned || !theirs.returned) continue;
    if (const std::optional<bool> are_equal = ours.returned->equals(*theirs.returned); are_equal != true)
      report({are_equal ? WorkDiff::Level::undecided : WorkDiff::Level::skipped,
              fmt::format("{} reads back what the host had uploaded, which {}", runs[0]->describe(place),
                          are_equal ? "differs between the runs" : "was not recorded"),
              place});
  }
}

void compare_order(const Timelines& runs, const std::function<bool(const Work&)>& is_selected,
                   const WorkDiffs& report) {
  // Threads and polls put work in order by chance, so there it takes memory that is surely shared.
  const bool is_by_chance = std::ranges::any_of(runs, [](const Timeline* run) {
    return run->has_several_threads || run->order.has_polled() || !run->has_details;
  });
  // No log shows when the host reads what a copy brought, so any wait after one may be the one that it needs.
  for (std::uint32_t place = 0; place < runs[0]->work.size() && !is_by_chance; ++place) {
    const Work& work = runs[0]->work[place];
    if (work.kernel != nullptr || work.twin == kNone || !is_selected(work)) continue;
    const Transfer& ours = runs[0]->transfer_of(work);
    const Transfer& theirs = runs[1]->transfer_of(runs[1]->work[work.twin]);
    const bool is_download = ours.from.is_on_device() && !ours.to.is_on_device() && *ours.call == *theirs.call;
    if (is_download && ours.waits != theirs.waits)
      report({WorkDiff::Level::skipped,
              fmt::format("the host waits {} after {} in the first run, and {} in the second; in one, it may read the "
                          "bytes too early",
                          counted(ours.waits, "time"), runs[0]->describe(place), counted(theirs.waits, "time")),
              place});
  }
  for (const std::size_t run : {1, 0}) {
    const Timeline& racing = *runs.at(run);
    const Timeline& other = *runs.at(1 - run);
    std::uint32_t reported = kNone;
    for (const auto& [earlier, later, is_sure] : racing.races) {
      const std::uint32_t one = racing.work[earlier].twin;
      const std::uint32_t next = racing.work[later].twin;
      if (one == kNone || next == kNone || later == reported || (is_by_chance && !is_sure) ||
          !(is_selected(racing.work[earlier]) || is_selected(racing.work[later])) ||
          !other.order.precedes(std::min(one, next), std::max(one, next)))
        continue;
      reported = later;
      report({WorkDiff::Level::undecided,
              fmt::format("in the {} run, nothing makes {} wait for {}, and they {} memory; the {} run has them in "
                          "order, and recording hides the race",
                          kRunNames.at(run), racing.describe(later), racing.describe(earlier),
                          is_sure ? "share" : "may share", kRunNames.at(1 - run)),
              run == 0 ? later : next});
    }
  }
}

}  // namespace reprise::diff
