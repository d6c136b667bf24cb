#include "record/recorder.hpp"

#include <csignal>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "base/thread.hpp"
#include "describe/flight_summary.hpp"
#include "describe/record_summary.hpp"
#include "record/destination.hpp"
#include "record/sites/foreign.hpp"
#include "record/tensors/operator_tensors.hpp"

namespace reprise::interpose {
namespace {

options::RecordOptions read_options(std::string& problem) {
  try {
    auto options = options::RecordOptions::from_environment();
    if (!options.rules.empty()) analysis::read_rules(options.rules);  // refused before anything is created
    // Here no lock is held. Later, the loader could wait for a thread that waits for one of ours.
    if (!options.observer.empty()) options::load_observer(options.observer);
    if (options.uses_spool() && options.spool.empty())
      fail("--on with checkpoints needs a launcher to hold them; run the program under 'reprise record'");
    return options;
  } catch (const Error& error) {
    problem = error.what();
    return {};
  }
}

}  // namespace

Recorder::Recorder(Device& device, std::function<void()> on_start)
    : device_{device}, on_start_{std::move(on_start)}, options_{read_options(bad_option_)} {}

void Recorder::follow_frameworks() {
  if (!sites_) return;
  const bool watches = (options_.follows_progress() || takes_checkpoints()) && !selector_.is_paused();
  using enum Sites::Following;
  sites_->set_following(phase_ == Phase::off                     ? no
                        : watches || selector_.may_select_soon() ? yes
                        : selector_.selects_nothing()            ? no
                                                                 : while_kernels_are_new);
}

std::unique_ptr<Tensors> Recorder::make_tensors() {
  if (!options_.finds_tensors()) return nullptr;
  const auto replace = [this](std::uint32_t context, const Subdivision::Replacement& replacement) {
    if (const auto recorder = find(context)) recorder->replace(replacement);
  };
  return std::make_unique<Tensors>(journal_, *sites_, options_.snapshots_by_tensor() ? replace : Tensors::Replace{});
}

void Recorder::name_array(std::uint64_t address, std::uint64_t size, const std::string& name) {
  if (tensors_ && phase_ == Phase::recording) tensors_->name_array(address, size, name);
}

void Recorder::start() {
  try {
    if (!bad_option_.empty()) throw Error{bad_option_};
    // Only now, since a program may set its own rank.
    if (!options_.rank.holds(capture::own_rank())) {
      log_debug("--rank leaves this process out");
      phase_ = Phase::off;
      return;
    }
    if (!options_.observer.empty()) start_plugin();
    folder_ = open_capture(options_);
    Journal::Callbacks callbacks{[this] { return options_.paused ? look_for_resumption() : look_for_request(); },
                                 [this] { end_early(); }};
    if (options_.uses_spool() && options_.searches_values()) {
      nans_ = std::make_unique<NanWatch>(journal_, options_, folder_, sites_.get(), tensors_.get());
      callbacks.follow = std::bind_front(&NanWatch::follow, nans_.get());
    }
    journal_.open(folder_, describe_process(device_, options_), options_, std::move(callbacks));
    if (options_.follows_progress())
      monitor_ = &own_monitor_.emplace(device_, options_, [this](const FailureEvent& failure) {
        options_.ends_at_hang ? end_if_hung(failure) : raise(failure);
      });
    if (options_.paused) look_for_resumption();  // a process that starts after it misses no launch
    is_open_ = true;
    phase_ = Phase::recording;
    on_start_();
    if (!options_.nvtx.empty() && !OpenRanges::is_the_tool())
      tell_user(fmt::format("--nvtx sees no ranges while {} names another tool; unset it", OpenRanges::kToolVariable));
  } catch (const std::exception& error) {
    phase_ = Phase::off;
    tell_unrecorded(bad_option_.empty()
                        ? fmt::format("{}; name a folder that can be written in REPRISE_OUTPUT", error.what())
                        : bad_option_);
  }
}

void Recorder::start_plugin() {
  try {
    plugin_ = &own_plugin_.emplace(options::load_observer(options_.observer), tensors_.get());
  } catch (const Error& error) {
    bad_option_ = error.what();
    throw;
  }
}

bool Recorder::look_for_resumption() {
  if (!is_present(capture::trigger_path(folder_))) return false;
  if (selector_.resume()) File::try_create(journal_.files().trigger_mark());
  return true;
}

bool Recorder::look_for_request() {
  if (options_.on.empty()) return true;
  // The journal asks every millisecond while it is busy, and the folder may be on a server.
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return false;
  next_look_ = now + std::chrono::milliseconds{100};
  const bool has_nan = nans_ && nans_->is_to_stop();
  if (!has_nan && !is_present(capture::trigger_path(folder_))) return false;
  const auto event = has_nan ? capture::Event::nan : capture::Event::trigger;
  start_quiet_thread("reprise-stop", [this, event] { stop_at(event); }).detach();
  return true;
}

void Recorder::stop_at(capture::Event event) try {
  if (event == capture::Event::nan) return raise({event, 0});
  if (const auto own = checkpoints()) own->end_at_next_wait();
  raise({event, 0});
  // Otherwise the launcher has yet to write it.
  if (!options_.uses_spool() ||
      !fs::exists(capture::Spool{options_.spool}.packs_of(journal_.files().number()).folder()))
    File::try_create(journal_.files().trigger_mark());
} catch (const std::exception& error) {
  tell_user(error.what());
}

void Recorder::raise(const FailureEvent& failure) {
  for (const auto all = contexts(); const auto& [id, context] : *all) context->close();
  if (const auto own = checkpoints()) own->end_at(failure.event);
  journal_.raise(failure);
}

void Recorder::end_if_hung(const FailureEvent& failure) {
  if (const auto own = checkpoints()) own->end_at(failure.event);
  if (failure.event != capture::Event::hang) return;
  journal_.persist_all();
  tell_user(fmt::format("a launch has run for longer than --timeout {}, so the program is killed",
                        format_duration(options_.timeout)));
  kill(getpid(), SIGKILL);
}

void Recorder::end_early() {
  for (const auto all = contexts(); const auto& [id, context] : *all) context->abandon({});
  summarise();
  // Only now, since a thread that has been given the fault no longer waits once these are set.
  if (FaultMonitor* monitor = monitor_) monitor->stop();
  has_ended_early_ = true;
  phase_ = Phase::off;
}

// The launcher gives the whole summary, but only once the program has ended, which a hung one may never do.
void Recorder::summarise() {
  if (is_summarised_.exchange(true) || (under_launcher() && options_.on.empty())) return;
  try {
    const fs::path folder = fs::proximate(under_launcher() ? fs::path{options_.output} : folder_);
    const capture::Process process{folder_, journal_.files().number()};
    if (!under_launcher()) {
      for (const std::string& line : describe::record_summary(folder, {&process, 1}, options_)) tell_user(line);
    } else if (const std::string headline = describe::catch_headline(process); !headline.empty()) {
      tell_user(fmt::format("{}; {}the program goes on unwatched", headline,
                            options_.uses_spool() ? "" : printable(folder.string()) + " is written, and "));
    }
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
}

void Recorder::drain() {
  if (FaultMonitor* monitor = monitor_) monitor->drain();
  for (const auto all = contexts(); const auto& [id, context] : *all) context->drain();
  if (const auto own = checkpoints()) own->drain(CheckpointRecorder::Contents::unstored);
  journal_.persist_finished();
}

void Recorder::persist() {
  if (phase_ != Phase::recording) return;
  drain();
  journal_.persist_all();
}

std::optional<Recorder::Position> Recorder::position() const {
  if (!is_open_) return std::nullopt;
  return Position{folder_.c_str(), journal_.files().number(), journal_.next_launch()};
}

void Recorder::finish() {
  if (phase_.exchange(Phase::off) != Phase::recording && !has_ended_early_) return;
  try {
    drain();
    for (const auto all = contexts(); const auto& [id, context] : *all) context->close();
    if (const auto own = checkpoints()) own->close();
    if (FaultMonitor* monitor = monitor_) monitor->stop();
    journal_.close();
    summarise();
  } catch (const std::exception& error) {
    tell_user(error.what());
  }
}

std::shared_ptr<const Recorder::ContextRecorders> Recorder::contexts() {
  const std::lock_guard lock{mutex_};
  return contexts_;
}

std::shared_ptr<ContextRecorder> Recorder::find(std::uint32_t context) {
  const std::lock_guard lock{mutex_};
  const auto found = contexts_->find(context);
  return found == contexts_->end() ? nullptr : found->second;
}

void Recorder::change_contexts(const std::function<void(ContextRecorders&)>& change) {
  std::shared_ptr<const ContextRecorders> replaced;  // destroyed after the lock is released
  const std::lock_guard lock{mutex_};
  auto changed = std::make_shared<ContextRecorders>(*contexts_);
  change(*changed);
  replaced = std::exchange(contexts_, std::move(changed));
}

bool Recorder::takes_snapshots() const { return phase_ != Phase::off && !is_only_a_log(); }

void Recorder::context_opened(const Context& context) {
  const FastPath::Suspension suspension;  // any call may be the first to use it
  if (context.unsupported) {
    unsupported("work on " + context.gpu.name);
    const std::lock_guard lock{mutex_};
    if (reported_.insert(*context.unsupported).second) tell_unrecorded(*context.unsupported);
    return;
  }
  if (phase_ == Phase::waiting) start();
  if (phase_ != Phase::recording) return;
  log_debug("tracking context {} on {}, for {}", context.record.id, context.gpu.name, folder_.native());
  journal_.add(context.record);
  if (FaultMonitor* monitor = monitor_) monitor->add(context);
  if (is_only_a_log() || journal_.snapshots_stopped()) return;
  try {
    if (takes_checkpoints()) return open_for_checkpoints(context);
    auto recorder = std::make_shared<ContextRecorder>(device_, context, journal_, program_order_, options_);
    change_contexts([&](ContextRecorders& all) { all[context.record.id] = std::move(recorder); });
  } catch (const std::exception& error) {
    journal_.stop_snapshots(fmt::format("{}; leave some memory free for reprise", error.what()));
  }
}

void Recorder::context_may_end(const Context& context) {
  if (FaultMonitor* monitor = monitor_) monitor->drain(&context);
  if (const auto recorder = find(context.record.id)) {
    recorder->drain();
    recorder->await_foreign_work([this](const Context& other) {
      const auto its_recorder = find(other.record.id);
      return its_recorder && !its_recorder->check_failed();
    });
  }
  if (const auto own = checkpoints()) {
    // Readbacks in another context may be waiting for this very thread.
    if (!own->is_of(context)) return;
    own->drain(CheckpointRecorder::Contents::stored);
  }
  journal_.persist_finished();
}

void Recorder::context_ended(const Context& context) {
  if (FaultMonitor* monitor = monitor_) monitor->remove(context);
  change_contexts([&](ContextRecorders& all) { all.erase(context.record.id); });
  if (const auto own = checkpoints(); own && own->is_of(context)) {
    own->close();
    const std::lock_guard lock{mutex_};
    checkpoints_.reset();
  }
}

void Recorder::allocated(const capture::Allocation& allocation) {
  const Operation operation{*this};
  capture::Allocation record = allocation;
  log_debug("{} {} allocation {}: {} bytes at {:#x} {}", record.tracked ? "tracking" : "cannot scan",
            name_of(record.kind), record.id, record.size, record.address, record.name);
  record.stack = call_stack();
  if (Plugin* plugin = plugin_) plugin->allocated(allocation);
  record.site = site();
  const auto recorder = find(record.context);
  recorder != nullptr&& record.tracked && !record.temporary ? recorder->add(record) : journal_.add(record);
  if (const auto own = checkpoints()) own->add(record);
  if (tensors_ && phase_ == Phase::recording) tensors_->allocated(record);
}

void Recorder::releasing(const capture::Allocation& allocation, Release release) {
  const Operation operation{*this};
  if (const auto own = checkpoints()) own->remove(allocation, release);
  if (Plugin* plugin = plugin_) plugin->released(allocation);
  if (tensors_) tensors_->releasing(allocation, release.only_renamed);
  const capture::Free free{allocation.id, call_stack(), {}, site()};
  if (const auto recorder = find(allocation.context); recorder && allocation.tracked && !allocation.temporary)
    return recorder->remove(allocation, release, free);
  journal_.add(free);
}

void Recorder::texture_created(const capture::Texture& texture) { journal_.add(texture); }

void Recorder::texture_destroyed(std::uint32_t id) { journal_.add(capture::Free{id}); }

bool Recorder::kernel_found(const Kernel& kernel) {
  journal_.add(kernel.record);
  if (sites_) sites_->note_new_kernel();
  const bool is_wanted = selector_.matches(kernel.record);
  log_debug("found kernel {}, {}{}", kernel.record.id, kernel.record.symbol,
            is_wanted ? "" : "; --kernel leaves it out");
  return is_wanted;
}

void Recorder::context_event_recording(const Context& /*context*/, CUcontext scope, CUevent event) {
  program_order_.record_all(scope, event);
}

void Recorder::context_event_awaiting(const Context& context, CUcontext scope, CUevent event) {
  note_other_work();
  program_order_.await_all(scope, event);
  if (const auto recorder = find(context.record.id)) recorder->close(std::nullopt);
}

void Recorder::event_recording(const Stream& stream, CUevent event) { program_order_.record(stream, event); }

void Recorder::event_awaiting(const Stream& stream, CUevent event) {
  note_other_work();
  program_order_.await(stream, event);
  if (const auto recorder = find(stream.context->record.id)) recorder->settle(stream);
}

void Recorder::stream_blocking(const Stream& stream) {
  note_other_work();
  const auto recorder = find(stream.context->record.id);
  if (!recorder) return;
  recorder->settle(stream);
  recorder->watchdog().note_blocking();
}

void Recorder::stream_closing(const std::optional<Stream>& stream) {
  const Operation operation{*this};
  if (const auto own = checkpoints()) own->close(stream);
  for (const auto all = contexts(); const auto& [id, context] : *all)
    if (!stream || stream->context->record.id == id) context->close(stream);
}

void Recorder::waited(CUresult result) {
  if (tensors_) operator_tensors::stop_awaiting();
  if (const auto own = checkpoints()) return own->waited(result);
  if (result != CUDA_SUCCESS)
    for (const auto all = contexts(); const auto& [id, context] : *all) context->check_failed();
  // A flight recorder writes nothing here, but the program must not see a NaN before it has been caught.
  if (options_.on.empty() || options_.searches_each_launch()) journal_.persist_finished();
}

void Recorder::note_other_work() {
  if (FaultMonitor* monitor = monitor_) monitor->note_other_work();
}

// No snapshot shows an upload that is read back before any launch, so a small one gets a checksum.
std::unique_ptr<Journal::CallFacts> Recorder::facts_of_copy(const LoggedCall& call) {
  const auto [site, iteration] = sites_ && sites_->is_following() ? sites_->here() : Sites::Here{};
  std::optional<std::uint64_t> contents;
  if (call.is_upload && !call.gaps && call.size <= kChunkSize && !takes_checkpoints() && selector_.may_select_soon())
    if (Bytes bytes(call.size.value()); try_reading(call.source.value(), bytes)) contents = checksum(bytes);
  return site || contents ? std::make_unique<Journal::CallFacts>(Journal::CallFacts{
                                site, iteration, contents, permuted_input_at(call.source.value_or(0))})
                          : nullptr;
}

void Recorder::called(const LoggedCall& call) {
  if (phase_ == Phase::off) return;
  journal_.add_call(call, call.size ? facts_of_copy(call) : nullptr);
  if (tensors_ && !call.size) {
    if (capture::begins_capture(call.name, call.result)) tensors_->capture_began();
    if (capture::ends_capture(call.name, call.result)) tensors_->capture_ended();
  }
  note_other_work();
  if (FaultMonitor* monitor = monitor_; monitor != nullptr && call.result != CUDA_SUCCESS) monitor->look_for_fault();
}

// Once for each kernel: an autotuner may try thousands of shapes, and expects some to be refused.
void Recorder::refused(const Kernel& kernel, const std::string& limit) {
  if (phase_ != Phase::recording) return;
  if (const std::lock_guard lock{mutex_}; !refused_kernels_.insert(kernel.record.id).second) return;
  journal_.tell_once(
      fmt::format("the driver refused a launch of {}: {}", printable(short_name(kernel.record.symbol)), limit));
}

// So that the last launches' temporaries do not pass for their results.
void Recorder::selection_ends() {
  if (tensors_ && selector_.may_select_soon()) tensors_->log_blocks();
}

void Recorder::profiler_range(bool inside) {
  if (!inside) selection_ends();
  selector_.set_inside_range(inside);
  follow_frameworks();
}

void Recorder::select(Recorder* recorder, bool is_inside) {
  if (recorder != nullptr && !is_inside && recorder->phase_ == Phase::recording) recorder->selection_ends();
  Selector::set_by_program(is_inside);
  if (recorder != nullptr) recorder->follow_frameworks();
}

void Recorder::unsupported(std::string_view call) {
  if (takes_checkpoints()) add_gap(fmt::format("{} was forwarded, and not recorded", call));
  {
    const std::lock_guard lock{mutex_};
    if (reported_.contains(call)) return;
    reported_.emplace(call);
  }
  journal_.add_note(fmt::format("{} was forwarded, and not recorded", call), std::string{call});
}

void Recorder::untracked_work() {
  note_other_work();
  for (const auto all = contexts(); const auto& [id, context] : *all) context->note_outside_writes();
}

void Recorder::untracked_change(std::string_view why) {
  if (checkpoints()) {
    const Operation operation{*this};
    return journal_.stop_snapshots(std::string{why});
  }
  const auto all = contexts();
  // With no context there is nothing to take away, and no stream.
  if (all->empty()) return;
  journal_.stop_snapshots(std::string{why});
  for (const auto& [id, context] : *all) context->await_last_scan();
}

void Recorder::failed(std::string_view why) {
  bool gpu_failed = false;
  for (const auto all = contexts(); const auto& [id, context] : *all) gpu_failed |= context->check_failed();
  if (const auto own = checkpoints()) gpu_failed |= own->check_failed();
  // After the program's own fault every call fails, and that is no news.
  if (!gpu_failed && phase_ != Phase::off) journal_.stop_snapshots(std::string{why});
}

}  // namespace reprise::interpose
