#include "replay/replayer.hpp"

namespace reprise::replay {
namespace {

using diff::Phase;
using Finding = diff::NoiseGauge::Finding;

// A launch that differs is run this often at least. While the spread has yet to explain the recording, it is run on.
constexpr std::uint32_t kFewestReplays = 8;
constexpr std::uint32_t kMostReplaysThatAgree = 16;
constexpr std::uint32_t kMostReplays = 48;

void excuse(diff::ReplayedLaunch& result, std::string_view what_happened, const Excuse& why) {
  result.verdict = Verdict::skipped;
  result.reason = fmt::format("{}, but {}", what_happened, why.reason);
  result.argument = why.argument;
}

}  // namespace

diff::ReplayedLaunch skipped(const capture::Process& process, const capture::Launch& launch, std::string reason) {
  return {process.number(), launch.number, process.kernel(launch).symbol, Verdict::skipped, std::move(reason)};
}

Replayer::Replayer(const Gpu& gpu, AddressSpace& space, capture::Cursor& cursor, bool reach_first,
                   PhaseListener listener)
    : gpu_{gpu},
      cursor_{cursor},
      listener_{std::move(listener)},
      memory_{gpu, space, cursor, reach_first},
      modules_{gpu},
      launcher_{gpu, memory_.scanner()},
      textures_{gpu, cursor} {}

void Replayer::begin(Phase phase) {
  phase_ = phase;
  diff::ReplayedLaunch stuck = skipped(cursor_.process(), cursor_.launch(), {});
  stuck.phase = phase;
  stuck.replays = result_.replays;
  if (phase == Phase::launch) {
    stuck.verdict = Verdict::hang;
    if (const auto why = excuse_for_hang(cursor_, hazards_)) excuse(stuck, "it does not finish", *why);
  }
  listener_(stuck, is_partial());
}

std::optional<std::uint32_t> Replayer::argument_into(std::uint32_t allocation) const {
  const capture::Launch& launch = cursor_.launch();
  for (const auto& pointer : capture::argument_pointers(cursor_.process().kernel(launch), launch, cursor_.memory()))
    if (pointer.allocation->id == allocation) return pointer.argument;
  return std::nullopt;
}

diff::ReplayedLaunch Replayer::replay() {
  result_ = skipped(cursor_.process(), cursor_.launch(), {});
  try {
    run_all();
  } catch (const capture::Damage&) {
    throw;
  } catch (const Fault& fault) {
    conclude_fault(fault.what());
  } catch (const Error& error) {
    result_.verdict = Verdict::skipped;
    result_.phase = phase_;
    if (const auto* about = dynamic_cast<const AllocationError*>(&error))
      result_.argument = argument_into(about->allocation());
    result_.reason = fmt::format("{}: {}{}", name_of(phase_),
                                 result_.argument ? fmt::format("argument {}: ", *result_.argument) : "", error.what());
  }
  return result_;
}

void Replayer::conclude_fault(const std::string& error) {
  result_.phase = Phase::launch;
  if (const auto why = excuse_for_fault(cursor_, hazards_)) return excuse(result_, "it fails with " + error, *why);
  result_.verdict = Verdict::fault;
  result_.reason = "launch: " + error;
  if (const auto stray = stray_pointer(cursor_)) {
    result_.reason += "; " + stray->reason;
    result_.argument = stray->argument;
  }
}

void Replayer::run_all() {
  if (auto reason = reason_not_to_run(cursor_.process(), cursor_.launch())) {
    result_.reason = std::move(*reason);
    return;
  }
  if (!cursor_.launch().after) memory_.widen();
  begin(Phase::reserve);
  memory_.reserve();
  begin(Phase::load);
  const Modules::Function function = modules_.function(cursor_);
  hazards_ = function.module.hazards;
  result_.from_ptx = function.module.from_ptx &&
                     cursor_.process().context(cursor_.launch()).architecture != gpu_.properties.architecture;
  textures_.create();
  launcher_.configure(cursor_.launch(), function.handle);

  const std::vector<ChunkKey> different = run_once(function, false);
  if (!cursor_.launch().after) {
    result_.reason = "it finishes now, but did not when it was recorded, so there is no result to compare with";
  } else if (different.empty()) {
    result_.verdict = Verdict::exact;
  } else if (is_partial()) {
    memory_.widen();
    result_.replays = 0;
    run_all();
  } else {
    judge(function, different);
  }
}

std::vector<ChunkKey> Replayer::run_once(const Modules::Function& function, bool beside_other_work) {
  begin(Phase::restore);
  memory_.restore();
  textures_.enter();
  launcher_.enter(function.module);

  ++result_.replays;
  begin(Phase::launch);
  try {
    if (beside_other_work) launcher_.compete(result_.replays);
    launcher_.launch(cursor_.process().kernel(cursor_.launch()), cursor_.launch(), function);
  } catch (const Error&) {
    if (gpu_.has_failed()) throw Fault{error_name(gpu_.device, gpu_.device.cuCtxSynchronize())};
    launcher_.leave(function.module);
    throw;
  }
  if (const CUresult status = gpu_.device.cuCtxSynchronize(); status != CUDA_SUCCESS)
    throw Fault{error_name(gpu_.device, status)};

  begin(Phase::compare);
  launcher_.leave(function.module);
  textures_.leave();
  return memory_.compare();
}

// Memory must hold the result that differs.
std::optional<Excuse> Replayer::excuse_from_outside(const std::vector<ChunkKey>& different) const {
  if (result_.from_ptx)
    return Excuse{fmt::format("it was recorded on sm_{}, whose code may round otherwise; replay it there",
                              cursor_.process().context(cursor_.launch()).architecture)};
  const auto is_untouched = [&](ChunkKey key) {
    return memory_.hash(key) == cursor_.memory().hash(key.allocation, key.chunk);
  };
  if (cursor_.launch().peers && std::ranges::all_of(different, is_untouched))
    return Excuse{"only in memory that it does not write, and that another GPU may have written"};
  return std::nullopt;
}

bool Replayer::reads_outside_scope(const Modules::Function& function, const Evidence& evidence) {
  memory_.poison_out_of_scope();
  return !evidence.unlike_reference(run_once(function, false)).empty();
}

void Replayer::judge(const Modules::Function& function, const std::vector<ChunkKey>& different) {
  const std::optional<Excuse> from_outside = excuse_from_outside(different);
  Evidence evidence{cursor_, memory_, different};
  result_.differences = evidence.differences();
  while (result_.replays < kFewestReplays ||
         (evidence.finding() == Finding::beyond &&
          result_.replays < (evidence.replays_vary() ? kMostReplays : kMostReplaysThatAgree)))
    evidence.add_replay(run_once(function, result_.replays % 2 == 1));

  if (const Finding finding = evidence.finding(); finding != Finding::beyond) {
    result_.verdict = Verdict::nondeterministic;
    result_.beyond_rounding = finding == Finding::large;
    result_.reason = result_.beyond_rounding ? "replays differ from one another by more than float rounding"
                                             : "replays differ from one another by float rounding";
  } else if (const auto why =
                 from_outside ? from_outside : excuse_for_difference(cursor_, hazards_, result_.differences)) {
    excuse(result_, "it differs from the recording", *why);
  } else if (!evidence.replays_vary() && reads_outside_scope(function, evidence)) {
    result_.reason = "it reads " + unreached_memory(cursor_);
  } else {
    result_.verdict = Verdict::mismatch;
    result_.reason = evidence.replays_vary() ? "replays vary, and the recording lies far outside their spread"
                                             : "replays agree with one another, and not with the recording";
  }
}

}  // namespace reprise::replay
