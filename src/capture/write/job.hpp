// What torchrun, mpirun and srun tell a process about its place in a job.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reprise::capture {

inline constexpr std::uint32_t kMostRanks = 1 << 20;

struct Rank {
  std::uint32_t number = 0;
  std::optional<std::uint32_t> count;
  std::string job;  // the same for all ranks, and for no other job; empty where the launcher gives no such name
};

// From the innermost launcher that started this process.
std::optional<Rank> own_rank();

// "0", "0,4" or "2-5,7". Without a list, every rank.
class RankList {
 public:
  RankList() = default;
  explicit RankList(const std::string& text);

  const std::string& text() const { return text_; }
  // A process without a rank counts as rank 0.
  bool holds(const std::optional<Rank>& rank) const { return holds(rank ? rank->number : 0); }
  bool holds(std::uint32_t number) const;

 private:
  std::string text_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges_;
};

}  // namespace reprise::capture
