// Recorder: what becomes of each launch, graph and other piece of work.

#include "base/log.hpp"
#include "device/trackers/code_tracker.hpp"
#include "image/fatbin.hpp"
#include "record/recorder.hpp"

namespace reprise::interpose {

// Locks are taken in the order of their contexts, so two threads never wait for each other.
void Recorder::run_in_contexts(const Stream& stream, const Work& work, const RunInContext& in_own, DriverCall& call) {
  if (is_only_a_log()) return void(call.run());
  const auto all = contexts();
  const auto run_from = [&](const auto& self, ContextRecorders::const_iterator at) -> CUresult {
    if (at == all->end()) return call.run();
    const auto rest = [&] { return self(self, std::next(at)); };
    DriverCall inner{rest};
    if (at->first == stream.context->record.id) {
      in_own(*at->second, inner);
    } else if (work.other_contexts.contains(at->first)) {
      at->second->run_unrecorded(stream, work.written, inner);
    } else if (!work.written) {
      at->second->note_outside_writes();
    }
    return inner.run();
  };
  run_from(run_from, all->begin());
}

void Recorder::stream_work(const Stream& stream, const Work& work, DriverCall& call) {
  note_other_work();
  if (tensors_ && (takes_checkpoints() || selector_.may_select_soon())) tensors_->log_blocks(&stream);
  if (const auto own = checkpoints()) {
    const Operation operation{*this};
    if (call.run() == CUDA_SUCCESS) own->note_work(stream);
    return;
  }
  const auto run = [&](ContextRecorder& own, DriverCall& inner) { own.run_unrecorded(stream, work.written, inner); };
  run_in_contexts(stream, work, std::cref(run), call);
}

Observer::TransferKernel Recorder::transfer_kernel(const Context& context) {
  auto own = find(context.record.id);
  if (!own) return {};
  return [own = std::move(own)](CUstream stream, const Transfer& transfer) {
    const auto bytes_of = [](const Area& area) {
      const capture::Rows rows = area.rows.value_or(capture::Rows{area.size, 1});
      return snapshot::PitchedBytes{reinterpret_cast<std::uint8_t*>(area.address.value_or(0)), rows.width, rows.height,
                                    rows.pitch, rows.layer_pitch};
    };
    const auto& rows = transfer.to.rows;
    return own->kernels().launch(
        stream, snapshot::TransferParameters{bytes_of(transfer.to), bytes_of(transfer.from), transfer.value.value_or(0),
                                             rows ? rows->width * rows->height * rows->depth : transfer.to.size});
  };
}

std::optional<FastPathTerms> Recorder::fast_path_terms(const Stream& stream) {
  if (is_only_a_log() || phase_ != Phase::recording || marks_for(stream) != nullptr) return std::nullopt;
  const auto own = contexts()->size() == 1 ? find(stream.context->record.id) : nullptr;
  SubmissionLock* gate = own ? own->lock_for_fast_path(stream) : nullptr;
  if (gate == nullptr) return std::nullopt;
  return FastPathTerms{gate, &journal_.launch_count(), selector_.selects_nothing()};
}

void Recorder::overtook(const Stream& stream) {
  note_other_work();
  for (const auto all = contexts(); const auto& [id, context] : *all)
    id == stream.context->record.id ? context->note_work(stream, std::nullopt) : context->note_outside_writes();
}

void Recorder::run_without_snapshots(const Stream& stream, bool unordered, DriverCall& call) {
  const auto run = [&](ContextRecorder& own, DriverCall& inner) {
    unordered ? own.run_unordered(stream, inner) : own.run_unrecorded(stream, std::nullopt, inner);
  };
  run_in_contexts(stream, {}, std::cref(run), call);
}

std::string Recorder::why_unordered(const Stream& stream, std::span<const Kernel* const> kernels) {
  const auto recorder = is_only_a_log() ? nullptr : find(stream.context->record.id);
  for (const Kernel* kernel : recorder ? kernels : kernels.first(0)) {
    if (kernel->is_collective)
      return "it is a collective, which waits for other ranks, so it overlapped with other work";
    if (recorder->watchdog().waits_for_others(kernel->record.id))
      return "it overlapped with other work, because an earlier launch of it seemed to wait for another kernel or for "
             "the host";
  }
  return {};
}

StreamProgress* Recorder::marks_for(const Stream& stream) {
  FaultMonitor* monitor = monitor_;
  return monitor != nullptr && !selector_.is_paused() ? monitor->marks_of(*stream.context) : nullptr;
}

LaunchDetails Recorder::completed(LaunchDetails details, Choice choice) {
  details.record.ranges = OpenRanges::names();
  details.record.stack = call_stack();
  // A node has the site of its capture.
  if (sites_ && !(details.record.graph && details.record.graph->node)) {
    const auto [site, iteration] = sites_->here();
    details.record.site = site;
    if (!details.record.graph) details.record.iteration = iteration;
  }
  for (const std::string& problem : sites_ ? sites_->take_problems() : std::vector<std::string>{})
    journal_.tell_once(problem);
  if (journal_.snapshots_stopped()) details.record.skip_reason = journal_.stop_reason();
  if (choice != Choice::selected && !is_only_a_log())
    details.record.skip_reason = "it was not selected, so it has no snapshots";
  return details;
}

void Recorder::run_and_log(const Stream& stream, bool unordered, LaunchEntry& entry, DriverCall& call) {
  const auto run_marked = [&] { return entry.run(call); };
  DriverCall marked{run_marked};
  run_without_snapshots(stream, unordered, marked);
  if (entry.was_made(marked)) entry.log();
}

void Recorder::store_module(const Kernel& kernel, const Context& context) {
  if (const auto& module = kernel.module) {
    journal_.add_module(module->id, [&] {
      capture::Module described{module->id, 0, {}, module->image->jit_options, module->function_pointers};
      if (module->uses_heap) described.heap = true;
      return std::pair{std::move(described),
                       image::trim(module->image->bytes, CodeTracker::cubin_architectures(context))};
    });
  }
}

void Recorder::store_modules(const Launch& launch) {
  store_module(launch.kernel, *launch.stream.context);
  for (const Kernel* kernel : launch.contains) store_module(*kernel, *launch.stream.context);
}

void Recorder::record(const Launch& launch, LaunchEntry& entry, DriverCall& call) {
  store_modules(launch);
  const auto run_marked = [&] { return entry.run(call); };
  DriverCall marked{run_marked};
  const auto run = [&](ContextRecorder& own, DriverCall& inner) { own.record_launch(launch.stream, entry, inner); };
  run_in_contexts(launch.stream, {std::nullopt, entry.details.other_contexts}, std::cref(run), marked);
}

void Recorder::launch_as_chosen(const Launch& launch, Choice choice, DriverCall& call) {
  // A scan must not start before the memory that a graph allocates is there.
  std::string unordered;
  if (const Kernel* kernel = &launch.kernel; !launch.allocates) {
    unordered = why_unordered(launch.stream, {&kernel, 1});
    if (unordered.empty() && !launch.contains.empty()) unordered = why_unordered(launch.stream, launch.contains);
  }
  StreamProgress* marks = marks_for(launch.stream);
  if (choice != Choice::selected && marks == nullptr) {
    log_debug("skipped a launch of kernel {}: {}; the like may follow unlogged", launch.kernel.record.id,
              choice == Choice::passed_over ? "--skip or --count leaves it out" : "it is outside the selection");
    run_without_snapshots(launch.stream, !unordered.empty(), call);
    if (call.run() == CUDA_SUCCESS) journal_.count_launch();
    return;
  }
  const bool wants_snapshots = choice == Choice::selected && takes_snapshots();
  LaunchDetails details = launch.describe(wants_snapshots ? Detail::full : Detail::brief);
  if (tensors_ && wants_snapshots) tensors_->add_to(details, launch.stream, launch.kernel);
  LaunchEntry entry{journal_,
                    marks,
                    launch.stream,
                    completed(std::move(details), choice),
                    {.is_selected = choice == Choice::selected}};
  capture::Launch& described = entry.details.record;
  if (wants_snapshots && !unordered.empty())
    std::tie(described.skip_reason, described.overlapped) = std::pair{unordered, true};
  if (wants_snapshots && described.skip_reason.empty() && can_snapshot(launch.stream))
    return record(launch, entry, call);
  run_and_log(launch.stream, !unordered.empty(), entry, call);
}

// The plug-in stays outside the submission locks, so that it may wait for the GPU.
void Recorder::launch_observed(const Launch& launch, Choice choice, DriverCall& call) {
  Plugin* plugin = plugin_;
  if (plugin == nullptr || choice != Choice::selected) return launch_as_chosen(launch, choice, call);
  plugin->surround(launch, {journal_.files().number(), journal_.next_launch()},
                   [&] { return launch_as_chosen(launch, choice, call), call.run(); });
}

// Its graph may be launched when launches are wanted, even if none is now.
NodeOrigin Recorder::node_made(const std::function<KernelArguments()>& arguments) {
  if (!sites_ || phase_ == Phase::off) return {};
  sites_->set_following(Sites::Following::yes);
  NodeOrigin origin{sites_->here().site};
  if (tensors_ && tensors_->has_any()) {
    const auto [parameters, bytes] = arguments();
    if (!bytes.empty()) origin.tensors = tensors_->find(parameters, bytes);
  }
  return origin;
}

bool Recorder::is_at_selected_site(const Kernel& kernel, std::optional<std::uint32_t> site) {
  if (options_.skips_pytorch && is_of_pytorch(kernel.record.symbol, site ? sites_->operator_of(*site) : ""))
    return false;
  return !options_.filter.has_sites() || sites_->is_selected(site);
}

void Recorder::launch(const Launch& launch, DriverCall& call) {
  if (launch.contains.empty()) follow_frameworks();  // a graph's lock may be held
  if (phase_ != Phase::recording) return;
  if (checkpoints()) return log_for_replay(launch, call);
  const Choice choice = selector_.choose(launch.kernel, launch.contains, [&] {
    return !selects_by_site() || is_at_selected_site(launch.kernel, sites_->here().site);
  });
  if (sites_ && choice != Choice::selected && sites_->is_following()) sites_->count_call();
  launch_observed(launch, choice, call);
  if (call.run() != CUDA_SUCCESS) selector_.take_back(choice);
}

void Recorder::graph_launch(const GraphLaunch& graph, DriverCall& call) {
  if (phase_ != Phase::recording) return;
  if (checkpoints()) return log_for_replay(graph, call);
  std::vector<Choice> choices;
  choices.reserve(graph.kernels.size());
  for (const Kernel* kernel : graph.kernels)
    choices.push_back(selector_.choose(
        *kernel, {}, [&] { return !selects_by_site() || is_at_selected_site(*kernel, graph.sites[choices.size()]); }));

  StreamProgress* marks = choices.empty() ? nullptr : marks_for(graph.stream);
  if ((std::ranges::count(choices, Choice::selected) != 0 && (plugin_ != nullptr || can_snapshot(graph.stream))) ||
      (marks != nullptr && options_.split_graphs)) {
    if (tensors_) tensors_->log_blocks(&graph.stream);
    const auto listener = [&](std::size_t index, const Launch& launch, DriverCall& node) {
      launch_observed(launch, choices[index], node);
    };
    return call.run_as([&] { return graph.take_apart(listener); });
  }
  const bool unordered = !why_unordered(graph.stream, graph.kernels).empty();
  if (marks != nullptr) {
    LaunchEntry entry{journal_,
                      marks,
                      graph.stream,
                      completed(graph.describe_whole(), std::ranges::max(choices)),
                      {.launches = choices.size(), .is_selected = std::ranges::max(choices) == Choice::selected}};
    run_and_log(graph.stream, unordered, entry, call);
    if (call.run() != CUDA_SUCCESS)
      for (const Choice choice : choices) selector_.take_back(choice);
    return;
  }
  run_without_snapshots(graph.stream, unordered, call);
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (call.run() == CUDA_SUCCESS) graph.log_transfers_before(index);
    if (call.run() != CUDA_SUCCESS) {
      selector_.take_back(choices[index]);
    } else if (choices[index] == Choice::selected) {
      journal_.add_launch(completed(graph.describe(index, Detail::brief), Choice::selected).record, {});
    } else {
      journal_.count_launch();
    }
  }
}

}  // namespace reprise::interpose
