#pragma once

// What PassThroughDevice tells about the program, and the objects that it tells it with.

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "capture/records.hpp"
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
  CUstream handle = nullptr;  // never null: the default streams go by their explicit handles
  std::uint32_t id = 0;       // each thread's default stream has its own

  // Only its own thread can name it.
  bool is_per_thread() const { return handle == CU_STREAM_PER_THREAD; }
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
};

struct Kernel {
  capture::Kernel record;
  CUfunction function = nullptr;
  std::shared_ptr<const Module> module;  // null when its code is not known
};

struct LaunchDetails {
  capture::Launch record;
  std::vector<std::uint64_t> roots;  // where the arguments and the module's variables point
};

struct Launch {
  const char* call;
  const Stream& stream;
  const Kernel& kernel;
  std::function<LaunchDetails()> describe;  // costs time, so it is left to the observer to ask
};

struct AddressSpan {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

// The program's call, on its way to the driver. It is made exactly once, whoever asks and whatever throws.
class DriverCall {
 public:
  template <class Call>
  explicit DriverCall(const Call& call) : call_{std::cref(call)} {}

  CUresult run() {
    if (!result_) result_ = call_();
    return *result_;
  }
  bool has_run() const { return result_.has_value(); }

 private:
  std::function<CUresult()> call_;
  std::optional<CUresult> result_;
};

// Methods are called on the program's threads, several at a time.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  // Whether images and module variables are worth tracking.
  virtual bool wants_code() const = 0;

  // Before the program's first allocation or work in it.
  virtual void context_opened(const Context& context) = 0;
  virtual void context_may_end(const Context& context) = 0;
  virtual void context_ended(const Context& context) = 0;

  virtual void allocated(const capture::Allocation& allocation) = 0;
  // The memory is still there. It goes once this returns, or with `in_stream`, once that stream gets to the free.
  virtual void releasing(const capture::Allocation& allocation, const Stream* in_stream) = 0;
  virtual void kernel_found(const Kernel& kernel) = 0;

  // These two surround the call: the observer runs it.
  virtual void launch(const Launch& launch, DriverCall& call) = 0;
  // Work other than a launch. Without `written`, it may write anywhere.
  virtual void stream_work(const Stream& stream, std::optional<AddressSpan> written, DriverCall& call) = 0;

  // Soon nothing more can be queued on this stream; without one, on some stream that is about to be captured.
  virtual void stream_closing(const std::optional<Stream>& stream) = 0;
  // The program has waited for the GPU, or asked after it.
  virtual void waited(CUresult result) = 0;

  virtual void called(capture::Call call) = 0;
  virtual void profiler_range(bool inside) = 0;
  virtual void unsupported(std::string_view call) = 0;
  // Tracking has lost its footing.
  virtual void failed(std::string_view why) = 0;
};

}  // namespace reprise::interpose
