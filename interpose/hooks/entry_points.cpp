// The exported driver symbols, and the objects behind them.

#include <pthread.h>

#include <atomic>
#include <cstdlib>

// The driver's symbols are exported, although everything else here is hidden.
#pragma GCC visibility push(default)
#include "driver/cuda_api.hpp"
#pragma GCC visibility pop

#include "base/log.hpp"
#include "device/pass_through_device.hpp"
#include "driver/cuda_device.hpp"
#include "hooks/hook_table.hpp"
#include "hooks/unknown_calls.hpp"
#include "record/recorder.hpp"

namespace reprise::interpose {
namespace {

void* load_driver() {
  void* driver = dlopen(kDriverLibrary, RTLD_LAZY);
  log_debug("hooked the first CUDA call; the driver is {}", driver != nullptr ? "loaded" : "missing");
  find_loaded_driver();
  redirect_unknown_imports();
  return driver;
}

void drain_recording();

// Made at the first CUDA call and never destroyed: programs make CUDA calls from their static destructors.
struct Recording {
  CudaDevice driver{load_driver(), real_dlsym()};
  // Registered once the driver has registered its own handler, so that this one runs while the driver is still up.
  Recorder recorder{driver, [] { std::atexit(&drain_recording); }};
  PassThroughDevice device{driver, recorder, {&entry_point_for, &redirect_unknown_imports}};
  Recording* inherited = nullptr;
};

constinit std::atomic<Recording*> current = nullptr;
constinit Recording* of_parents = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool inside_hook = false;

// A forked child has none of the parent's threads, and its locks may be held for good. It starts afresh.
void forget_parent() {
  FastPath::reset_after_fork();
  if (Recording* parent = current.exchange(nullptr)) parent->inherited = std::exchange(of_parents, parent);
}

Recording& recording() {
  Recording* existing = current;
  if (existing != nullptr) return *existing;
  auto made = std::make_unique<Recording>();
  pthread_atfork(nullptr, nullptr, &forget_parent);
  if (!current.compare_exchange_strong(existing, made.get())) return *existing;
  made->recorder.follow_frameworks();
  return *made.release();
}

// Calls that the driver or a profiler makes from inside a hooked call are not the program's.
class Entry {
 public:
  Entry() : nested_{std::exchange(inside_hook, true)} {}
  Entry(Entry&&) = delete;
  ~Entry() { inside_hook = nested_; }

  bool is_nested() const { return nested_; }
  Device& device() const { return nested_ ? static_cast<Device&>(recording().driver) : recording().device; }

 private:
  bool nested_;
};

void run_between_calls(void (Recorder::*step)()) {
  // A signal handler that calls exit may have stopped this thread while it held our locks. The capture then stays
  // incomplete, as after any abrupt end.
  if (inside_hook && !Plugin::is_running_here()) return;
  const Entry entry;
  const FastPath::Suspension suspension;
  if (Recording* active = current) (active->recorder.*step)();
}

void drain_recording() { run_between_calls(&Recorder::drain); }
[[gnu::destructor]] void finish_recording() { run_between_calls(&Recorder::finish); }

}  // namespace

void report_unknown_call(std::string_view name) {
  if (const Entry entry; !entry.is_nested()) recording().device.unknown_call(name);
}

void name_array(std::uint64_t address, std::uint64_t size, const char* name) try {
  if (Recording* active = current) active->recorder.name_array(address, size, name);
} catch (const std::exception&) {
  // It costs the array its name, and must not reach the program.
}

void report_unseen_work() {
  if (Recording* active = current) active->recorder.untracked_work();
}

// What the Python module calls, if it finds them in its process.
#pragma GCC visibility push(default)
extern "C" {

void reprise_program_select(int is_inside) try {
  const Entry entry;
  const FastPath::Suspension suspension;
  Recording* active = current;
  Recorder::select(active != nullptr ? &active->recorder : nullptr, is_inside != 0);
} catch (const std::exception& error) {
  tell_user(error.what());
}

// Gives the capture's folder, or null until the program has begun to use CUDA.
const char* reprise_program_position(std::uint32_t* process, std::uint64_t* next_launch) {
  const Recording* active = current;
  const auto position = active != nullptr ? active->recorder.position() : std::nullopt;
  if (!position) return nullptr;
  *process = position->process;
  *next_launch = position->next_launch;
  return position->folder;
}

void reprise_program_persist() try { run_between_calls(&Recorder::persist); } catch (const std::exception& error) {
  tell_user(error.what());
}

void reprise_program_finish() { finish_recording(); }
}
#pragma GCC visibility pop

}  // namespace reprise::interpose

#define REPRISE_EXPORT(symbol, call, arity, ...)                                             \
  extern "C" CUresult symbol(REPRISE_PARAMETERS_##arity(call)) {                             \
    return reprise::interpose::Entry{}.device().call(__VA_ARGS__ REPRISE_ARGUMENTS_##arity); \
  }
#define REPRISE_CALL(call, arity, role) REPRISE_IF_HOOKED_##role(REPRISE_EXPORT(call, call, arity, ))
#define REPRISE_STREAM_CALL(call, arity, role, suffix)                \
  REPRISE_EXPORT(call, call, arity, reprise::DefaultStream::legacy, ) \
  REPRISE_EXPORT(call##suffix, call, arity, reprise::DefaultStream::per_thread, )
#include "driver/calls.def"
