#include "replay/replayer.hpp"

#include "base/quantity.hpp"
#include "capture/surroundings.hpp"

namespace reprise::replay {
namespace {

using diff::Phase;
using Finding = Evidence::Finding;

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
  return {process.number(), launch.number,     process.kernel(launch).symbol,
          Verdict::skipped, std::move(reason), launch.ranges};
}

Replayer::Replayer(Stage& stage, const Settings& settings, const diff::Rules& rules, PhaseListener listener)
    : gpu_{stage.gpu},
      cursor_{stage.cursor},
      settings_{settings},
      rules_{rules},
      listener_{std::move(listener)},
      memory_{stage.memory},
      modules_{stage.modules},
      launcher_{stage.launcher},
      textures_{stage.textures} {}

void Replayer::begin(Phase phase) {
  phase_ = phase;
  diff::ReplayedLaunch stuck = skipped(cursor_.process(), cursor_.launch(), {});
  stuck.phase = phase;
  stuck.replays = result_.replays;
  stuck.new_code = result_.new_code;
  if (phase == Phase::launch) {
    stuck.verdict = Verdict::hang;
    if (const auto why = control_ == Control::not_run ? excuse_for_hang(cursor_, hazards_) : std::nullopt)
      excuse(stuck, "it does not finish", *why);
  }
  listener_(std::move(stuck), is_partial());
}

std::optional<std::uint32_t> Replayer::argument_into(std::uint32_t allocation) const {
  const capture::Launch& launch = cursor_.launch();
  for (const auto& pointer : capture::argument_pointers(cursor_.process().kernel(launch), launch, cursor_.memory()))
    if (pointer.allocation->id == allocation) return pointer.argument;
  return std::nullopt;
}

diff::ReplayedLaunch Replayer::replay(const Variant& variant, bool runs_once) {
  runs_once_ = runs_once;
  result_ = skipped(cursor_.process(), cursor_.launch(), {});
  try {
    run_all(variant);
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
  if (const auto why = control_ == Control::not_run ? excuse_for_fault(cursor_, hazards_) : std::nullopt)
    return excuse(result_, "it fails with " + error, *why);
  result_.verdict = Verdict::fault;
  result_.reason = "launch: " + error;
  if (const auto stray = stray_pointer(cursor_)) {
    result_.reason += "; " + stray->reason;
    result_.argument = stray->argument;
  }
}

void Replayer::conclude_overrun(const GpuMemory::Overrun& overrun) {
  result_.verdict = Verdict::fault;
  result_.reason = fmt::format("it wrote {} outside every allocation, from {:#x} on", counted(overrun.bytes, "byte"),
                               overrun.address);
  const auto [below, above, past, before] = neighbours_of(cursor_.memory(), overrun.address);
  const capture::Allocation& nearest = past <= before ? *below : *above;
  result_.argument = argument_into(nearest.id);
  result_.reason +=
      fmt::format("; that is {} {} {}{}", counted(std::min(past, before), "byte"),
                  past <= before ? "past the end of" : "before", diff::allocation_label(nearest),
                  result_.argument ? fmt::format(", which argument {} points into", *result_.argument) : "");
}

void Replayer::run_control() {
  std::optional<Setup> setup;
  try {
    setup.emplace(Setup{modules_.function(cursor_), cursor_.launch(), true});
    launcher_.configure(setup->launch, setup->function.handle, true);
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error&) {
    return;  // new code can run where the recorded code cannot
  }
  hazards_ = setup->function.module.hazards;
  control_ = run_once(*setup, false).empty() ? Control::exact : Control::differs;
  result_.replays = 0;
}

Setup Replayer::prepare(const Variant& variant) {
  begin(Phase::load);
  Setup setup{variant.code ? modules_.function(cursor_, *variant.code) : modules_.function(cursor_), cursor_.launch(),
              variant.is_as_recorded()};
  setup.launch.grid = variant.grid.value_or(setup.launch.grid);
  setup.launch.block = variant.block.value_or(setup.launch.block);
  setup.launch.shared = variant.shared.value_or(setup.launch.shared);
  textures_.create();
  if (!setup.is_as_recorded && cursor_.launch().after) run_control();

  begin(Phase::load);
  hazards_ = setup.function.module.hazards;
  result_.new_code = variant.code != nullptr;
  result_.from_ptx = setup.function.module.from_ptx &&
                     cursor_.process().context(cursor_.launch()).architecture != gpu_.properties.architecture;
  launcher_.configure(setup.launch, setup.function.handle, setup.is_as_recorded);
  return setup;
}

void Replayer::run_all(const Variant& variant) {
  if (auto reason = reason_not_to_run(cursor_.process(), cursor_.launch())) {
    result_.reason = std::move(*reason);
    return;
  }
  if (cursor_.launch().updated && variant.code == nullptr) {
    result_.reason = "its result was accepted from newer code than the one stored; replay it with --with";
    return;
  }
  control_ = Control::not_run;
  result_.new_code = false;
  result_.changed_nothing = cursor_.launch().after && cursor_.after().chunks.empty();
  if (!cursor_.launch().after) memory_.widen();
  begin(Phase::reserve);
  memory_.reserve();
  const Setup& setup = setup_.emplace(prepare(variant));

  const std::vector<ChunkKey> different = run_once(setup, false);
  result_.fingerprint = memory_.fingerprint(different);
  if (memory_.overrun() && (different.empty() || !is_partial())) {
    conclude_overrun(*memory_.overrun());
  } else if (!cursor_.launch().after) {
    result_.reason = "it finishes now, but did not when it was recorded, so there is no result to compare with";
  } else if (!different.empty() && is_partial()) {
    memory_.widen();
    result_.replays = 0;
    run_all(variant);
  } else if (runs_once_) {
    result_.verdict = different.empty() ? Verdict::exact : Verdict::mismatch;
  } else {
    if (settings_.keeps_results)
      memory_.read(different, [&](ChunkKey key, ByteView bytes) {
        result_.results.push_back({key.allocation, key.chunk, copy_of(bytes)});
      });
    judge(setup, different);
  }
}

std::vector<ChunkKey> Replayer::run_once(const Setup& setup, bool beside_other_work) {
  const Modules::Function& function = setup.function;
  begin(Phase::restore);
  memory_.restore();
  textures_.enter();
  launcher_.enter(function.module);

  ++result_.replays;
  begin(Phase::launch);
  try {
    if (beside_other_work) launcher_.compete(result_.replays);
    launcher_.launch(cursor_.process().kernel(cursor_.launch()), setup.launch, function);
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
  const std::uint32_t architecture = cursor_.process().context(cursor_.launch()).architecture;
  // An imported launch has no architecture to go back to.
  if ((result_.from_ptx || result_.new_code) && cursor_.info().imported.empty() &&
      architecture != gpu_.properties.architecture && !rules_.policy(result_.symbol, std::nullopt).tolerance)
    return Excuse{
        fmt::format("it was recorded on sm_{}, whose code may round otherwise; replay it there, or give a tolerance",
                    architecture)};
  const auto is_untouched = [&](ChunkKey key) {
    return memory_.hash(key) == cursor_.memory().hash(key.allocation, key.chunk);
  };
  if (cursor_.launch().peers && std::ranges::all_of(different, is_untouched))
    return Excuse{"only in memory that it does not write, and that another GPU may have written"};
  return std::nullopt;
}

bool Replayer::reads_outside_scope(const Setup& setup, const Evidence& evidence) {
  memory_.poison_out_of_scope();
  const std::vector<ChunkKey> different = run_once(setup, false);
  --result_.replays;  // it ran on other memory
  return !evidence.unlike_reference(different).empty();
}

bool Replayer::needs_more_replays(const Evidence& evidence) const {
  const Finding finding = evidence.finding();
  if (result_.replays < settings_.repeat) return true;
  if (finding == Finding::exact || (finding == Finding::close && !settings_.strict)) return false;
  // A kernel that waits for the host is slow without it, and a flag that the host set has no rounding to be found.
  const auto is_hosts_flag = [](const diff::Difference& difference) {
    return is_shared(difference.kind) && difference.values && !is_floating(difference.values->dtype);
  };
  if (control_ != Control::exact && std::ranges::all_of(evidence.differences(), is_hosts_flag) &&
      !evidence.replays_vary())
    return result_.replays < 2;
  return result_.replays < (finding < Finding::undecided ? kFewestReplays
                            : evidence.replays_vary()    ? kMostReplays
                                                         : kMostReplaysThatAgree);
}

void Replayer::judge(const Setup& setup, const std::vector<ChunkKey>& different) {
  const std::optional<Excuse> from_outside = different.empty() ? std::nullopt : excuse_from_outside(different);
  const diff::LaunchBuffers buffers{cursor_, rules_};
  Evidence evidence{buffers, memory_};
  evidence.add_replay(different);
  while (needs_more_replays(evidence)) evidence.add_replay(run_once(setup, result_.replays % 2 == 1));
  result_.differences = evidence.differences();
  result_.spread = evidence.spread();

  const Finding finding = evidence.finding();
  const bool is_ignored = worst_standing(result_.differences) == diff::Standing::ignored;
  if (finding == Finding::exact) {
    result_.verdict = Verdict::exact;
  } else if (finding == Finding::close && (is_ignored || !settings_.strict || !evidence.replays_vary())) {
    result_.verdict = Verdict::close;
    result_.reason = is_ignored ? "it differs only in buffers that the rules ignore" : "it is within the tolerance";
  } else if (finding <= Finding::large) {
    result_.verdict = Verdict::nondeterministic;
    result_.beyond_rounding = finding >= Finding::accepted;
    result_.is_undecided = finding == Finding::large;
    result_.rules = evidence.rules_to_accept();
    result_.reason = fmt::format("replays differ from one another {}",
                                 finding == Finding::close      ? "within the tolerance"
                                 : finding == Finding::rounding ? "by float rounding"
                                 : finding == Finding::accepted ? "by more than float rounding, which a rule accepts"
                                                                : "by more than float rounding");
  } else if (finding == Finding::undecided) {
    result_.is_undecided = true;
    result_.reason = diff::kTypeInDoubt;
    result_.rules = rules_to_state_types(result_.symbol, result_.differences);
  } else {
    explain(setup, evidence, from_outside);
  }
}

void Replayer::explain(const Setup& setup, const Evidence& evidence, const std::optional<Excuse>& from_outside) {
  std::vector<diff::Difference> unexplained = result_.differences;
  std::erase_if(unexplained,
                [](const diff::Difference& difference) { return difference.standing <= diff::Standing::close; });
  const auto why = control_ == Control::exact ? std::nullopt
                   : from_outside             ? from_outside
                                              : excuse_for_difference(cursor_, hazards_, unexplained);
  if (why) {
    excuse(result_, "it differs from the recording", *why);
    result_.is_undecided = result_.new_code;
  } else if (!evidence.replays_vary() && reads_outside_scope(setup, evidence)) {
    result_.reason = "it reads " + unreached_memory(cursor_);
  } else {
    result_.verdict = Verdict::mismatch;
    result_.reason = evidence.replays_vary() ? "replays vary, and the recording lies far outside their spread"
                                             : "replays agree with one another, and not with the recording";
  }
}

}  // namespace reprise::replay
