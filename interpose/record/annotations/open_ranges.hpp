#pragma once

#include <cstdint>
#include <span>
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
  // `payload` may hold handles that keep() gave.
  static void push(const void* domain, std::string name, std::span<const char* const> payload = {});
  static void pop(const void* domain);
  static std::uint64_t start(std::string name);
  static void end(std::uint64_t id);
  // A copy that lasts for good, and is the same for equal texts.
  static const char* keep(const std::string& text);

  // Outermost first, and no more than the innermost 64.
  static std::vector<std::string> names();
  // The calling thread's that have a payload, outermost first, with the kept texts in it.
  struct WithTexts {
    std::string_view name;
    std::vector<std::string_view> texts;
  };
  static std::vector<WithTexts> with_texts();
  // What Kokkos calls the kernel that the thread is in, or null. Such ranges have no other effect.
  static void push_kernel_label(const char* label);
  static void pop_kernel_label();
  static const char* kernel_label();
  // It must be given the same pattern every time.
  static bool any_matches(const KernelPattern& pattern);
};

}  // namespace reprise::interpose
