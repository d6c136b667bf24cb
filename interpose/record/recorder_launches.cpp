// Recorder: what becomes of each launch, graph and other piece of work.

#include "device/code_tracker.hpp"
#include "image/fatbin.hpp"
#include "record/recorder.hpp"

namespace reprise::interpose {

// Gates are taken in the order of their contexts, so two threads never wait for each other.
void Recorder::run_in_contexts(const Stream& stream, const Work& work, const RunInContext& in_own, DriverCall& call) {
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
  const auto run = [&](ContextRecorder& own, DriverCall& inner) { own.run_unrecorded(stream, work.written, inner); };
  run_in_contexts(stream, work, std::cref(run), call);
}

void Recorder::run_without_snapshots(const Stream& stream, bool unordered, DriverCall& call) {
  if (!unordered) return stream_work(stream, {}, call);
  run_in_contexts(
      stream, {}, [&](ContextRecorder& own, DriverCall& inner) { own.run_unordered(stream, inner); }, call);
}

std::string Recorder::why_unordered(const Stream& stream, std::span<const Kernel* const> kernels) {
  const auto recorder = find(stream.context->record.id);
  for (const Kernel* kernel : recorder ? kernels : kernels.first(0)) {
    if (kernel->is_collective)
      return "it is a collective, which waits for other ranks, so it overlapped with other work";
    if (recorder->watchdog().waits_for_others(kernel->record.id))
      return "it overlapped with other work, because an earlier launch of it seemed to wait for another kernel or for "
             "the host";
  }
  return {};
}

void Recorder::log(LaunchDetails details) {
  details.record.ranges = OpenRanges::names();
  if (journal_.snapshots_stopped()) details.record.gap = journal_.stop_reason();
  journal_.add_launch(std::move(details.record), {});
}

void Recorder::record(const Launch& launch, LaunchDetails details, DriverCall& call) {
  if (const auto& module = launch.kernel.module) {
    journal_.add_module(module->id, [&] {
      return std::pair{capture::Module{module->id, 0, {}, module->image->jit_options, module->function_pointers},
                       image::trim(module->image->bytes, CodeTracker::cubin_architectures(*launch.stream.context))};
    });
  }
  details.record.ranges = OpenRanges::names();
  const Work work{std::nullopt, details.other_contexts};
  const auto run = [&](ContextRecorder& own, DriverCall& inner) {
    own.record_launch(launch.stream, std::move(details), inner);
  };
  run_in_contexts(launch.stream, work, std::cref(run), call);
}

void Recorder::launch_as_chosen(const Launch& launch, Choice choice, DriverCall& call) {
  // A scan must not start before the memory that a graph allocates is there.
  std::string unordered;
  if (const Kernel* kernel = &launch.kernel; !launch.allocates) {
    unordered = why_unordered(launch.stream, {&kernel, 1});
    if (unordered.empty() && !launch.contains.empty()) unordered = why_unordered(launch.stream, launch.contains);
  }
  if (choice != Choice::selected) {
    run_without_snapshots(launch.stream, !unordered.empty(), call);
    if (call.run() == CUDA_SUCCESS) journal_.count_launch();
    return;
  }
  LaunchDetails details = launch.describe();
  if (!unordered.empty()) std::tie(details.record.gap, details.record.overlapped) = std::pair{unordered, true};
  if (details.record.gap.empty() && can_snapshot(launch.stream)) return record(launch, std::move(details), call);
  run_without_snapshots(launch.stream, !unordered.empty(), call);
  if (call.run() == CUDA_SUCCESS) log(std::move(details));
}

void Recorder::launch(const Launch& launch, DriverCall& call) {
  if (phase_ != Phase::recording) return;
  const Choice choice = selector_.choose(launch.kernel, launch.contains);
  // Most launches of a long run take this way, which does what the other would, with less looking around.
  ContextRecorder* sole =
      choice != Choice::selected && launch.contains.empty() ? sole_recorder(launch.stream) : nullptr;
  if (sole != nullptr && !launch.kernel.is_collective && !sole->watchdog().waits_for_others(launch.kernel.record.id)) {
    sole->run_unrecorded(launch.stream, std::nullopt, call);
    if (call.run() == CUDA_SUCCESS) journal_.count_launch();
  } else {
    launch_as_chosen(launch, choice, call);
  }
  if (call.run() != CUDA_SUCCESS) selector_.take_back(choice);
}

void Recorder::graph_launch(const GraphLaunch& graph, DriverCall& call) {
  if (phase_ != Phase::recording) return;
  std::vector<Choice> choices;
  choices.reserve(graph.kernels.size());
  for (const Kernel* kernel : graph.kernels) choices.push_back(selector_.choose(*kernel));

  if (std::ranges::count(choices, Choice::selected) != 0 && can_snapshot(graph.stream)) {
    const auto listener = [&](std::size_t index, const Launch& launch, DriverCall& node) {
      launch_as_chosen(launch, choices[index], node);
    };
    return call.run_as([&] { return graph.take_apart(listener); });
  }
  run_without_snapshots(graph.stream, !why_unordered(graph.stream, graph.kernels).empty(), call);
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (call.run() != CUDA_SUCCESS) {
      selector_.take_back(choices[index]);
    } else if (choices[index] == Choice::selected) {
      log(graph.describe(index));
    } else {
      journal_.count_launch();
    }
  }
}

}  // namespace reprise::interpose
