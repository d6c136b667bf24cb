#pragma once

#include "base/file.hpp"
#include "driver/device.hpp"

namespace reprise::replay {

inline constexpr std::string_view kSanitizerRemedy =
    "install it with 'python3 -m pip install \"nvidia-cuda-sanitizer-api>=13.5\"', or name it in REPRISE_SANITIZER";

// The one that REPRISE_SANITIZER names, or else that of NVIDIA's wheel, or else the toolkit's. Throws an Error if the
// variable names no file.
std::optional<fs::path> find_sanitizer(const fs::path& executable);

// NVIDIA's Sanitizer API, which may not be redistributed and so is loaded at run time. Each method throws an Error.
class Sanitizer {
 public:
  enum class Patches { trace, watch, shared };

  // It must come before the process has a context.
  explicit Sanitizer(const fs::path& library);

  // In the current context.
  void patch(CUmodule module, Patches patches);
  void set_data(CUfunction function, CUdeviceptr data) const;
  // The pc of the kernel's first instruction.
  std::uint64_t start_of(CUmodule module, const std::string& symbol) const;

 private:
  template <class... Arguments>
  int try_call(const char* name, Arguments... arguments) const;
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;

  void* library_;
  bool has_patches_ = false;
};

}  // namespace reprise::replay
