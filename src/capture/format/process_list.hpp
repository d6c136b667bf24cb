// The list of the processes that used CUDA, and of the launchers that share the capture. Without it, a capture that
// lost its last process would look whole.
#pragma once

#include "base/file.hpp"
#include "capture/format/records.hpp"

namespace reprise::capture {

// Holds a lock on the process list, which is all the coordination that the processes of a job have.
class ProcessList {
 public:
  explicit ProcessList(const fs::path& capture);

  std::vector<ProcessListEntry> entries() const;
  void add(const ProcessListEntry& entry) const;
  void clear() const;

 private:
  File file_;
};

// Empty when no process has added itself.
std::vector<ProcessListEntry> read_process_list(const fs::path& capture);

// All 0 for a capture that one launcher made.
struct Launchers {
  std::uint32_t expected = 0;
  std::uint32_t joined = 0;
  std::uint32_t ended = 0;
};

Launchers count_launchers(const std::vector<ProcessListEntry>& process_list);

}  // namespace reprise::capture
