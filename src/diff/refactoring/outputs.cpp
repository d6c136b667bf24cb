#include "diff/refactoring/outputs.hpp"

namespace reprise::diff {
namespace {

class OutputPairing {
 public:
  OutputPairing(const Timelines& runs, const Regions& regions, const Region& region, Extra extra)
      : runs_{runs}, regions_{regions}, region_{region}, extra_{extra} {}

  std::optional<std::vector<OutputPair>> pair() && {
    std::array<Blocks, 2> unread;
    for (const std::size_t run : {0, 1}) {
      for (std::uint32_t work = region_.begin.at(run); work < region_.end.at(run); ++work)
        if (!uses(run).is_whole(work) && is_within_selection(run, work)) return std::nullopt;
      for (const std::uint64_t block : outliving(run, true))
        if (!pair_known(run, block, unread.at(run))) return std::nullopt;
    }
    for (const std::size_t run : {0, 1}) {
      Blocks made = outliving(1 - run, false);
      std::erase_if(made, [&](std::uint64_t block) { return !is_new(1 - run, block); });
      for (const std::uint64_t block : unread.at(run))
        if (!is_paired(run, block) && !pair_by_size(run, block, unread.at(1 - run)) && !pair_by_size(run, block, made))
          return std::nullopt;
    }
    if (!pair_last_results()) return std::nullopt;
    return std::move(pairs_);
  }

 private:
  using Life = BlockUses::Life;
  using Use = BlockUses::Use;
  using Blocks = std::vector<std::uint64_t>;
  using By = OutputPair::By;

  const BlockUses& uses(std::size_t run) const { return runs_.at(run)->blocks; }
  const Life& life_of(std::size_t run, std::uint64_t block) const { return uses(run).life_of(block); }
  bool is_kept(std::size_t run, std::uint64_t block) const { return life_of(run, block).freed_before == kNone; }

  // Whether it was allocated in the region.
  bool is_new(std::size_t run, std::uint64_t block) const {
    const Life& life = life_of(run, block);
    const std::uint32_t begin = region_.begin.at(run);
    return life.name.empty() && begin < region_.end.at(run) && life.uses.at(0).work >= begin &&
           life.next_launch >= runs_.at(run)->work[begin].number;
  }

  bool is_within_selection(std::size_t run, std::uint32_t place) const {
    const Work& work = runs_.at(run)->work[place];
    return work.kernel != nullptr || runs_.at(run)->transfer_of(work).is_compared;
  }

  // In the order of their first use in it.
  Blocks outliving(std::size_t run, bool only_written) const {
    Blocks found;
    std::unordered_set<std::uint64_t> seen;
    for (std::uint32_t work = region_.begin.at(run); work < region_.end.at(run); ++work) {
      for (const std::uint64_t block : uses(run).blocks_of(work)) {
        const Life& life = life_of(run, block);
        // A launch that wrote what lay there already seems to have written nothing.
        const bool is_result = life.use_from(work)->writes || (is_new(run, block) && common_reader(run, block));
        if ((!only_written || is_result) && life.freed_before > region_.end.at(run) && !life.is_workspace &&
            is_within_selection(run, work) && seen.insert(block).second)
          found.push_back(block);
      }
    }
    return found;
  }

  // By its reader and by what it was before. If neither tells, it is left in `unread`.
  bool pair_known(std::size_t run, std::uint64_t block, Blocks& unread) {
    const auto reader = common_reader(run, block);
    if (reader && !pair_by_reader(run, block, *reader)) return false;
    // A cache, a running statistic or the caller's own tensor must be left as the other run leaves it.
    if (is_kept(run, block) && !is_new(run, block)) {
      const auto same = same_before(run, block);
      if (same && is_kept(1 - run, *same)) return add(run, block, *same, By::identity);
      const auto is_with_new = [&](const OutputPair& one) {
        return one.blocks.at(run) == block && is_new(1 - run, one.blocks.at(1 - run));
      };
      if (!same && std::ranges::any_of(pairs_, is_with_new)) return false;
    }
    // What is freed went into later regions, if anywhere, and those are compared in their turn.
    if (!reader && (is_kept(run, block) || extra_ == Extra::all)) unread.push_back(block);
    return true;
  }

  // None, if a later region writes it first, or no work that both runs have is given it.
  std::optional<std::uint32_t> common_reader(std::size_t run, std::uint64_t block) const {
    const Life& life = life_of(run, block);
    for (auto use = life.use_from(region_.end.at(run)); use != life.uses.end(); ++use) {
      if (regions_.is_common(run, use->work)) return use->work;
      if (use->writes) break;
    }
    return std::nullopt;
  }

  // What the twin of that work is given in the block's place.
  std::optional<std::uint64_t> in_its_place(std::size_t run, std::uint64_t block, std::uint32_t work) const {
    const std::uint32_t twin = runs_.at(run)->work[work].twin;
    const auto blocks = uses(run).blocks_of(work);
    const std::size_t position = std::ranges::find(blocks, block) - blocks.begin();
    if (uses(run).given_to(work) != uses(1 - run).given_to(twin) || position >= uses(run).given_to(work)) return {};
    return uses(1 - run).blocks_of(twin)[position];
  }

  std::optional<std::uint64_t> same_before(std::size_t run, std::uint64_t block) const {
    const Life& life = life_of(run, block);
    if (const auto named = uses(1 - run).named(life.name)) return named;
    for (auto use = life.use_from(region_.begin.at(run)); use != life.uses.begin();)
      if (const std::uint32_t work = (--use)->work; regions_.is_common(run, work))
        return in_its_place(run, block, work);
    return std::nullopt;
  }

  bool is_paired(std::size_t run, std::uint64_t block) const {
    return std::ranges::any_of(pairs_, [&](const OutputPair& one) { return one.blocks.at(run) == block; });
  }

  bool add(std::size_t run, std::uint64_t ours, std::uint64_t theirs, By by) {
    if (life_of(run, ours).size != life_of(1 - run, theirs).size) return false;
    const auto blocks = run == 0 ? std::array{ours, theirs} : std::array{theirs, ours};
    if (std::ranges::count(pairs_, blocks, &OutputPair::blocks) == 0) pairs_.push_back({blocks, by});
    return true;
  }

  bool pair_by_reader(std::size_t run, std::uint64_t block, std::uint32_t reader) {
    const auto other = in_its_place(run, block, reader);
    // The other run may make its counterpart only later.
    const auto is_written_later = [&](const Use& use) {
      return use.writes && use.work >= region_.end.at(1 - run) && use.work < runs_.at(run)->work[reader].twin;
    };
    if (!other) return false;
    const Life& theirs = life_of(1 - run, *other);
    const bool is_seen_alike =
        life_of(run, block).use_from(reader)->view == theirs.use_from(runs_.at(run)->work[reader].twin)->view;
    return std::ranges::any_of(theirs.uses, is_written_later) ||
           add(run, block, *other, is_seen_alike ? By::reader : By::other_view);
  }

  bool pair_by_size(std::size_t run, std::uint64_t block, Blocks candidates) {
    const Life& life = life_of(run, block);
    std::erase_if(candidates, [&](std::uint64_t other) {
      return is_paired(1 - run, other) || life_of(1 - run, other).size != life.size;
    });
    return !candidates.empty() && add(run, block, candidates[0], candidates.size() == 1 ? By::identity : By::guess);
  }

  // The largest tensor that the last launch wrote, if nothing uses it after that.
  std::optional<std::uint64_t> dropped_result(std::size_t run) const {
    std::uint32_t last = region_.end.at(run);
    while (last != region_.begin.at(run) && runs_.at(run)->work[last - 1].kernel == nullptr) --last;
    if (last-- == region_.begin.at(run)) return std::nullopt;
    std::optional<std::uint64_t> largest;
    for (const std::uint64_t block : uses(run).blocks_of(last)) {
      const Life& life = life_of(run, block);
      if (life.use_from(last)->writes && !life.is_workspace && (!largest || life.size > life_of(run, *largest).size))
        largest = block;
    }
    return largest && life_of(run, *largest).uses.back().work == last && !is_paired(run, *largest) ? largest
                                                                                                   : std::nullopt;
  }

  // A script may call a model and keep nothing.
  bool pair_last_results() {
    const auto ours = dropped_result(0);
    const auto theirs = dropped_result(1);
    return !ours || !theirs || add(0, *ours, *theirs, pairs_.empty() ? By::identity : By::guess) || !pairs_.empty();
  }

  const Timelines& runs_;
  const Regions& regions_;
  const Region& region_;
  Extra extra_;
  std::vector<OutputPair> pairs_;
};

}  // namespace

std::optional<std::vector<OutputPair>> pair_outputs(const Timelines& runs, const Regions& regions, const Region& region,
                                                    Extra extra) {
  return OutputPairing{runs, regions, region, extra}.pair();
}

}  // namespace reprise::diff
