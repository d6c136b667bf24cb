#include "replay/bench/bencher.hpp"

#include "base/quantity.hpp"
#include "results/bench_result.hpp"

namespace reprise::replay {
namespace {

using Clock = std::chrono::steady_clock;
using results::Phase;

constexpr std::size_t kWarmUpRounds = 2;
constexpr std::chrono::milliseconds kClocksRiseIn{100};
constexpr std::size_t kFewestRounds = 10;  // whatever the budget
constexpr std::size_t kFirstLook = 20;
constexpr std::size_t kMostRounds = 10'000;
constexpr double kSettledShare = 0.0025;
constexpr double kSettledMicroseconds = 0.05;  // events tell no finer

int badness(const results::ReplayedLaunch& launch) {
  if (launch.verdict == Verdict::fault || launch.verdict == Verdict::hang) return 4;
  if (launch.verdict == Verdict::mismatch) return 3;
  return launch.is_undecided ? 2 : launch.verdict == Verdict::skipped;
}

// For another block, the grid that has as many threads along each axis, or a few more.
capture::Dimensions covering_grid(const capture::Launch& launch, const capture::Dimensions& block) {
  capture::Dimensions grid{};
  for (std::size_t axis = 0; axis < grid.size(); ++axis) {
    const std::uint64_t threads = std::uint64_t{launch.grid.at(axis)} * launch.block.at(axis);
    grid.at(axis) = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(round_up(threads, block.at(axis)) / block.at(axis), UINT32_MAX));
  }
  return grid;
}

// Each of the variants with each of the values. No values leave them as they are.
template <class Value, class Name>
void multiply(std::vector<Candidate>& variants, const std::vector<Value>& values, std::optional<Value> Variant::*member,
              const Name& name) {
  if (values.empty()) return;
  for (const auto& [label, variant, file] : std::exchange(variants, {})) {
    for (const Value& value : values) {
      variants.push_back({label + (label.empty() ? "" : ", ") + name(value), variant, file});
      variants.back().variant.*member = value;
    }
  }
}

}  // namespace

Bencher::Bencher(ReplayContext& context, const Settings& settings, const analysis::Rules& rules,
                 const capture::Selection& selection, Replayer::PhaseListener listener)
    : context_{context},
      settings_{settings.bench.value()},
      listener_{std::move(listener)},
      replayer_{context, settings, rules,
                [this](Message phase) {
                  phase.launch.value().variant = running_;
                  listener_(std::move(phase));
                }},
      stopwatch_{context, settings_.cold} {
  for (const std::string& file : texts_of(settings.new_files))
    new_code_.emplace_back(file, NewCode{{file},
                                         texts_of(settings.nvrtc_options),
                                         context.cursor.process(),
                                         selection,
                                         context.gpu.properties.architecture});
}

bool Bencher::has_new_code(const capture::Kernel& kernel) const {
  return std::ranges::any_of(new_code_, [&](const auto& file) { return file.second.find(kernel) != nullptr; });
}

std::vector<Candidate> Bencher::candidates() const {
  std::vector<Candidate> all;
  for (std::uint32_t file = 0; file < new_code_.size(); ++file)
    if (const NewCode::Match* match = new_code_[file].second.find(context_.cursor.kernel()))
      all.push_back({new_code_[file].first, {match}, file});
  if (all.empty()) all.emplace_back();
  multiply(all, settings_.blocks, &Variant::block, [](auto block) { return "block " + dimensions_text(block); });
  multiply(all, settings_.grids, &Variant::grid, [](auto grid) { return "grid " + dimensions_text(grid); });
  multiply(all, settings_.shared, &Variant::shared, [](auto size) { return "shared " + format_size(size); });
  for (auto& [label, variant, file] : all)
    if (variant.block && !variant.grid) variant.grid = covering_grid(context_.cursor.launch(), *variant.block);
  std::erase_if(all, [](const auto& one) { return one.variant.is_as_recorded(); });
  all.insert(all.begin(), {"recorded"});
  return all;
}

void Bencher::check(const Candidate& candidate) {
  const auto& [label, variant, file] = candidate;
  const capture::Launch& launch = context_.cursor.launch();
  timed_.push_back({label, variant.grid.value_or(launch.grid), variant.block.value_or(launch.block),
                    variant.shared.value_or(launch.shared), Verdict::skipped, "an earlier variant faulted", file});
  if (context_.gpu.has_failed()) return;
  running_ = label;
  results::ReplayedLaunch result = replayer_.replay(variant);
  result.variant = label;
  if (timed_.size() == 1) written_by_others_ = result.written_by_others;
  std::tie(timed_.back().verdict, timed_.back().reason) = std::tie(result.verdict, result.reason);
  if (result.verdict <= Verdict::nondeterministic) {
    contenders_.push_back({timed_.size() - 1, replayer_.setup()});
    std::ranges::copy(context_.memory.stale_chunks(), std::inserter(written_, written_.end()));
  }
  const bool ran_new_code = (timed_.size() > 1 && worst_.new_code) || result.new_code;
  if (timed_.size() == 1 || context_.gpu.has_failed() || badness(result) > badness(worst_)) worst_ = std::move(result);
  worst_.new_code = ran_new_code;
}

void Bencher::announce(Phase phase) {
  results::ReplayedLaunch stuck = skipped(context_.cursor.process(), context_.cursor.launch(), {});
  stuck.phase = phase;
  stuck.variant = running_;
  if (phase == Phase::launch) stuck.verdict = Verdict::hang;
  listener_({Message::Kind::phase, {}, std::move(stuck), context_.memory.is_partial(), replayer_.took().count()});
}

// Each round starts with another variant, so that none always follows the same one.
void Bencher::run_round(const Stash& inputs, std::size_t round, bool counts) {
  for (std::size_t turn = 0; turn < contenders_.size(); ++turn) {
    const Contender& contender = contenders_[(round + turn) % contenders_.size()];
    results::TimedVariant& timed = timed_[last_timed_ = contender.variant];
    running_ = timed.label;
    announce(Phase::launch);
    const double host_time = stopwatch_.host_time(contender.setup, inputs);
    announce(Phase::launch);
    const double gpu_time = stopwatch_.gpu_time(contender.setup, inputs);
    if (counts) timed.host_us.push_back(host_time);
    if (counts) timed.gpu_us.push_back(gpu_time);
  }
}

bool Bencher::has_settled() const {
  return std::ranges::all_of(contenders_, [&](const Contender& contender) {
    const numeric::Sampled time = numeric::summarise(timed_[contender.variant].gpu_us);
    const auto ratio = results::ratio_of(timed_, contender.variant);
    return time.is_known_within(std::max(kSettledShare, kSettledMicroseconds / time.median)) &&
           (!settings_.slower_limit || !ratio || is_slower_by(*ratio, *settings_.slower_limit).has_value());
  });
}

void Bencher::sample() {
  announce(Phase::restore);
  context_.memory.restore();
  const Stash inputs{context_, written_};
  const auto warm_at =
      Clock::now() + (std::exchange(has_warmed_up_, true) ? std::chrono::milliseconds{} : kClocksRiseIn);
  for (std::size_t round = 0; round < kWarmUpRounds || Clock::now() < warm_at; ++round) run_round(inputs, round, false);

  const auto deadline = Clock::now() + std::chrono::milliseconds{settings_.budget_ms};
  for (std::size_t rounds = 0, next_look = kFirstLook; rounds < settings_.samples.value_or(kMostRounds);) {
    run_round(inputs, rounds++, true);
    if (settings_.samples) continue;
    if ((rounds >= kFewestRounds && Clock::now() > deadline) || (rounds == next_look && has_settled())) break;
    if (rounds == next_look) next_look += next_look / 2;
  }
}

// The samples are not compared one by one, so the last stands for them all.
void Bencher::check_last_sample() {
  announce(Phase::compare);
  const bool differs = !context_.memory.compare(written_by_others_).empty();
  if (!std::ranges::includes(written_, context_.memory.stale_chunks()) || context_.memory.overrun())
    fail("its runs write to different places, so their inputs were not all restored");
  if (differs && timed_[last_timed_].verdict == Verdict::exact)
    fail("it was exact when checked, and not when timed; look at it with 'reprise replay --repeat 1000'");
}

results::ReplayedLaunch Bencher::bench() {
  timed_.clear();
  contenders_.clear();
  written_.clear();
  for (const Candidate& candidate : candidates()) check(candidate);
  try {
    if (!contenders_.empty() && !context_.gpu.has_failed()) sample(), check_last_sample();
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    results::ReplayedLaunch failure = skipped(context_.cursor.process(), context_.cursor.launch(), error.what());
    failure.variant = running_;
    if (context_.gpu.has_failed()) std::tie(failure.verdict, failure.phase) = std::pair{Verdict::fault, Phase::launch};
    if (badness(failure) > badness(worst_) || failure.phase) worst_ = std::move(failure);
    for (results::TimedVariant& timed : timed_) timed.gpu_us = timed.host_us = {};
  }
  worst_.variants = std::move(timed_);
  return std::move(worst_);
}

}  // namespace reprise::replay
