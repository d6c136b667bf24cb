#include "capture/write/job.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise::capture {
namespace {

constexpr std::uint32_t kHighestStep = 0xffffffef;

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
std::optional<std::uint32_t> number_in(const char* name, std::uint32_t highest = kMostRanks) {
  const std::string_view text = variable(name);
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() && number <= highest ? std::optional{number} : std::nullopt;
}

}  // namespace

std::optional<Rank> own_rank() {
  for (const Launcher& launcher : kLaunchers) {
    const auto number = number_in(launcher.rank);
    if (!number) continue;
    Rank rank{*number, number_in(launcher.count), {}};
    if (rank.count <= rank.number) rank.count.reset();
    const std::string_view name = launcher.rank;
    // Scripts use this name for other things too.
    if (name == "RANK" && !rank.count) continue;
    // A batch script and the shell of salloc have the variables of task 0 too, with no step or a very high number.
    if (name == "SLURM_PROCID" && *number == 0 && !number_in("SLURM_STEP_ID", kHighestStep)) return std::nullopt;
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

bool RankList::holds(std::uint32_t number) const {
  return ranges_.empty() || std::ranges::any_of(ranges_, [&](const auto& range) {
           return range.first <= number && number <= range.second;
         });
}

}  // namespace reprise::capture
