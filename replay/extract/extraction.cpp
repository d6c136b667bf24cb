#include "replay/extract/extraction.hpp"

#include "base/quantity.hpp"
#include "capture/write/excerpt_writer.hpp"
#include "replay/check/check.hpp"
#include "replay/extract/shrinker.hpp"
#include "replay/supervisor/job_runner.hpp"
#include "replay/verdict/skip_reasons.hpp"

namespace reprise::replay {
namespace {

using capture::Capture;
using capture::Cursor;
using results::ReplayedLaunch;
using Clock = std::chrono::steady_clock;

struct Candidate {
  results::ExtractedLaunch report;
  ReplayedLaunch original{};
  capture::Excerpt excerpt{};
  std::map<Hash, std::uint64_t> stored{};  // the chunks that it needs, and their sizes in the capture
  std::optional<ByteSet> accessed{};
  bool may_be_cut = false;

  bool is_kept() const { return report.problem.empty(); }
};
using Candidates = std::map<std::pair<std::uint32_t, std::uint64_t>, Candidate>;

bool behaves_the_same(const ReplayedLaunch& original, const ReplayedLaunch& now) {
  // Without its input a launch may write nothing, and its results would then look like another's.
  if (!std::ranges::includes(original.written_by_others, now.written_by_others)) return false;
  if (original.verdict <= Verdict::nondeterministic && original.verdict != Verdict::exact && !original.is_undecided)
    return now.verdict <= Verdict::nondeterministic && !now.is_undecided;
  if (now.verdict != original.verdict) return false;
  return now.verdict == Verdict::fault ? now.fault == original.fault
                                       : now.verdict != Verdict::mismatch || now.fingerprint == original.fingerprint;
}

// The first replay of a float sum may be exact by chance. False if that was not its verdict.
bool allow_rounding(Candidate& candidate) {
  if (candidate.original.verdict != Verdict::exact) return false;
  candidate.report.verdict = candidate.original.verdict = Verdict::nondeterministic;
  return true;
}

std::vector<std::string> ids_of(const Candidates& candidates) {
  std::vector<std::string> ids;
  for (const auto& [key, candidate] : candidates)
    if (candidate.is_kept()) ids.push_back(to_string(candidate.report.id));
  return ids;
}

class Extraction {
 public:
  Extraction(const Capture& capture, const ExtractOptions& options, const Progress& progress)
      : capture_{capture},
        options_{options},
        progress_{progress},
        runner_{{options.replay.worker_executable, capture.folder()}, options.replay.timeout} {}

  results::ExtractResult run() {
    choose();
    for (ReplayedLaunch& launch : replay_kept(capture_)) {
      Candidate& candidate = candidates_.at({launch.process, launch.number});
      if (launch.verdict == Verdict::skipped) candidate.report.problem = launch.reason;
      if (launch.verdict == Verdict::mismatch && launch.spread.results > 1) candidate.report.problem = launch.reason;
      if (options_.each_kernel && (launch.verdict > Verdict::nondeterministic || launch.is_undecided))
        candidate.report.problem = "it does not pass its own replay: " + launch.reason;
      candidate.report.verdict = launch.verdict;
      candidate.original = std::move(launch);
    }
    find_accesses();
    const auto deadline = Clock::now() + options_.budget;
    const std::size_t total = ids_of(candidates_).size();
    std::size_t done = 0;
    each_kept([&](const Cursor& cursor, Candidate& candidate) {
      shrink_one(cursor, candidate, Clock::now() + (deadline - Clock::now()) / static_cast<int>(total - done));
      progress_(++done, total);
    });
    fit();

    results::ExtractResult result;
    while (!ids_of(candidates_).empty() && result.size == 0) result.size = try_to_write();
    for (const auto& [key, candidate] : candidates_) result.launches.push_back(candidate.report);
    return result;
  }

 private:
  // Of a kernel's launches, the one that writes least and has the fewest blocks. One that writes nothing tests nothing.
  void choose() {
    using Cost = std::tuple<bool, bool, std::size_t, std::uint64_t>;
    std::map<std::string, std::pair<Cost, Candidate>> smallest;
    const capture::Selection selection{options_.replay.ranges, options_.replay.filter};
    selection.check_against(capture_);
    const auto add = [&](const Candidate& candidate) {
      candidates_[{candidate.report.id.process, candidate.report.id.number}] = candidate;
    };
    for (const capture::Process& process : capture_.processes()) {
      const auto candidate_of = [&](const capture::Launch& launch) {
        return Candidate{{{process.number(), launch.number},
                          process.kernel(launch).symbol,
                          reason_not_to_run(process, launch).value_or("")}};
      };
      if (!options_.each_kernel) {
        selection.each_launch(process, [&](const capture::Launch& launch) { add(candidate_of(launch)); });
        continue;
      }
      selection.each_cursor(process, [&](const Cursor& cursor) {
        const capture::Launch& launch = cursor.launch();
        Candidate candidate = candidate_of(launch);
        const Cost cost{!candidate.is_kept(), cursor.after().chunks.empty(), cursor.after().chunks.size(),
                        std::uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2]};
        if (candidate.is_kept() && cursor.after().chunks.empty())
          candidate.report.problem = "no launch of it changed anything";
        const auto [entry, is_new] = smallest.try_emplace(candidate.report.symbol, cost, candidate);
        if (cost < entry->second.first) entry->second = {cost, candidate};
        return true;
      });
    }
    for (const auto& [symbol, best] : smallest) add(best.second);
  }

  std::vector<ReplayedLaunch> replay_kept(const Capture& capture) const {
    ReplayOptions options = options_.replay;
    options.ranges = ids_of(candidates_);
    if (options.ranges.empty()) return {};
    results::ReplayResult result = replay_capture(capture, options, [](std::uint64_t, std::uint64_t) {});
    if (result.damage) throw capture::Damage{*result.damage};
    return std::move(result.launches);
  }

  void each_kept(const std::function<void(const Cursor&, Candidate&)>& visit) {
    const capture::Selection selection{ids_of(candidates_), {}};
    for (const capture::Process& process : capture_.processes())
      if (!selection.ranges().empty())
        selection.each_cursor(process, [&](const Cursor& cursor) {
          return visit(cursor, candidates_.at({process.number(), cursor.launch().number})), true;
        });
  }

  // A launch that fails takes its marks with it.
  void find_accesses() {
    for (const capture::Process& process : capture_.processes()) {
      std::vector<std::uint64_t> launches;
      for (const auto& [key, candidate] : candidates_)
        if (key.first == process.number() && candidate.is_kept() && candidate.report.verdict <= Verdict::mismatch)
          launches.push_back(key.second);
      for (const auto& [launch, accesses] : exact_accesses(process, launches, options_.replay))
        candidates_.at({process.number(), launch}).accessed = accesses.all();
    }
  }

  bool experiment(const Cursor& cursor, const ReplayedLaunch& original, const capture::Excerpt& excerpt) {
    Job job{original.process, cursor.launch().context, {}, original.number, original.number, options_.replay.device};
    job.trial = {excerpt, original.verdict == Verdict::exact || original.verdict >= Verdict::mismatch};
    bool is_same = false;
    runner_.run(
        job, [&](const Message& message) { is_same = message.launch && behaves_the_same(original, *message.launch); });
    return is_same;
  }

  void shrink_one(const Cursor& cursor, Candidate& candidate, Clock::time_point deadline) {
    results::ExtractedLaunch& report = candidate.report;
    const auto attempt = [&] {
      return shrink(cursor, report.verdict > Verdict::mismatch, candidate.accessed ? &*candidate.accessed : nullptr,
                    deadline,
                    [&](const capture::Excerpt& excerpt) { return experiment(cursor, candidate.original, excerpt); });
    };
    std::optional<Shrunk> shrunk = attempt();
    if (!shrunk && allow_rounding(candidate)) shrunk = attempt();
    if (!shrunk) {
      report.problem = "it does not do the same from one replay to the next";
      return;
    }
    candidate.excerpt = shrunk->excerpt;
    std::tie(report.experiments, report.ran_out_of_time) = std::tie(shrunk->experiments, shrunk->ran_out_of_time);
    if (!shrunk->is_by_accesses) candidate.accessed.reset();
    candidate.may_be_cut = candidate.accessed || !cursor.memory().blocks().empty();
    report.allocations = candidate.excerpt.size();
    const capture::MemoryState& memory = cursor.memory();
    const auto need = [&](Hash hash) { candidate.stored[hash] = cursor.process().chunks().stored_size(hash); };
    for (const auto& [id, entry] : memory.entries()) report.live_bytes += entry.allocation.size;
    for (const auto& [id, chunks] : candidate.excerpt) {
      for (const std::uint32_t chunk : chunks) {
        report.input_bytes += chunk_size(*memory.find(id), chunk);
        need(memory.hash(id, chunk));
      }
    }
    for (const capture::ChunkChange& change : cursor.after().chunks) {
      if (std::ranges::count(candidate.original.written_by_others, change.allocation) != 0) continue;
      report.output_bytes += chunk_size(*memory.find(change.allocation), change.chunk);
      need(change.hash);
    }
    if (const capture::Module* module = cursor.process().module(cursor.launch()))
      std::ranges::for_each(module->chunks, need);
  }

  void leave_out_for_size(Candidate& candidate) const {
    candidate.report.problem = fmt::format("it does not fit in {}; raise --max-size", format_size(options_.max_size));
  }

  // The smallest first, so that as many fit as can. The first is tried in any case, since the sizes are estimates.
  void fit() {
    std::map<Hash, std::uint64_t> stored;
    const auto cost = [&](const Candidate& candidate) {
      std::uint64_t size = 0;
      for (const auto& [hash, bytes] : candidate.stored) size += stored.contains(hash) ? 0 : bytes;
      return size;
    };
    std::multimap<std::uint64_t, Candidate*> by_size;
    for (auto& [key, candidate] : candidates_)
      if (candidate.is_kept()) by_size.emplace(cost(candidate), &candidate);
    std::uint64_t total = 0;
    for (const auto& [alone, candidate] : by_size) {
      if (!fitted_.empty() && total + cost(*candidate) > options_.max_size) {
        leave_out_for_size(*candidate);
        continue;
      }
      total += cost(*candidate);
      stored.insert(candidate->stored.begin(), candidate->stored.end());
      fitted_.push_back(candidate);
    }
  }

  // Gives the file's size. Or it gives 0, and leaves some launch out or lets it keep more.
  std::uint64_t try_to_write() {
    capture::ExcerptWriter writer{capture_, options_.destination};
    each_kept([&](const Cursor& cursor, const Candidate& candidate) {
      // New code may read further into a buffer than this code did, and a golden file is to show that.
      writer.add(cursor, candidate.excerpt,
                 {candidate.report.keeps_neighbours, candidate.accessed ? &*candidate.accessed : nullptr,
                  options_.each_kernel, candidate.original.written_by_others});
    });
    const Capture draft{writer.finish()};
    const std::uint64_t size = fs::file_size(draft.folder());
    std::erase_if(fitted_, [](const Candidate* candidate) { return !candidate->is_kept(); });
    if (size > options_.max_size) return leave_out_for_size(*fitted_.back()), 0;
    bool is_proved = true;
    for (const ReplayedLaunch& launch : replay_kept(draft)) {
      Candidate& candidate = candidates_.at({launch.process, launch.number});
      if (launch.verdict == Verdict::nondeterministic) allow_rounding(candidate);
      if (behaves_the_same(candidate.original, launch)) continue;
      is_proved = false;
      if (candidate.may_be_cut && !std::exchange(candidate.report.keeps_neighbours, true)) continue;
      candidate.report.problem =
          fmt::format("from the new file, its replay gave {}: {}", name_of(launch.verdict), launch.reason);
    }
    if (is_proved) writer.publish();
    return is_proved ? size : 0;
  }

  const Capture& capture_;
  const ExtractOptions& options_;
  const Progress& progress_;
  JobRunner runner_;
  Candidates candidates_;
  std::vector<Candidate*> fitted_;  // the largest last
};

}  // namespace

results::ExtractResult extract(const Capture& capture, const ExtractOptions& options, const Progress& progress) {
  return Extraction{capture, options, progress}.run();
}

std::uint64_t accept_results(const Capture& file, const results::ReplayResult& replayed, ReplayOptions options) {
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::vector<capture::ChunkResult>> results;
  for (const ReplayedLaunch& launch : replayed.launches)
    if (launch.verdict == Verdict::mismatch) results[{launch.process, launch.number}] = launch.results;
  const std::uint64_t count = results.size();
  if (count == 0) return 0;

  capture::ExcerptWriter writer{file, fs::canonical(file.folder())};
  for (const capture::Process& process : file.processes())
    for (Cursor cursor{process}; cursor.next();)
      writer.add(cursor, whole_allocations(cursor.memory(), allocations_in_scope(cursor)), {.keeps_neighbours = true},
                 results[{process.number(), cursor.launch().number}]);
  const Capture draft{writer.finish()};
  options.settings.keeps_results = false;
  const results::ReplayResult proof = replay_capture(draft, options, [](std::uint64_t, std::uint64_t) {});
  if (proof.damage) throw capture::Damage{*proof.damage};
  for (const ReplayedLaunch& launch : proof.launches)
    if (proof.fails(launch) || launch.is_undecided)
      fail("{} is left as it was, since {} would not pass on it: {}", file.folder().string(),
           to_string({launch.process, launch.number}), launch.reason);
  writer.publish();
  return count;
}

}  // namespace reprise::replay
