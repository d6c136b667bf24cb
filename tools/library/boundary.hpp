#pragma once

// What the functions of capture_abi.h share.

#include "capture/read/capture.hpp"
#include "reprise/capture_abi.h"

struct RepriseCapture {
  reprise::capture::Capture capture;
};

namespace reprise::library {

std::string& last_error();

// No exception may reach the caller, which may not even be C++.
template <class Result, class Body>
Result guarded(Result on_failure, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    last_error() = error.what();
    return on_failure;
  }
}

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }
std::vector<std::string> words_of(const char* text);

}  // namespace reprise::library
