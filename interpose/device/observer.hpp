#pragma once

#include "device/stream_locks.hpp"
#include "device/submission_lock.hpp"
#include "device/transfer.hpp"

namespace reprise::interpose {

// All that the observer asks of further work in a stream, until the fast path is suspended.
struct FastPathTerms {
  SubmissionLock* gate = nullptr;                  // to be shared while the work is queued
  std::atomic<std::uint64_t>* launches = nullptr;  // to count each launch
  bool covers_wanted = false;                      // it holds for the launches of wanted kernels too
};

// What PassThroughDevice tells about the program. Methods are called on the program's threads, several at a time.
class Observer {
 public:
  Observer() = default;
  Observer(Observer&&) = delete;
  virtual ~Observer() = default;

  // If not, there is no need to track code, arrays or the order of streams.
  virtual bool takes_snapshots() const = 0;
  // If not, it puts nothing into the program's streams, and leaves graphs whole.
  virtual bool queues_own_work() const = 0;

  // Queues a copy or a memset as a kernel. Empty if it has no kernels in the context.
  using TransferKernel = std::function<CUresult(CUstream, const Transfer&)>;
  virtual TransferKernel transfer_kernel(const Context& context) = 0;

  // Null unless it takes checkpoints. An Operation shares this lock.
  virtual SubmissionLock* checkpoint_lock() = 0;
  // Only within an Operation that is logged for replay: held from before a call until that is in the log.
  virtual StreamLocks::Guard lock_stream(std::uint32_t stream) = 0;

  // Before the program's first allocation or work in it.
  virtual void context_opened(const Context& context) = 0;
  virtual void context_may_end(const Context& context) = 0;
  virtual void context_ended(const Context& context) = 0;

  virtual void allocated(const capture::Allocation& allocation) = 0;
  // The memory is still there.
  virtual void releasing(const capture::Allocation& allocation, Release release) = 0;
  virtual void texture_created(const capture::Texture& texture) = 0;
  virtual void texture_destroyed(std::uint32_t id) = 0;
  // Returns whether the observer may want its launches.
  virtual bool kernel_found(const Kernel& kernel) = 0;

  // The thread has made a kernel node, whose launches are described with the answer.
  virtual NodeOrigin node_made(const std::function<KernelArguments()>& arguments) = 0;

  // These three surround the call: the observer runs it.
  virtual void launch(const Launch& launch, DriverCall& call) = 0;
  virtual void graph_launch(const GraphLaunch& graph, DriverCall& call) = 0;
  virtual void stream_work(const Stream& stream, const Work& work, DriverCall& call) = 0;

  // Only if it takes checkpoints: the driver has accepted the call, and that is logged.
  virtual void transferred(const Stream& stream, const Transfer& transfer, bool is_synchronous) = 0;
  virtual void allocated_in(const Stream& stream, AddressSpan memory) = 0;

  // Nothing, unless more work in this stream would be no news.
  virtual std::optional<FastPathTerms> fast_path_terms(const Stream& stream) = 0;
  // Such work was being queued as its token was revoked. The submission lock is still shared. It does not throw.
  virtual void overtook(const Stream& stream) = 0;

  // These five come before the call. With a context, they are about all the streams of that scope.
  virtual void context_event_recording(const Context& context, CUcontext scope, CUevent event) = 0;
  virtual void context_event_awaiting(const Context& context, CUcontext scope, CUevent event) = 0;
  virtual void event_recording(const Stream& stream, CUevent event) = 0;
  virtual void event_awaiting(const Stream& stream, CUevent event) = 0;
  // The stream may wait there for the host.
  virtual void stream_blocking(const Stream& stream) = 0;

  // Soon nothing more can be queued on this stream; without one, on some stream that is about to be captured.
  virtual void stream_closing(const std::optional<Stream>& stream) = 0;
  // The program has waited for the GPU, or asked after it.
  virtual void waited(CUresult result) = 0;

  virtual void called(const LoggedCall& call) = 0;
  // The driver refused a launch, which broke this limit.
  virtual void refused(const Kernel& kernel, const std::string& limit) = 0;
  virtual void profiler_range(bool inside) = 0;
  virtual void unsupported(std::string_view call) = 0;
  // What the program is about to do may write any memory, on any stream.
  virtual void untracked_work() = 0;
  // It may take memory away, or make a stream unfit for snapshots. Returns once none can run any more.
  virtual void untracked_change(std::string_view why) = 0;
  // Tracking has lost its footing.
  virtual void failed(std::string_view why) = 0;
};

// While it lives, no checkpoint is taken, so none comes between a call and its place in the log. They may be nested.
class Operation {
 public:
  // A checkpoint waits for the program's work only briefly, and so always ends.
  explicit Operation(Observer& observer) {
    if (SubmissionLock* lock = observer.checkpoint_lock())
      guard_.emplace(*lock, SubmissionLock::Mode::shared, std::chrono::years{1});
  }
  bool is_logged_for_replay() const { return guard_.has_value(); }

 private:
  std::optional<SubmissionLock::Guard> guard_;
};

}  // namespace reprise::interpose
