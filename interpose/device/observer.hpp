#pragma once

// What PassThroughDevice tells about the program, and the objects that it tells it with.

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "capture/records.hpp"
#include "device/gate.hpp"
#include "driver/support.hpp"

namespace reprise::interpose {

// Lives as long as the process, even after the driver's context has ended.
struct Context {
  capture::Context record;
  CUcontext handle = nullptr;
  GpuProperties gpu;
  std::optional<std::string> unsupported;  // why nothing in it can be recorded
};

struct Stream {
  const Context* context = nullptr;
  CUcontext scope = nullptr;  // the context's handle, or that of a green context within it
  CUstream handle = nullptr;  // never null: the default streams go by their explicit handles
  std::uint32_t id = 0;       // each thread's default stream has its own

  using Key = std::pair<CUcontext, std::uint32_t>;
  Key key() const { return {scope, id}; }
  // Whether any thread can name it, with the context current.
  bool has_lasting_handle() const {
    return handle != CU_STREAM_PER_THREAD && (handle != CU_STREAM_LEGACY || scope == context->handle);
  }
};

// Code as the program gave it to the driver.
struct Image {
  ByteView bytes;
  Bytes copy;  // empty when the program promised to keep the bytes
  std::vector<capture::Setting> jit_options;
};

// An image as loaded into one context.
struct Module {
  std::uint32_t id = 0;
  std::shared_ptr<const Image> image;
  std::vector<std::uint64_t> variables;
  std::vector<capture::FunctionPointer> function_pointers;
  bool uses_heap = false;
};

struct Kernel {
  capture::Kernel record;
  CUfunction function = nullptr;
  std::shared_ptr<const Module> module;  // null when its code is not known
  bool is_collective = false;            // is known to wait for kernels of other ranks
  bool is_wanted = false;                // what the observer said when it was found
};

struct LaunchDetails {
  capture::Launch record;
  std::vector<std::uint64_t> roots{};        // where the arguments and textures point
  std::shared_ptr<const Module> module{};    // whose variables are roots too
  std::set<std::uint32_t> other_contexts{};  // whose memory the arguments lead to
  // Brings the linear copies of arrays up to date, all or only the new ones. False if it copied nothing.
  std::function<bool(bool all)> stage{};
  // Once the launch is queued: copies the arrays that it may write, and gives the allocations that it makes.
  std::function<std::vector<capture::Allocation>()> finish{};
};

// A brief description has nothing that only replay needs.
enum class Detail { brief, full };

struct Launch {
  const char* call;
  const Stream& stream;
  const Kernel& kernel;
  std::function<LaunchDetails(Detail)> describe;  // costs time, so it is left to the observer to ask
  std::span<const Kernel* const> contains{};      // of a graph that is one opaque step
  bool allocates = false;
};

struct AddressSpan {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

// Work that gets no snapshots.
struct Work {
  std::optional<AddressSpan> written{};      // without it, the work may write anywhere
  std::set<std::uint32_t> other_contexts{};  // whose memory it writes
};

// When memory goes: once the observer has been told, unless one of these is set.
struct Release {
  const Stream* in_stream = nullptr;  // once that stream gets to the free
  bool only_renamed = false;          // it comes back at once, as another kind
  bool is_gone = false;               // it has gone already, by some call that is not tracked
};

// The program's call, on its way to the driver. It is made exactly once, whoever asks and whatever throws.
class DriverCall {
 public:
  template <class Call>
  explicit DriverCall(const Call& call)
      : call_{&call}, make_{[](const void* erased) -> CUresult { return (*static_cast<const Call*>(erased))(); }} {}
  DriverCall(DriverCall&&) = default;
  DriverCall(const DriverCall&) = delete;

  CUresult run() {
    if (!result_) result_ = make_(call_);
    return *result_;
  }
  // The call is then never made: `substitute` does its work.
  void run_as(const std::function<CUresult()>& substitute) { result_ = substitute(); }

 private:
  const void* call_;
  CUresult (*make_)(const void*);
  std::optional<CUresult> result_;
};

struct GraphLaunch {
  using NodeListener = std::function<void(std::size_t index, const Launch& launch, DriverCall& call)>;

  const Stream& stream;
  std::span<const Kernel* const> kernels;  // of the nodes that are switched on, in an order that they can run in
  std::function<LaunchDetails(std::size_t index)> describe;  // in brief
  std::function<LaunchDetails()> describe_whole;             // as its kernel, if it has no other node
  // Does the graph's work node by node, and leaves each kernel's call to the listener. It does not throw.
  std::function<CUresult(const NodeListener&)> take_apart;
  // Once it has been queued whole: logs the copies and memsets that come before this kernel.
  std::function<void(std::size_t index)> log_transfers_before;
};

// A capture::Call that is quick to queue.
struct LoggedCall {
  const char* name;  // a literal
  CUresult result;
  std::optional<std::uint32_t> stream{};
  std::optional<std::uint32_t> event{};
  std::optional<std::uint64_t> address{};
  std::optional<std::uint64_t> source{};
  std::optional<std::uint64_t> size{};
  std::optional<std::uint64_t> value{};
  std::optional<std::uint32_t> flags{};
  struct Gaps {
    std::optional<capture::Rows> rows;
    std::optional<capture::Rows> source_rows;
  };
  std::shared_ptr<const Gaps> gaps{};  // rare, and large
};

// All that the observer asks of further work in a stream, until it calls Shortcut::revoke().
struct Idling {
  Gate* gate = nullptr;                            // to be shared while the work is queued
  std::atomic<std::uint64_t>* launches = nullptr;  // to count each launch
  bool covers_wanted = false;                      // it holds for the launches of wanted kernels too
};

// Methods are called on the program's threads, several at a time.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  // If not, there is no need to track code, arrays or the order of streams.
  virtual bool takes_snapshots() const = 0;
  // If not, it puts nothing into the program's streams, and leaves graphs whole.
  virtual bool queues_own_work() const = 0;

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

  // These three surround the call: the observer runs it.
  virtual void launch(const Launch& launch, DriverCall& call) = 0;
  virtual void graph_launch(const GraphLaunch& graph, DriverCall& call) = 0;
  virtual void stream_work(const Stream& stream, const Work& work, DriverCall& call) = 0;

  // Nothing, unless more work in this stream would be no news.
  virtual std::optional<Idling> idling_on(const Stream& stream) = 0;
  // Such work was being queued as the idling ended. The gate is still shared. It does not throw.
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

}  // namespace reprise::interpose
