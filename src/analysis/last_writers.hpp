#pragma once

// Who last changed which bytes. It serves both `diff` and `show --history`.

#include <memory>

#include "analysis/buffers.hpp"
#include "capture/read/origin.hpp"

namespace reprise::analysis {

struct Writer {
  enum class Kind {
    launch,
    copy,
    allocation,  // the bytes were there when the capture first saw them
    unrecorded,
    forgotten,  // the change is older than those that are kept
  };
  // How a launch compared with the other run.
  enum class Result { equal, accepted, different };

  Kind kind = Kind::forgotten;
  std::uint64_t launch = 0;  // for the other kinds, the one that follows it
  std::uint64_t order = 0;   // later writers have higher ones

  const capture::Kernel* kernel = nullptr;
  std::vector<std::uint64_t> pointers{};  // in its arguments
  capture::Origin origin{};
  Result result = Result::equal;
  bool overlapped = false;

  capture::Call copy{};
  bool is_from_host = false;  // so are a memset's bytes

  std::uint64_t copied() const;
};
constexpr std::array<std::string_view, 5> enum_names(Writer::Kind /*unused*/) {
  return {"launch", "copy", "allocation", "unrecorded", "forgotten"};
}

struct Change {
  std::shared_ptr<const Writer> writer;
  capture::AddressRange span;  // from the first byte to the last; with hashes alone, a launch's is of whole chunks
};

// Follows one cursor, and keeps for each chunk its latest versions and who made them. No byte is read until it is
// asked.
class LastWriters {
 public:
  // Of a cursor that starts after the first launch, it cannot know what came earlier.
  explicit LastWriters(bool starts_late = false) : starts_late_{starts_late} {}
  // It keeps only what touches that range, and forgets nothing.
  explicit LastWriters(capture::AddressRange focus) : focus_{focus} {}

  // What came between the last launch and the cursor's. Call it for every launch.
  void add_before(const capture::Cursor& cursor);
  void add_launch(const capture::Cursor& cursor, Writer::Result result);

  // The last few in that range of the allocation, the latest first. There is always one.
  std::vector<Change> changes(const capture::Process& process, const capture::Allocation& allocation,
                              capture::AddressRange range, std::size_t most) const;
  bool has_different_launch() const { return has_different_launch_; }

 private:
  using Shared = std::shared_ptr<const Writer>;
  // A copy has no hashes. Its bytes show in the next version that a snapshot found.
  struct Version {
    Shared writer;
    Hash before;
    Hash after;
  };
  struct ChunkLog {
    Hash first;
    Hash last;
    std::vector<Version> versions;  // the oldest first
    bool has_forgotten = false;
  };
  struct AllocationLog {
    Shared origin;
    std::optional<std::uint64_t> last_reached;
    std::unordered_map<std::uint32_t, ChunkLog> chunks;
  };

  Shared make(Writer writer);
  bool is_kept(const capture::Allocation& allocation, std::uint32_t chunk) const;
  AllocationLog& log_of(const capture::Cursor& cursor, const capture::Allocation& allocation);
  void add_copy(const capture::Cursor& cursor, const capture::Call& call);
  void add_unexplained(const capture::Cursor& cursor);
  void trim(ChunkLog& log, std::size_t depth) const;
  void add_changes(const capture::Process& process, const AllocationLog& owner, const ChunkLog& log, std::uint64_t base,
                   capture::AddressRange range, std::size_t most, std::vector<Change>& found) const;

  std::optional<capture::AddressRange> focus_;
  bool starts_late_ = false;
  bool has_different_launch_ = false;
  std::uint64_t order_ = 0;
  std::array<std::uint32_t, 2> next_ids_{0, capture::kFirstPart};  // of allocations, and of parts
  std::map<std::uint32_t, AllocationLog> allocations_;
  std::map<std::uint32_t, std::uint64_t> last_snapshots_;  // by context, the launch
};

struct HistoryEntry {
  Change change;
  bool is_shared = false;  // the memory is, with the host or another process
};

// The last few before that launch, the latest first. The range lies in one allocation, if it begins in any.
std::vector<HistoryEntry> history_of(const capture::Process& process, std::uint64_t launch,
                                     capture::AddressRange range);

}  // namespace reprise::analysis
