// The man page and completion say all that --help does.

#include <set>
#include <sstream>

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class ManualOnStandIn : public WithPipeline<StandInTest> {
 protected:
  // The first word of each line that is indented by two, in the help's part under that heading.
  Words listed(const std::string& command, const std::string& heading) const {
    const std::string help = type(command).out;
    std::istringstream lines{help.substr(help.find(heading + ":\n") + heading.size() + 2)};
    Words words;
    for (std::string line; std::getline(lines, line) && !line.empty();)
      if (line.starts_with("  ") && line[2] != ' ') words.push_back(words_of(line)[0]);
    return words;
  }
  Words completions(const std::string& typed) const {
    return words_of(run({"bash", "-c",
                         R"(source <("$0" manual bash); COMP_WORDS=(reprise $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                            _reprise; echo "${COMPREPLY[@]}")",
                         command(), typed})
                        .out);
  }
};

TEST_F(ManualOnStandIn, EveryCommandAndOptionIsInEachForm) {
  std::string man = type("manual man").out;
  std::erase(man, '\\');
  const std::string zsh = type("manual zsh").out;
  const Words verbs = listed("--help", "Commands");
  EXPECT_EQ(verbs.size(), 13);
  for (const std::string& verb : verbs) {
    EXPECT_THAT(completions(verb), ElementsAre(verb));
    const std::string section = man.substr(man.find(".SS \"&reprise " + verb) + 1);
    const Words options = listed(verb + " --help", "Options");
    EXPECT_FALSE(options.empty());
    for (const std::string& names : options) {
      const std::string option = names.substr(names.find("--"));
      EXPECT_THAT(section.substr(0, section.find(".SS")), HasSubstr(option + "fR")) << verb;
      EXPECT_THAT(completions(verb + " --"), testing::Contains(option)) << verb;
      EXPECT_THAT(zsh, HasSubstr(option + ":"));
    }
  }
}

TEST_F(ManualOnStandIn, TheReferenceIsWhatTheCommandPrints) {
  EXPECT_EQ(read_text(test_folder() / "commands.md"), type("manual markdown").out)
      << "run 'reprise manual markdown > docs/reference/commands.md'";
}

TEST_F(ManualOnStandIn, CompletionLeavesFilesAndTheProgramsOwnOptionsToTheShell) {
  EXPECT_THAT(completions("bench --fa"), ElementsAre("--fail-if-slower"));
  EXPECT_THAT(completions("show cap"), ElementsAre());
  EXPECT_THAT(completions("record -- python --k"), ElementsAre());
}

}  // namespace
}  // namespace reprise::test
