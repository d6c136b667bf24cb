#pragma once

// The records of a process's states file.

#include <vector>

#include "base/file.hpp"
#include "base/hash.hpp"

namespace reprise::capture {

struct ChunkChange {
  std::uint32_t allocation = 0;
  std::uint32_t chunk = 0;
  Hash hash;

  bool operator==(const ChunkChange&) const = default;
};

// What one snapshot found.
struct StateChange {
  std::vector<ChunkChange> chunks;
  std::vector<std::uint32_t> reached;  // allocations that are in scope because a pointer led to them
  bool follows_unrecorded_work = false;
};

Bytes encode_state(const StateChange& change, std::uint64_t offset);

struct StoredState {
  StateChange change;
  std::uint64_t end = 0;
};

// Most records are tiny and are read in order, so it reads ahead.
class StateReader {
 public:
  explicit StateReader(const fs::path& path) : file_{File::open(path)} {}

  const fs::path& path() const { return file_.path(); }
  // Throws Damage.
  StoredState read(std::uint64_t offset);

 private:
  ByteView bytes_at(std::uint64_t offset, std::uint64_t size);

  File file_;
  Bytes window_;
  std::uint64_t start_ = 0;
};

}  // namespace reprise::capture
