#include "replay/supervisor/tool.hpp"

#include <wordexp.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"

namespace reprise::replay {

std::vector<std::string> tool_command(const std::string& text) {
  wordexp_t expanded{};
  const int error = wordexp(text.c_str(), &expanded, WRDE_NOCMD);
  std::vector<std::string> words;
  if (error == 0) {
    words.assign(expanded.we_wordv, expanded.we_wordv + expanded.we_wordc);
    wordfree(&expanded);
  }
  if (words.empty())
    fail(
        "'{}' is not a command; type a tool and its options, such as \"compute-sanitizer --tool racecheck\", with no "
        "pipe or redirection",
        text);

  const std::string name = fs::path{words[0]}.filename();
  const auto add = [&](const std::vector<std::string>& option) {
    const auto is_given = [&](const std::string& word) { return word.starts_with(option[0]); };
    if (std::ranges::none_of(words, is_given)) words.insert(words.end(), option.begin(), option.end());
  };
  if (name == "compute-sanitizer") {
    add({"--kernel-name-exclude", "kns=reprise_"});
    add({"--report-api-errors", "no"});  // reprise finds some things out by calls that fail
    add({"--error-exitcode", "1"});
  }
  if (name == "ncu") add({"--profile-from-start", "off"});
  if (name.ends_with("gdb")) add({"--args"});
  return words;
}

}  // namespace reprise::replay
