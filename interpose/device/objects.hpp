#pragma once

// The program's contexts, streams and code, as the trackers know them.

#include <algorithm>
#include <memory>

#include "capture/format/records.hpp"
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
  bool has_managed_variables = false;
};

struct Kernel {
  capture::Kernel record;
  CUfunction function = nullptr;
  std::shared_ptr<const Module> module;  // null when its code is not known
  bool is_collective = false;            // is known to wait for kernels of other ranks
  bool is_wanted = false;                // what the observer said when it was found
};

struct LaunchTensors;

// What the observer found out about a kernel node as it was made.
struct NodeOrigin {
  std::optional<std::uint32_t> site{};
  std::shared_ptr<const LaunchTensors> tensors{};
};

}  // namespace reprise::interpose
