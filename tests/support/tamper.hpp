#pragma once

#include <functional>

#include "capture/format/records.hpp"
#include "support/scratch.hpp"

namespace reprise::test {

struct Tampering {
  std::uint64_t launch = 0;
  // Changes the recorded result, in the first chunk that the launch changed. Later launches keep their true inputs.
  std::function<void(Bytes& chunk)> result{};
  std::function<void(capture::Launch&)> record{};
};

// Writes a sound copy of a one-process capture, checksums and all, that tells a lie about one launch.
void copy_with_lie(const fs::path& from, const fs::path& to, const Tampering& tampering);

}  // namespace reprise::test
