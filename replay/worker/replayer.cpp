#include "replay/worker/replayer.hpp"

#include "base/quantity.hpp"
#include "capture/memory/nearby_allocations.hpp"
#include "replay/verdict/store_check.hpp"
#include "replay/worker/whole_graph.hpp"

namespace reprise::replay {
namespace {

using results::Phase;
using Finding = ReplayStats::Finding;

void skip(results::ReplayedLaunch& result, std::string_view what_happened, const SkipReason& why) {
  result.verdict = Verdict::skipped;
  result.reason = fmt::format("{}, but {}", what_happened, why.reason);
  result.argument = why.argument;
}

}  // namespace

results::ReplayedLaunch skipped(const capture::Process& process, const capture::Launch& launch, std::string reason) {
  return {process.number(), launch.number,     process.kernel(launch).symbol,
          Verdict::skipped, std::move(reason), origin_of(process, launch)};
}

Replayer::Replayer(ReplayContext& context, const Settings& settings, const analysis::Rules& rules,
                   PhaseListener listener)
    : context_{context},
      gpu_{context.gpu},
      cursor_{context.cursor},
      settings_{settings},
      rules_{rules},
      listener_{std::move(listener)},
      memory_{context.memory},
      modules_{context.modules},
      launcher_{context.launcher},
      textures_{context.textures},
      unsafe_patterns_{context.unsafe_patterns} {}

void Replayer::begin(Phase phase) {
  phase_ = phase;
  results::ReplayedLaunch stuck = skipped(cursor_.process(), cursor_.launch(), {});
  stuck.phase = phase;
  stuck.replays = result_.replays;
  stuck.new_code = result_.new_code;
  if (phase == Phase::launch) {
    // Nothing says how long it took when it was recorded, so it may only be slow.
    if (took_ || !cursor_.launch().after) stuck.verdict = Verdict::hang;
    if (const auto why = control_ == Control::not_run ? skip_reason_for_hang(cursor_, hazards_) : std::nullopt)
      skip(stuck, "it does not finish", *why);
  }
  listener_({Message::Kind::phase, {}, std::move(stuck), is_partial(), took().count(), pattern_});
}

std::optional<std::uint32_t> Replayer::argument_into(std::uint32_t allocation) const {
  const capture::Launch& launch = cursor_.launch();
  for (const auto& pointer : capture::argument_pointers(cursor_.process().kernel(launch), launch, cursor_.memory()))
    if (pointer.allocation->id == allocation) return pointer.argument;
  return std::nullopt;
}

results::ReplayedLaunch Replayer::replay(const Variant& variant, bool runs_once) {
  runs_once_ = runs_once;
  pattern_.clear();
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
  if (const auto why = control_ == Control::not_run ? skip_reason_for_fault(cursor_, hazards_) : std::nullopt)
    return skip(result_, "it fails with " + error, *why);
  if (setup_ && !setup_->function.variables.doubt.empty()) {
    result_.is_undecided = true;
    return skip(result_, "it fails with " + error, {setup_->function.variables.doubt});
  }
  result_.verdict = Verdict::fault;
  result_.fault = {gpu_.device.cuCtxSynchronize()};
  result_.reason = "launch: " + error;
  if (const auto invalid = invalid_pointer(cursor_)) {
    result_.reason += "; " + invalid->reason;
    result_.argument = invalid->argument;
  }
}

void Replayer::conclude_overrun(const GpuMemory::Overrun& overrun) {
  result_.verdict = Verdict::fault;
  result_.fault = {overrun.address, overrun.bytes};
  result_.reason = fmt::format("it wrote {} outside every allocation, from {:#x} on", counted(overrun.bytes, "byte"),
                               overrun.address);
  const auto [below, above, past, before] = neighbours_of(cursor_.memory(), overrun.address);
  const capture::Allocation& nearest = past <= before ? *below : *above;
  result_.argument = argument_into(nearest.id);
  result_.reason +=
      fmt::format("; that is {} {} {}{}", counted(std::min(past, before), "byte"),
                  past <= before ? "past the end of" : "before", analysis::allocation_label(nearest),
                  result_.argument ? fmt::format(", which argument {} points into", *result_.argument) : "");
}

Setup Replayer::load(const Variant& variant) {
  if (cursor_.launch().nodes.empty())
    return {variant.code ? modules_.function(cursor_, *variant.code) : modules_.function(cursor_), cursor_.launch(),
            variant.changes_nothing()};
  auto graph = std::make_shared<WholeGraph>(context_, variant.for_nodes);
  return {graph->function(), cursor_.launch(), variant.changes_nothing(), graph};
}

bool Replayer::is_untouched(ChunkKey key) const {
  return memory_.hash(key) == cursor_.memory().hash(key.allocation, key.chunk);
}

// As when the host fills one half of a pinned buffer while the launch reads the other. There are none if anything else
// differs too, since the launch may have read what was written.
std::vector<std::uint32_t> Replayer::find_written_by_others(const std::vector<ChunkKey>& different) const {
  std::set<std::uint32_t> ids;
  for (const ChunkKey key : different) {
    if (!is_shared(cursor_.memory().find(key.allocation)->kind) || !is_untouched(key)) return {};
    ids.insert(key.allocation);
  }
  if (ids.empty()) return {};
  for (const capture::ChunkChange& change : cursor_.after().chunks)
    if (ids.contains(change.allocation) && !is_untouched({change.allocation, change.chunk})) return {};
  const analysis::LaunchBuffers buffers{cursor_, rules_};
  for (const std::uint32_t id : ids)
    if (!buffers.only_reads(cursor_.memory().find(id))) return {};
  return {ids.begin(), ids.end()};
}

// Only the recorded code can show which changes are not the launch's, and which bytes a graph leaves as it got them.
std::vector<ChunkKey> Replayer::run_first(const Setup& setup) {
  std::vector<ChunkKey> different = run_once(setup);
  if (!setup.is_as_recorded || !cursor_.launch().after) return different;
  result_.written_by_others = find_written_by_others(different);
  if (!result_.written_by_others.empty()) {
    result_.changed_nothing = cursor_.after().chunks.size() == different.size();
    return {};
  }
  if (!setup.graph || !leftovers_.empty()) return different;
  leftovers_ = leftovers_of(cursor_, memory_, different);
  return leftovers_.empty() ? different : run_aside(setup);
}

void Replayer::run_control() {
  try {
    const Setup setup = load({});
    if (!setup.graph) launcher_.configure(setup.launch, setup.function.handle, true);
    control_setup_.emplace(setup);
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error&) {
    return;  // new code can run where the recorded code cannot
  }
  hazards_ = control_setup_->function.module.hazards;
  control_ = run_first(*control_setup_).empty() ? Control::exact : Control::differs;
  --result_.replays;
}

Setup Replayer::prepare(const Variant& variant) {
  begin(Phase::load);
  Setup setup = load(variant);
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
  if (!setup.graph) launcher_.configure(setup.launch, setup.function.handle, setup.is_as_recorded);
  return setup;
}

void Replayer::run_all(const Variant& variant) {
  const bool takes_graphs = !settings_.bench && !variant.grid && !variant.block && !variant.shared;
  if (auto reason = reason_not_to_run(cursor_.process(), cursor_.launch(), takes_graphs)) {
    result_.reason = std::move(*reason);
    return;
  }
  if (cursor_.launch().updated && variant.code == nullptr) {
    result_.reason = "its result was accepted from newer code than the one stored; replay it with --with";
    return;
  }
  if (variant.code != nullptr && !variant.code->problem.empty()) {
    result_.reason = variant.code->problem;
    return;
  }
  control_ = Control::not_run;
  setup_.reset();
  control_setup_.reset();
  took_.reset();
  leftovers_.clear();
  result_.written_by_others.clear();
  result_.new_code = false;
  result_.changed_nothing = cursor_.launch().after && cursor_.after().chunks.empty();
  if (!cursor_.launch().after || !cursor_.launch().nodes.empty()) memory_.widen();
  begin(Phase::reserve);
  memory_.reserve();
  const Setup& setup = setup_.emplace(prepare(variant));

  const std::vector<ChunkKey> different = run_first(setup);
  if (setup.graph) result_.launches_inside = setup.graph->launches_inside();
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
      for (auto& [key, bytes] : memory_.read(different))
        result_.results.push_back({key.allocation, key.chunk, std::move(bytes)});
    judge(setup, different);
    if (result_.verdict <= Verdict::nondeterministic && variant.code != nullptr && !variant.code->is_same_kernel &&
        !settings_.bench && may_start_early(cursor_.launch()))
      skip(result_, "its result holds",
           {"it is a dependent launch and ran alone here, which does not show that the new code waits for the launch "
            "before it"});
  }
}

std::vector<ChunkKey> Replayer::run_aside(const Setup& setup, std::uint32_t number, const Chunks& patterned) {
  std::vector<ChunkKey> different = run_once(setup, number, patterned);
  --result_.replays;
  return different;
}

std::vector<ChunkKey> Replayer::run_once(const Setup& setup, std::uint32_t number, const Chunks& patterned) {
  const Modules::Function& function = setup.function;
  begin(Phase::restore);
  memory_.restore();
  memory_.overwrite(leftovers_);
  memory_.overwrite(patterned);
  textures_.enter();
  setup.graph ? setup.graph->enter() : launcher_.enter(function);
  const auto leave = [&] { setup.graph ? setup.graph->leave() : launcher_.leave(function); };

  ++result_.replays;
  begin(Phase::launch);
  const auto start = std::chrono::steady_clock::now();
  try {
    if (number % 2 == 1) launcher_.compete(number);
    setup.graph ? setup.graph->launch()
                : launcher_.launch(cursor_.process().kernel(cursor_.launch()), setup.launch, function);
  } catch (const Error&) {
    if (gpu_.has_failed()) throw Fault{error_name(gpu_.device, gpu_.device.cuCtxSynchronize())};
    leave();
    throw;
  }
  if (const CUresult status = gpu_.device.cuCtxSynchronize(); status != CUDA_SUCCESS)
    throw Fault{error_name(gpu_.device, status)};
  if (!took_) took_ = std::chrono::ceil<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start);

  begin(Phase::compare);
  leave();
  textures_.leave();
  std::vector<ChunkKey> different = memory_.compare(result_.written_by_others);
  for (const ChunkKey key : different) {
    if (!patterned.empty() || std::ranges::count(result_.written_by_others, key.allocation) == 0) continue;
    result_.is_undecided = true;
    fail("one replay wrote {}, which it is given as const, and another did not",
         analysis::allocation_label(*cursor_.memory().find(key.allocation)));
  }
  return setup.graph ? without_freed(cursor_, std::move(different)) : different;
}

// Memory must hold the result that differs.
std::optional<SkipReason> Replayer::outside_skip_reason(const std::vector<ChunkKey>& different) const {
  const std::uint32_t architecture = cursor_.process().context(cursor_.launch()).architecture;
  // An imported launch has no architecture to go back to.
  if ((result_.from_ptx || result_.new_code) && cursor_.info().imported.empty() &&
      architecture != gpu_.properties.architecture && !rules_.policy(result_.symbol, std::nullopt).tolerance)
    return SkipReason{
        fmt::format("it was recorded on sm_{}, whose code may round otherwise; replay it there, or give a tolerance",
                    architecture)};
  if (cursor_.launch().peers && std::ranges::all_of(different, [&](ChunkKey key) { return is_untouched(key); }))
    return SkipReason{"only in memory that it does not write, and that another GPU may have written"};
  return std::nullopt;
}

bool Replayer::reads_outside_scope(const Setup& setup, const ReplayStats& stats) {
  memory_.poison_out_of_scope();
  return !stats.has_seen(run_aside(setup));
}

Finding Replayer::replay_until_known(const Setup& setup, ReplayStats& stats) {
  const auto replay_to = [&](std::uint32_t count) {
    while (result_.replays < count) stats.add_replay(run_once(setup, result_.replays));
  };
  replay_to(settings_.repeat);
  if (stats.spread().differing == 0 || (stats.is_within_tolerance() && !settings_.strict)) return stats.finding();

  // A kernel that waits for the host is slow without it, and a flag that the host set has no rounding to be found.
  const auto is_hosts_flag = [](const diff::Difference& difference) {
    return is_shared(difference.kind) && difference.values && !is_floating(difference.values->dtype);
  };
  if (control_ != Control::exact && std::ranges::all_of(stats.differences(), is_hosts_flag)) {
    replay_to(2);
    if (!stats.replays_vary()) return stats.finding();
  }
  for (replay_to(kFewestReplays);; replay_to(result_.replays + kFewestReplays)) {
    const Finding finding = stats.finding();
    // Where the noise is the recorded code's, more replays of other code cannot help it.
    if (finding < Finding::undecided || result_.replays >= most_replays(stats.replays_vary()) ||
        (stats.control_has_run() && !cursor_.launch().updated))
      return finding;
  }
}

void Replayer::judge(const Setup& setup, const std::vector<ChunkKey>& different) {
  const std::optional<SkipReason> from_outside = different.empty() ? std::nullopt : outside_skip_reason(different);
  const analysis::LaunchBuffers buffers{cursor_, rules_};
  ReplayStats::RunControl run_control;
  if (control_setup_) run_control = [&](std::uint32_t number) { return run_aside(*control_setup_, number); };
  ReplayStats stats{buffers, memory_, !setup.is_as_recorded, run_control};
  stats.add_replay(different);
  const Finding finding = replay_until_known(setup, stats);
  result_.differences = stats.differences();
  result_.spread = stats.spread();

  const bool is_ignored = worst_standing(result_.differences) == diff::Standing::ignored;
  if (finding == Finding::exact) {
    result_.verdict = Verdict::exact;
  } else if (finding == Finding::close && (is_ignored || !settings_.strict || !stats.replays_vary())) {
    result_.verdict = Verdict::close;
    result_.reason = is_ignored ? "it differs only in buffers that the rules ignore" : "it is within the tolerance";
  } else if (finding <= Finding::large) {
    result_.verdict = Verdict::nondeterministic;
    result_.beyond_rounding = finding >= Finding::accepted;
    result_.is_undecided = finding == Finding::large;
    result_.rules = stats.rules_to_accept();
    result_.reason =
        fmt::format("replays {}differ from one another {}", stats.control_varies() ? "of the recorded code too " : "",
                    finding == Finding::close      ? "within the tolerance"
                    : finding == Finding::rounding ? "by float rounding"
                    : finding == Finding::accepted ? "by more than float rounding, which a rule accepts"
                                                   : "by more than float rounding");
  } else if (finding == Finding::unmeasured) {
    result_.is_undecided = true;
    result_.reason =
        "replays vary, and the recorded code cannot run here to show whether it does too; give a tolerance";
  } else if (finding == Finding::undecided) {
    result_.is_undecided = true;
    result_.reason = diff::kTypeInDoubt;
    result_.rules = rules_to_state_types(result_.symbol, result_.differences);
  } else {
    explain(setup, stats, from_outside);
  }
  if (!control_setup_ || result_.verdict > Verdict::nondeterministic) return;
  // A tool would report what the pattern does, and the stored code of an updated launch is out of date.
  if (!result_.beyond_rounding && !settings_.has_tool && !cursor_.launch().updated) check_stores(setup, buffers);
  if (settings_.bench) run_aside(setup);  // it learns from memory what the variant writes
}

void Replayer::check_stores(const Setup& setup, const analysis::LaunchBuffers& buffers) {
  for (const Output& output : possible_outputs(buffers)) {
    const analysis::Buffer& buffer = output.buffer;
    const std::string name = fmt::format("{} {} {}", cursor_.kernel().id, buffer.argument().value_or(UINT32_MAX),
                                         buffer.pointer ? buffer.pointer->offset : buffer.allocation->id);
    if (std::ranges::count(unsafe_patterns_, name) != 0) continue;
    const auto run = [&](const Chunks& patterned, bool is_recorded_code) {
      pattern_ = is_recorded_code ? name : "";
      try {
        std::vector<ChunkKey> different = run_aside(is_recorded_code ? control_setup_.value() : setup, 0, patterned);
        pattern_.clear();
        std::erase_if(different, [&](ChunkKey key) { return !patterned.contains(key); });
        return memory_.read(different);
      } catch (const Fault& fault) {
        if (is_recorded_code) throw UnsafePattern{};
        throw Fault{
            fmt::format("{}, on an output filled with a pattern that the recorded code overwrites", fault.what())};
      }
    };
    std::vector<diff::Difference> dropped = find_dropped_stores(buffers, output, run);
    if (dropped.empty()) continue;
    result_.verdict = Verdict::mismatch;
    result_.reason =
        "its result depends on what the output held before: the recorded code overwrites a pattern there, and "
        "this does not";
    result_.spread = {};
    result_.differences = std::move(dropped);
    // A compiler may store a struct's padding or leave it, and nothing says which of its bytes are members.
    if (buffers.hints_of(buffer).has_structs) {
      result_.verdict = Verdict::skipped;
      result_.is_undecided = true;
      result_.reason += "; those bytes lie in structs, and may be only their padding";
      return;
    }
    // Accepting it changes no byte, and marks the stored code as out of date.
    const diff::Difference& first = result_.differences[0];
    const ChunkKey key{first.allocation, static_cast<std::uint32_t>(first.offset / kChunkSize)};
    if (settings_.keeps_results && result_.results.empty())
      result_.results.push_back({key.allocation, key.chunk, buffers.after(key)});
    return;
  }
}

void Replayer::explain(const Setup& setup, const ReplayStats& stats, const std::optional<SkipReason>& from_outside) {
  std::vector<diff::Difference> unexplained = result_.differences;
  std::erase_if(unexplained,
                [](const diff::Difference& difference) { return difference.standing <= diff::Standing::close; });
  const auto why = !setup.function.variables.doubt.empty() ? SkipReason{setup.function.variables.doubt}
                   : control_ == Control::exact            ? std::nullopt
                   : from_outside                          ? from_outside
                                                           : skip_reason_for_difference(cursor_, hazards_, unexplained);
  if (why) {
    skip(result_, "it differs from the recording", *why);
    result_.is_undecided = result_.new_code;
  } else if (!stats.replays_vary() && reads_outside_scope(setup, stats)) {
    result_.reason = "it reads " + unreached_memory(cursor_);
  } else {
    result_.verdict = Verdict::mismatch;
    result_.reason = stats.control_varies()    ? "it differs from the recording by more than the recorded code varies"
                     : !stats.replays_vary()   ? "replays agree with one another, and not with the recording"
                     : stats.control_has_run() ? "replays vary, and those of the recorded code do not"
                                               : "replays vary, and the recording lies far outside their spread";
  }
}

}  // namespace reprise::replay
