#pragma once

// What the program asks of the GPU, as the observer is told of it.

#include <functional>
#include <set>
#include <span>

#include "device/objects.hpp"

namespace reprise::interpose {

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

struct KernelArguments {
  std::vector<capture::Parameter> parameters{};
  Bytes bytes{};
};

struct LaunchDetails {
  capture::Launch record;
  std::vector<std::uint64_t> roots{};        // where the arguments and textures point
  std::shared_ptr<const Module> module{};    // whose variables are roots too
  std::set<std::uint32_t> other_contexts{};  // whose memory the arguments lead to
  // Brings the linear copies of arrays up to date, all or only the new ones. False if it copied nothing.
  std::function<bool(bool all)> copy_arrays{};
  // Once the launch is queued: copies the arrays that it may write, and gives the allocations that it makes.
  std::function<std::vector<capture::Allocation>()> finish{};
  std::shared_ptr<const LaunchTensors> tensors{};  // of a node
  std::vector<std::uint64_t> freed{};              // allocations that are gone once it has run
};

// A brief description has nothing that only replay needs. One for a log of checkpoints may lack the roots in
// memory that only its own context writes.
enum class Detail { brief, for_log, full };

struct Launch {
  const char* call;
  const Stream& stream;
  const Kernel& kernel;
  std::function<LaunchDetails(Detail)> describe;  // costs time, so it is left to the observer to ask
  std::span<const Kernel* const> contains{};      // of a graph that is one opaque step
  bool allocates = false;                         // or frees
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

struct Transfer;
struct LoggedCall;
struct LoggedGraph;

struct GraphLaunch {
  using NodeListener = std::function<void(std::size_t index, const Launch& launch, DriverCall& call)>;

  const Stream& stream;
  std::span<const Kernel* const> kernels;  // of the nodes that are switched on, in an order that they can run in
  std::span<const std::optional<std::uint32_t>> sites;  // of the same
  std::function<LaunchDetails(std::size_t index, Detail)> describe;
  std::function<LaunchDetails()> describe_whole;  // as its kernel, if it has no other node
  // Does the graph's work node by node, and leaves each kernel's call to the listener. It does not throw.
  std::function<CUresult(const NodeListener&)> take_apart;
  // Once it has been queued whole: logs the copies and memsets that come before this kernel.
  std::function<void(std::size_t index)> log_transfers_before;
  // Gives each of them, with the index of the kernel that it comes before.
  using TransferListener = std::function<void(std::size_t index, const Transfer&, capture::Call)>;
  std::function<void(const TransferListener&)> each_transfer;
  // The observer's own, for as long as the graph stays as it is. With one, the observer logs the transfers itself.
  std::shared_ptr<LoggedGraph>& logged;
  bool has_host_nodes = false;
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
  bool is_upload = false;              // from the host to the GPU

  capture::Call record() const {
    const Gaps rows = gaps ? *gaps : Gaps{};
    return {name, result, stream, event, address, source, size, rows.rows, rows.source_rows, value, flags};
  }
};

}  // namespace reprise::interpose
