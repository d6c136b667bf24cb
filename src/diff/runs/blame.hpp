#pragma once

// Why a launch's results differ between two runs.

#include "analysis/last_writers.hpp"
#include "diff/compare/difference.hpp"
#include "diff/runs/launch_pair.hpp"

namespace reprise::diff {

enum class Role {
  cause,    // the memory that it was given was equal
  effect,   // some of that differed already
  unclear,  // some differed that it may or may not have read, or could not be compared
};
constexpr std::array<std::string_view, 3> enum_names(Role /*unused*/) { return {"cause", "effect", "unclear"}; }

// Memory that differed before the launch, and who had changed it last.
struct DifferingInput {
  std::optional<std::uint32_t> argument;
  std::string allocation;
  std::array<std::shared_ptr<const Writer>, 2> writers{};  // in each run
  bool is_in_second_run = false;                           // the one more likely to have made the difference is
  bool is_whole_chunk = false;                             // there are only hashes
  bool parts_runs = false;                                 // the host sent other bytes, and nothing differed till then
  std::optional<KnownTensor> tensor{};

  const Writer& writer() const { return *writers.at(is_in_second_run ? 1 : 0); }
};

// What kept a launch's inputs from being compared.
enum class Unseen { too_much, unrecorded, device_heap, unpaired };

struct Blame {
  Role role = Role::cause;
  std::optional<DifferingInput> input{};
  bool is_by_old_contents = false;   // only what it overwrote differed, which it may not have read
  Unseen unseen = Unseen::too_much;  // if it is unclear, and has no input
  bool is_by_reads = false;          // the launch was traced, so it is known what it read
};

// Of memory that differed at those addresses in the two runs.
DifferingInput describe_input(const LaunchPair& pair, const Buffer& buffer, std::array<std::uint64_t, 2> addresses,
                              const LastWriters& first, const LastWriters& second);

// By what the launch may have read. The writers are those of the two runs, up to this launch.
Blame find_blame(const LaunchPair& pair, const std::vector<Difference>& differences, const LastWriters& first,
                 const LastWriters& second);

}  // namespace reprise::diff
