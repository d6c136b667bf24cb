#pragma once

// A stand-in for libcuda.so.1 that works on host memory, with a thread for each stream. These variables steer it:
//
//   STANDIN_ARCHITECTURE, STANDIN_DRIVER_VERSION, STANDIN_DEVICES, STANDIN_MEMORY_MIB    what it reports
//   STANDIN_FIRST_ADDRESS       where allocations start
//   STANDIN_TAKEN_ADDRESSES     "always", or a file: addresses are refused until a process has created it
//   STANDIN_HANG                a kernel that spins for a few seconds, whatever its inputs
//   STANDIN_AT_ONCE             a kernel that has run when its launch returns; only the next call gives its fault
//   STANDIN_BROKEN              a kernel that does nothing
//   STANDIN_IN_ORDER            a kernel whose blocks always run in the same order
//   STANDIN_SIDE_BY_SIDE        a kernel whose blocks run at the same time, and not one after another
//
// Events tell a time that is made up, so that tests of `bench` time nothing: each block of a launch takes 1 us.
// With CUDA_DEVICE_MAX_CONNECTIONS=1 at cuInit, work that waits for its stream holds up all that is queued later.

#pragma GCC visibility push(default)
#include "driver/cuda_api.hpp"
#pragma GCC visibility pop

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <utility>

#include "standin/host_kernel.hpp"

namespace standin {

inline constexpr int kMostShared = 227 << 10;

struct Context;
struct Graph;
using Operation = std::function<void()>;

struct Stream {
  Context* context = nullptr;
  bool blocking = false;  // is ordered with the legacy stream
  bool destroyed = false;
  std::deque<Operation> queue{};
  std::uint64_t submitted = 0;
  std::uint64_t completed = 0;
  Graph* capture = nullptr;
  bool has_thread = false;
  std::uint64_t microseconds = 0;
};

struct Event {
  Stream* stream = nullptr;
  std::uint64_t position = 0;
  std::uint64_t microseconds = 0;
};

struct Context {
  CUdevice device = 0;
  std::set<const Context*> peers;
  bool active = false;
  int references = 0;
  std::atomic<CUresult> error = CUDA_SUCCESS;
  std::map<CUlimit, std::size_t> limits;
  std::list<Stream> streams;
  std::list<Stream> retired;
  Stream* legacy = nullptr;
  std::map<std::thread::id, Stream*> per_thread;
};

enum class Memory { device, pinned, managed, reserved };
struct Allocation {
  std::size_t size;
  Memory kind;
  const Context* context;
  bool is_scratch = false;  // of a graph that frees it again
};

struct Driver {
  // One lock for everything. It is released while an operation runs and while a caller waits.
  std::mutex mutex;
  std::condition_variable changed;
  std::map<CUdevice, Context> primaries;
  bool has_one_connection = false;
  std::list<Context> created;
  std::map<CUdeviceptr, Allocation> allocations;
  std::map<CUdeviceptr, std::size_t> registered;
  std::size_t device_bytes = 0;
};
Driver& driver();
using Lock = std::unique_lock<std::mutex>;

std::uint64_t setting(const char* variable, std::uint64_t otherwise);
CUresult driver_status();
// Tells the listener that a test program gave to standin_listen().
void announce(const char* call);
Context* current_context();

// Runs a call under the lock, if the driver and the current context are in working order.
CUresult with_context(const std::function<CUresult(Context&, Lock&)>& body);
// The same, with the stream that a handle names.
CUresult with_stream(CUstream handle, const std::function<CUresult(Stream&, Lock&)>& body);
inline CUstream per_thread(CUstream handle) { return handle != nullptr ? handle : CU_STREAM_PER_THREAD; }

// Handles point into these, which are never freed. The lock must be held.
template <class T>
T* keep(T value) {
  static auto* const kept = new std::list<T>;
  return &kept->emplace_back(std::move(value));
}

CUresult with_driver(const std::function<CUresult(Lock&)>& body);

// With the lock held.
void record_event(Stream& stream, CUevent event);
void await_event(Stream& stream, CUevent event);
// Nothing, if the launch is not valid.
std::optional<Operation> prepare_launch(const CUlaunchConfig& config, CUfunction function, void** parameters,
                                        void** extra, Context& context);
void capture_launch(Graph& graph, const CUlaunchConfig& config, CUfunction function, void** parameters,
                    Context& context);
void capture_allocation(Graph& graph, CUdeviceptr address, std::size_t size, CUdevice device);
void capture_free(Graph& graph, CUdeviceptr address);
void capture_other(Graph& graph, Operation operation);
void copy_3d(const CUDA_MEMCPY3D& copy);
// These become nodes if the stream is being captured.
void submit(Stream& stream, const CUDA_MEMCPY3D& copy);
void submit(Stream& stream, const CUDA_MEMSET_NODE_PARAMS& set);
void submit(Stream& stream, std::span<const CUstreamBatchMemOpParams> given);
bool is_allocated(CUdeviceptr address, std::size_t size);
// As with the real driver, calls refuse such memory unless they are captured. Kernels reach it.
bool is_scratch(CUdeviceptr address);

void submit(Stream& stream, Operation operation);
CUresult await(Stream& stream, Lock& lock);
CUresult await_all(Context& context, Lock& lock);

CUdeviceptr allocate(std::size_t size, Memory kind, const Context* context);
void release(CUdeviceptr address);
bool has_room(std::size_t size);
bool map_at(CUdeviceptr address, std::size_t size, int protection, int placement);
inline void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
void install_fault_handler();
// False when the body touched memory that is not there, or trapped.
bool run_guarded(const Operation& body);

}  // namespace standin
