#pragma once

#include "diff/buffers.hpp"

namespace reprise::diff {

// The launch or copy that last wrote some bytes.
struct Author {
  // How that launch compared with the other run.
  enum class Result { equal, accepted, different };

  std::uint64_t end = 0;
  std::uint64_t launch = 0;  // for a copy, the one that follows it
  std::string copy{};        // the call's name
  std::uint64_t copied = 0;  // bytes
  Result result = Result::equal;
  std::uint32_t allocation = 0;
};

// Who wrote what in one run. An allocator's blocks hold many buffers, and this also tells where each of them ends.
class Authors {
 public:
  void add_copies(const capture::Cursor& cursor);
  void add_launch(const LaunchBuffers& buffers, Author::Result result);

  // Those with bytes from `start` up to `end`, by where they start.
  std::vector<std::pair<std::uint64_t, Author>> within(const capture::MemoryState& memory, std::uint64_t start,
                                                       std::uint64_t end) const;

 private:
  void assign(std::uint64_t start, Author author);

  std::map<std::uint64_t, Author> by_start_;
};

}  // namespace reprise::diff
