#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "image/kernel_name.hpp"

namespace reprise::interpose {

// The NVTX ranges that are open: those that the calling thread has pushed, and those that any thread has started.
class OpenRanges {
 public:
  static constexpr const char* kToolVariable = "NVTX_INJECTION64_PATH";
  // Whether that variable names this library.
  static bool is_the_tool();

  // Each domain has a stack of its own.
  static void push(const void* domain, std::string name);
  static void pop(const void* domain);
  static std::uint64_t start(std::string name);
  static void end(std::uint64_t id);
  // A copy that lasts for good, and is the same for equal texts.
  static const char* keep(const std::string& text);

  // Outermost first, and no more than the innermost 64.
  static std::vector<std::string> names();
  // It must be given the same pattern every time.
  static bool any_matches(const KernelPattern& pattern);
};

}  // namespace reprise::interpose
