#pragma once

// Who last changed the bytes that an argument points to.

#include "diff/authors.hpp"

namespace reprise::diff {

struct Writer {
  Change change;
  bool is_shared = false;  // the memory is, with the host or another process
};

// The last few before that launch, the latest first. The range lies in one allocation, if it begins in any.
std::vector<Writer> history_of(const capture::Process& process, std::uint64_t launch, capture::AddressRange range);

}  // namespace reprise::diff
