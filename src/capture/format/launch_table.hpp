// A binary row for each launch, so that listing a long log does not have to parse it.
#pragma once

#include "capture/read/capture.hpp"

namespace reprise::capture {

struct LaunchRow {
  static constexpr std::uint32_t kHasBefore = 1;
  static constexpr std::uint32_t kHasAfter = 2;
  static constexpr std::uint32_t kIsNode = 4;
  static constexpr std::uint32_t kHasMore = 8;  // a gap or another remark, which only its line holds

  std::uint32_t check;  // of the rest of the row
  std::uint32_t flags;
  std::uint64_t number;
  std::uint64_t line;  // its offset in the journal
  std::uint32_t kernel, context, stream, shared;
  Dimensions grid, block;
  std::uint32_t graph, node;
  std::uint64_t graph_launch;
};
static_assert(sizeof(LaunchRow) == 80 && std::has_unique_object_representations_v<LaunchRow>);

LaunchRow row_of(const Launch& launch, std::uint64_t line);
// Throws Damage if a row is zeroed or not in its place.
void check_row_order(const Process& process, const File& table);

// Walks a process's launches in brief: without arguments or settings, and with `before` and `after` only as far as
// whether they are there. Without a seal it reads the journal. Throws Damage.
class LaunchList {
 public:
  // The first launches that it gives may be earlier ones.
  explicit LaunchList(const Process& process, std::uint64_t first_launch = 0);

  bool next();
  // In place of that: checks that the next row, if there is a table, says what this line of the journal does.
  void check_next(const Launch& launch, std::uint64_t line);
  void check_end() const;

  const Process& process() const { return process_; }
  const Launch& launch() const { return launch_; }
  // The same with all its fields, from the journal.
  const Launch& whole_launch();

 private:
  bool next_in_journal();
  void read_line_of(const LaunchRow& brief);
  LaunchRow row(std::uint64_t index);

  const Process& process_;
  JournalReader journal_;
  std::optional<File> table_;
  Bytes block_;
  std::uint64_t block_start_ = 0;
  std::uint64_t next_row_ = 0;
  Launch launch_;
};

}  // namespace reprise::capture
