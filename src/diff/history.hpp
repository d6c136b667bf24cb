#pragma once

// Who last changed the bytes that an argument points to.

#include <deque>

#include "capture/cursor.hpp"

namespace reprise::diff {

struct Writer {
  enum class Kind { launch, copy, allocation, unrecorded };

  Kind kind;
  std::uint64_t launch;  // for the other kinds, the one that follows it
  std::string name;      // a symbol or a call
  std::vector<std::string> ranges;
  // From the pointer. With hashes alone, a launch's span is that of the chunks that it changed.
  std::uint64_t start;
  std::uint64_t end;
};
constexpr std::array<std::string_view, 4> enum_names(Writer::Kind /*unused*/) {
  return {"launch", "copy", "allocation", "unrecorded"};
}

// The last few before that launch, the latest first. The range lies in one allocation, if it begins in any.
std::deque<Writer> history_of(const capture::Process& process, std::uint64_t launch, capture::AddressRange range);

}  // namespace reprise::diff
