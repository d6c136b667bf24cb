#pragma once

// What `replay` or `diff` found, in the form that the JUnit file and the HTML page share.

#include <ostream>

#include "report/text.hpp"
#include "reprise/launch_id.hpp"
#include "reprise/verdict.hpp"

namespace reprise::report {

enum class Level { pass, open, fail };
constexpr std::array<std::string_view, 3> enum_names(Level /*unused*/) { return {"pass", "open", "fail"}; }

// It refers to the result that it was made from.
struct CheckedLaunch {
  LaunchId id;
  const std::string& symbol;
  std::string_view status;
  Level level;
  std::string_view role;
  std::string_view reason;
  const capture::Origin& origin;
  Lines explanation;
  const std::vector<diff::Difference>& differences;
};

struct CheckReport {
  std::string verb{};
  std::string command{};
  ExitStatus status = ExitStatus::error;
  std::string headline{};
  Lines notes{};
  Sides sides{};
  std::vector<CheckedLaunch> launches{};
};

void write_junit(std::ostream& out, const CheckReport& check);
void write_html(std::ostream& out, const CheckReport& check);

}  // namespace reprise::report
