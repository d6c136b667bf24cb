#include "record/checkpoints/memory_budget.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

std::pair<std::uint64_t, std::uint64_t> room_with(std::map<std::string, std::string> files) {
  const Scratch root;
  files["proc/meminfo"] = "MemTotal:  1000 kB\nMemFree:  10 kB\nHugePages_Total:  0\nMemAvailable:  600 kB\n";
  for (const auto& [name, text] : files) {
    fs::create_directories((root / name).parent_path());
    write_text(root / name, text);
  }
  const interpose::HostRoom room = interpose::host_room(root / "");
  return {room.total, room.available};
}

TEST(HostRoom, IsTheLeastOfTheHostsAndOfEachGroupsAroundTheProcess) {
  using Room = std::pair<std::uint64_t, std::uint64_t>;
  EXPECT_EQ(room_with({}), Room(1024'000, 614'400));
  EXPECT_EQ(room_with({{"proc/self/cgroup", "0::/job/step\n"},
                       {"sys/fs/cgroup/job/step/memory.max", "max\n"},
                       {"sys/fs/cgroup/job/step/memory.current", "100\n"},
                       {"sys/fs/cgroup/job/memory.max", "5000\n"},
                       {"sys/fs/cgroup/job/memory.current", "4000\n"},
                       {"sys/fs/cgroup/job/memory.stat", "shmem 900\ninactive_file 200\nactive_file 30\n"}}),
            Room(5000, 1230));
  EXPECT_EQ(room_with({{"proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/outside/the/container\n"},
                       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n"},
                       {"sys/fs/cgroup/memory/memory.usage_in_bytes", "7500\n"},
                       {"sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 600\n"}}),
            Room(7000, 100));
}

TEST(MemoryBudget, WhatIsGivenBackCanBeHadAgain) {
  interpose::MemoryBudget budget{100};
  budget.admit(60);
  EXPECT_THROW(budget.admit(41), Error);
  budget.give_back(60);
  EXPECT_NO_THROW(budget.admit(100));
}

TEST(MemoryBudget, TheHostsWholeMemoryIsRefused) {
  EXPECT_THROW(interpose::MemoryBudget{{}}.admit(interpose::host_room().total), Error);
}

}  // namespace
}  // namespace reprise::test
