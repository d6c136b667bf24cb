#include "record/checkpoints/memory_budget.hpp"

#include <fstream>
#include <map>

#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise::interpose {
namespace {

// From lines that begin with a name and a number.
std::map<std::string, std::uint64_t> read_counts(const fs::path& file) {
  std::map<std::string, std::uint64_t> counts;
  std::ifstream stream{file};
  for (std::string name, rest; stream >> name && stream >> counts[name];) std::getline(stream, rest);
  return counts;
}

// `files` counts the page cache, which the kernel frees when it must.
void keep_within(HostRoom& room, const fs::path& group, const char* limit_name, const char* used_name,
                 std::string_view prefix) {
  std::uint64_t limit = 0;
  std::uint64_t used = 0;
  if (!(std::ifstream{group / limit_name} >> limit) || !(std::ifstream{group / used_name} >> used)) return;
  auto counts = read_counts(group / "memory.stat");
  for (const char* files : {"active_file", "inactive_file"})
    used -= std::min(used, counts[fmt::format("{}{}", prefix, files)]);
  room = {std::min(room.total, limit), std::min(room.available, limit - std::min(limit, used))};
}

}  // namespace

HostRoom host_room(const fs::path& root) {
  auto counts = read_counts(root / "proc/meminfo");
  HostRoom room{counts["MemTotal:"] << 10, counts["MemAvailable:"] << 10};
  std::ifstream groups{root / "proc/self/cgroup"};
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    // A container sees its own group as the root, so each level counts if it is there.
    for (fs::path level = fs::path{path}.relative_path();; level = level.parent_path()) {
      if (controllers.empty()) keep_within(room, root / "sys/fs/cgroup" / level, "memory.max", "memory.current", "");
      if (controllers == "memory")
        keep_within(room, root / "sys/fs/cgroup/memory" / level, "memory.limit_in_bytes", "memory.usage_in_bytes",
                    "total_");
      if (level.empty()) break;
    }
  }
  return room;
}

// The log is admitted for as long as the program runs, so this also sees the program's own memory grow.
void MemoryBudget::admit(std::uint64_t bytes) {
  constexpr std::uint64_t kBetweenLooks = 64 << 20;
  const std::lock_guard lock{mutex_};
  if (limit_ && held_ + bytes > *limit_)
    fail("the checkpoints and the log need more than --max-memory {}; raise it", format_size(*limit_));
  if (!limit_ && bytes > until_next_look_) {
    if (const HostRoom room = host_room(); room.available < room.total / 4 + bytes)
      fail(
          "the checkpoints and the log would leave less than a quarter of the host's {} of memory free; give "
          "--max-memory to allow that",
          format_size(room.total));
    until_next_look_ = bytes + kBetweenLooks;
  }
  until_next_look_ -= std::min(until_next_look_, bytes);
  held_ += bytes;
}

void MemoryBudget::give_back(std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  held_ -= bytes;
}

}  // namespace reprise::interpose
