#pragma once

#include <map>
#include <set>

#include "record/annotations/call_stacks.hpp"
#include "record/checkpoints/checkpoint_recorder.hpp"
#include "record/plugin.hpp"
#include "record/selector.hpp"
#include "record/sites/sites.hpp"
#include "record/snapshots/context_recorder.hpp"
#include "record/tensors/tensors.hpp"

namespace reprise::interpose {

struct LoggedWork;

// The observer that writes a capture. It touches no file and starts no thread until the program uses a context.
class Recorder final : public Observer {
 public:
  // `on_start` is called once, when the capture is opened.
  Recorder(Device& device, std::function<void()> on_start);

  // Call it once this recorder is there to stay. It must come before PyTorch starts the operator of the first launch.
  void follow_frameworks();
  void name_array(std::uint64_t address, std::uint64_t size, const std::string& name);
  // For reprise.recording(). The selection holds for a recorder that is yet to be made, too.
  static void select(Recorder* recorder, bool is_inside);
  struct Position {
    const char* folder;
    std::uint32_t process;
    std::uint64_t next_launch;
  };
  // Nothing, until the capture has been opened.
  std::optional<Position> position() const;
  // Returns once a reader can find every launch so far, with its result.
  void persist();
  // Waits for the GPU to finish the snapshots that are queued.
  void drain();
  // Seals the capture. Later calls are forwarded and not recorded.
  void finish();

  bool takes_snapshots() const override;
  bool queues_own_work() const override {
    return takes_snapshots() || options_.follows_progress() || !options_.observer.empty();
  }
  TransferKernel transfer_kernel(const Context& context) override;
  SubmissionLock* checkpoint_lock() override { return takes_checkpoints() ? &checkpoint_lock_ : nullptr; }
  StreamLocks::Guard lock_stream(std::uint32_t stream) override;
  void context_opened(const Context& context) override;
  void context_may_end(const Context& context) override;
  void context_ended(const Context& context) override;
  void allocated(const capture::Allocation& allocation) override;
  void releasing(const capture::Allocation& allocation, Release release) override;
  void texture_created(const capture::Texture& texture) override;
  void texture_destroyed(std::uint32_t id) override;
  bool kernel_found(const Kernel& kernel) override;
  NodeOrigin node_made(const std::function<KernelArguments()>& arguments) override;
  void launch(const Launch& launch, DriverCall& call) override;
  void graph_launch(const GraphLaunch& graph, DriverCall& call) override;
  void stream_work(const Stream& stream, const Work& work, DriverCall& call) override;
  void transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous) override;
  void allocated_in(const Stream& stream, AddressSpan memory) override;
  std::optional<FastPathTerms> fast_path_terms(const Stream& stream) override;
  void overtook(const Stream& stream) override;
  void context_event_recording(const Context& context, CUcontext scope, CUevent event) override;
  void context_event_awaiting(const Context& context, CUcontext scope, CUevent event) override;
  void event_recording(const Stream& stream, CUevent event) override;
  void event_awaiting(const Stream& stream, CUevent event) override;
  void stream_blocking(const Stream& stream) override;
  void stream_closing(const std::optional<Stream>& stream) override;
  void waited(CUresult result) override;
  void called(const LoggedCall& call) override;
  void refused(const Kernel& kernel, const std::string& limit) override;
  void profiler_range(bool inside) override;
  void unsupported(std::string_view call) override;
  void untracked_work() override;
  void untracked_change(std::string_view why) override;
  void failed(std::string_view why) override;

 private:
  enum class Phase { waiting, recording, off };
  using ContextRecorders = std::map<std::uint32_t, std::shared_ptr<ContextRecorder>>;

  std::unique_ptr<Tensors> make_tensors();
  void start();
  void start_plugin();
  void selection_ends();
  // True once there is no need to look again.
  bool look_for_request();
  bool look_for_resumption();
  void stop_at(capture::Event event);
  void raise(const FailureEvent& failure);
  void end_if_hung(const FailureEvent& failure);
  void end_early();
  void summarise();
  using Choice = Selector::Choice;
  using RunInContext = std::function<void(ContextRecorder&, DriverCall&)>;
  bool is_only_a_log() const { return options_.state == capture::StateLevel::none; }
  bool takes_checkpoints() const { return options_.state == capture::StateLevel::checkpoint; }
  std::shared_ptr<CheckpointRecorder> checkpoints();
  void open_for_checkpoints(const Context& context);
  void add_gap(std::string reason);
  bool has_arrays();
  // Marks the launch as one, and returns where its results may be.
  std::vector<AddressSpan> as_collective(LaunchDetails& details);
  bool run_for_replay(const Stream& stream, LoggedWork& work, LaunchEntry& entry, DriverCall& call);
  bool selects_by_site() const { return sites_ && (options_.filter.has_sites() || options_.skips_pytorch); }
  bool is_at_selected_site(const Kernel& kernel, std::optional<std::uint32_t> site);
  bool is_selected(const Kernel& kernel, std::span<const Kernel* const> contains);
  std::shared_ptr<LoggedGraph> describe_for_replay(const GraphLaunch& graph);
  void log_for_replay(const Launch& launch, DriverCall& call);
  void log_for_replay(const GraphLaunch& graph, DriverCall& call);
  void store_module(const Kernel& kernel, const Context& context);
  void store_modules(const Launch& launch);
  std::string why_unordered(const Stream& stream, std::span<const Kernel* const> kernels);
  bool can_snapshot(const Stream& stream) { return !journal_.snapshots_stopped() && find(stream.context->record.id); }
  void launch_as_chosen(const Launch& launch, Choice choice, DriverCall& call);
  void launch_observed(const Launch& launch, Choice choice, DriverCall& call);
  void record(const Launch& launch, LaunchEntry& entry, DriverCall& call);
  LaunchDetails completed(LaunchDetails details, Choice choice);
  void run_and_log(const Stream& stream, bool unordered, LaunchEntry& entry, DriverCall& call);
  StreamProgress* marks_for(const Stream& stream);
  void note_other_work();
  std::optional<std::uint32_t> call_stack() { return options_.stacks ? stacks_.current() : std::nullopt; }
  std::optional<std::uint32_t> site() { return sites_ ? sites_->site_if_following() : std::nullopt; }
  std::unique_ptr<Journal::CallFacts> facts_of_copy(const LoggedCall& call);
  void run_without_snapshots(const Stream& stream, bool unordered, DriverCall& call);
  void run_in_contexts(const Stream& stream, const Work& work, const RunInContext& in_own, DriverCall& call);
  std::shared_ptr<const ContextRecorders> contexts();
  std::shared_ptr<ContextRecorder> find(std::uint32_t context);
  void change_contexts(const std::function<void(ContextRecorders&)>& change);

  Device& device_;
  std::function<void()> on_start_;
  std::string bad_option_;
  options::RecordOptions options_;
  Selector selector_{options_};
  Journal journal_;
  ProgramOrder program_order_{device_};
  CallStacks stacks_{[this](capture::Stack stack) { journal_.add(std::move(stack)); }};
  std::unique_ptr<Sites> sites_ = options_.finds_sites() ? std::make_unique<Sites>(journal_, options_.filter) : nullptr;
  std::unique_ptr<Tensors> tensors_ = make_tensors();
  std::atomic<FaultMonitor*> monitor_ = nullptr;  // under --on fault or hang
  std::optional<FaultMonitor> own_monitor_;
  std::atomic<Plugin*> plugin_ = nullptr;  // under --observer
  std::optional<Plugin> own_plugin_;
  std::unique_ptr<NanWatch> nans_;  // under --on nan with checkpoints
  SubmissionLock checkpoint_lock_;
  StreamLocks stream_locks_;
  std::atomic<bool> has_ended_early_ = false;
  std::atomic<bool> is_summarised_ = false;
  std::atomic<bool> is_open_ = false;
  fs::path folder_;
  std::chrono::steady_clock::time_point next_look_;  // for the trigger, on the journal's thread
  std::atomic<Phase> phase_ = Phase::waiting;

  std::mutex mutex_;
  // Replaced and never changed, so that it can be walked without the lock.
  std::shared_ptr<const ContextRecorders> contexts_ = std::make_shared<ContextRecorders>();
  std::shared_ptr<CheckpointRecorder> checkpoints_;  // in their place, under --state checkpoint
  std::set<std::string, std::less<>> reported_;
  std::set<std::uint32_t> refused_kernels_;
};

}  // namespace reprise::interpose
