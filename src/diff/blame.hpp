#pragma once

// Why a launch's results differ between two runs.

#include "diff/authors.hpp"
#include "diff/difference.hpp"
#include "diff/launch_pair.hpp"

namespace reprise::diff {

enum class Role {
  cause,    // the memory that it was given was equal
  effect,   // some of that differed already
  unclear,  // some differed that it may or may not have read
};
constexpr std::array<std::string_view, 3> enum_names(Role /*unused*/) { return {"cause", "effect", "unclear"}; }

// Memory that differed before the launch, and who had written it last: a launch, a copy, or neither that was recorded.
struct DifferingInput {
  std::optional<std::uint32_t> argument;
  std::string allocation;
  std::optional<Author> author;
  bool is_in_second_run = false;  // the author is
};

struct Blame {
  Role role = Role::cause;
  std::optional<DifferingInput> input{};
  bool is_by_old_contents = false;  // only what it overwrote differed, which it may not have read
};

// The authors are those of the two runs, up to this launch.
Blame find_blame(const LaunchPair& pair, const std::vector<Difference>& differences, const Authors& first,
                 const Authors& second);

}  // namespace reprise::diff
