#include "replay/verdict/replay_stats.hpp"

namespace reprise::replay {

using diff::NoiseGauge;
using diff::Standing;

std::set<analysis::Buffer::Key> ReplayStats::compare_with_recording(const std::vector<ChunkKey>& different) {
  std::vector<diff::Difference> found = diff::compare_bytes(buffers_, different, [&](ChunkKey key) {
    const Bytes before = buffers_.before(key);
    return diff::ChunkVersions{before, buffers_.after(key), before, last_.at(key)};
  });
  std::set<analysis::Buffer::Key> unsettled;
  for (const diff::Difference& difference : found) {
    Watched& watched = watched_.try_emplace(difference.buffer, Watched{difference.argument}).first->second;
    watched.standing = std::max(watched.standing, difference.standing);
    if (difference.standing > Standing::close) unsettled.insert(difference.buffer);
    if (!difference.values || difference.standing == Standing::ignored) continue;
    spread_.max_abs = std::max(spread_.max_abs, difference.values->max_abs);
    spread_.max_rel = std::max(spread_.max_rel, difference.values->max_rel);
    spread_.max_ulp = std::max(spread_.max_ulp, difference.values->max_ulp);
  }
  if (differences_.empty() || worst_standing(found) > worst_standing(differences_)) differences_ = std::move(found);
  return unsettled;
}

void ReplayStats::add_replay(const std::vector<ChunkKey>& different) {
  spread_.differing += !different.empty();
  if (!results_.insert(memory_.fingerprint(different)).second) return;
  spread_.results = static_cast<std::uint32_t>(results_.size());
  last_ = memory_.read(different);
  last_unsettled_ = compare_with_recording(different);
  own_noise_.add_run(last_);
  if (run_control_) judge_against_control();
}

// False once more runs would add nothing.
bool ReplayStats::run_control_on() {
  if (control_runs_ >= most_replays(control_varies())) return false;
  for (const std::uint32_t goal = control_runs_ + kFewestReplays; control_runs_ < goal;) {
    const std::vector<ChunkKey> different = run_control_(control_runs_++);
    if (control_results_.insert(memory_.fingerprint(different)).second) control_noise_.add_run(memory_.read(different));
    if (control_runs_ == 1) control_noise_.add_recording();
  }
  return true;
}

void ReplayStats::judge_against_control() {
  LaunchNoise::Judgements judgements;
  const auto is_beyond = [&](analysis::Buffer::Key key) {
    return judgements[key].finding == NoiseGauge::Finding::beyond;
  };
  if (!last_unsettled_.empty()) {
    if (!control_has_run()) run_control_on();
    do {
      judgements = control_noise_.judge(last_, true);
    } while (std::ranges::any_of(last_unsettled_, is_beyond) && run_control_on());
  }
  for (auto& [key, watched] : watched_) {
    const NoiseGauge::Judgement now = last_unsettled_.contains(key) ? judgements[key] : NoiseGauge::Judgement{};
    NoiseGauge::Judgement& all = watched.against_control;
    all.finding = std::max(all.finding, now.finding);
    if (!replays_vary()) all.outliers = now.outliers;
    std::erase_if(all.outliers, [&](std::uint64_t at) { return !std::ranges::binary_search(now.outliers, at); });
  }
}

ReplayStats::Finding ReplayStats::finding_for(analysis::Buffer::Key key, const Watched& watched,
                                              const LaunchNoise::Judgements& own) const {
  using enum NoiseGauge::Finding;
  if (watched.standing <= Standing::close) return Finding::close;
  const bool has_rule = buffers_.policy_of(watched.argument).nondeterministic;
  NoiseGauge::Finding finding = own.contains(key) ? own.at(key).finding : beyond;
  if (is_other_code_ && (finding == beyond || !has_rule)) {
    if (!run_control_) {
      if (finding != beyond) return Finding::unmeasured;
    } else if (buffers_.cursor().launch().updated) {
      // The stored code gives other results than those accepted, and tells only how much noise there should be.
      const NoiseGauge* control = control_noise_.gauge_of(key);
      if (finding != beyond && !(control && own_noise_.gauge_of(key)->varies_no_more_than(*control))) finding = beyond;
    } else {
      finding = watched.against_control.outliers.empty() ? watched.against_control.finding : beyond;
    }
  }
  if (finding == rounding) return Finding::rounding;
  if (finding == large) return has_rule ? Finding::accepted : Finding::large;
  return watched.standing == Standing::undecided ? Finding::undecided : Finding::unexplained;
}

bool ReplayStats::is_within_tolerance() const {
  // Hashes that differ over equal bytes would be a fault of our own, and must not pass.
  return !watched_.empty() &&
         std::ranges::all_of(watched_, [](const auto& entry) { return entry.second.standing <= Standing::close; });
}

ReplayStats::Finding ReplayStats::finding() {
  if (spread_.differing == 0) return Finding::exact;
  if (is_within_tolerance()) return Finding::close;
  const auto has_outliers = [](const auto& entry) { return !entry.second.against_control.outliers.empty(); };
  while (std::ranges::any_of(watched_, has_outliers) && run_control_on()) judge_against_control();
  const LaunchNoise::Judgements own = own_noise_.judge({}, false);
  Finding worst = watched_.empty() ? Finding::unexplained : Finding::close;
  for (auto& [key, watched] : watched_) worst = std::max(worst, watched.finding = finding_for(key, watched, own));
  return worst;
}

std::vector<std::string> ReplayStats::rules_to_accept() const {
  std::set<std::string> rules;
  for (const auto& [key, watched] : watched_) {
    analysis::Rule rule = analysis::rule_for(buffers_.symbol(), watched.argument);
    rule.nondeterministic = true;
    if (watched.finding == Finding::large) rules.insert(rule_text(rule));
  }
  return {rules.begin(), rules.end()};
}

}  // namespace reprise::replay
