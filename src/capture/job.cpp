#include "capture/job.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise::capture {
namespace {

struct Launcher {
  const char* rank;
  const char* count;
  std::array<const char*, 2> job;
};

// Innermost first: srun may start mpirun or torchrun, and not the other way round.
constexpr Launcher kLaunchers[] = {
    {"RANK", "WORLD_SIZE", {}},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {}},
    {"PMI_RANK", "PMI_SIZE", {}},
    {"SLURM_PROCID", "SLURM_NTASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"PMIX_RANK", nullptr, {"PMIX_NAMESPACE"}},
};

std::string_view variable(const char* name) {
  const char* text = name != nullptr ? std::getenv(name) : nullptr;
  return text != nullptr ? text : "";
}

// The variables are the launcher's and not the user's, so one that holds something else is no error.
std::optional<std::uint32_t> number_in(const char* name) {
  const std::string_view text = variable(name);
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() && number <= kMostRanks ? std::optional{number} : std::nullopt;
}

}  // namespace

std::optional<Rank> own_rank() {
  for (const Launcher& launcher : kLaunchers) {
    const auto number = number_in(launcher.rank);
    if (!number) continue;
    Rank rank{*number, number_in(launcher.count), {}};
    if (rank.count <= rank.number) rank.count.reset();
    // A batch script has the variables of task 0 too, but only srun makes a step.
    if (launcher.rank == std::string_view{"SLURM_PROCID"} && variable("SLURM_STEP_ID").empty() && *number == 0)
      return std::nullopt;
    for (const char* part : launcher.job)
      if (!variable(part).empty()) rank.job += fmt::format("{}:", variable(part));
    return rank;
  }
  return std::nullopt;
}

RankList::RankList(const std::string& text) : text_{text} {
  std::istringstream parts{text + ","};
  try {
    for (std::string part; std::getline(parts, part, ',');) {
      const std::size_t dash = part.find('-');
      const std::uint64_t first = parse_count(part.substr(0, dash));
      ranges_.emplace_back(first, dash == std::string::npos ? first : parse_count(part.substr(dash + 1)));
      if (ranges_.back().second < first) fail("it runs backwards");
    }
  } catch (const Error&) {
    fail("'{}' is not a list of ranks; type one such as 0, 0,4 or 2-5,7", text);
  }
}

bool RankList::holds(const std::optional<Rank>& rank) const {
  const std::uint32_t number = rank ? rank->number : 0;
  return ranges_.empty() || std::ranges::any_of(ranges_, [&](const auto& range) {
           return range.first <= number && number <= range.second;
         });
}

}  // namespace reprise::capture
