#include <algorithm>
#include <cstdio>

#include "base/log.hpp"
#include "cli/verbs.hpp"
#include "replay/protocol.hpp"
#include "replay/worker.hpp"

namespace reprise::cli {
namespace {

struct Verb {
  std::string_view name;
  int (*run)(const Words&);
  std::string_view job;
};

constexpr Verb kVerbs[] = {
    {"record", &record_verb, "Run a program and record its kernel launches"},
    {"trigger", &trigger_verb, "Start a recording that is waiting under --paused"},
    {"show", &show_verb, "List a capture's launches, or show one in full"},
    {"replay", &replay_verb, "Run launches again and compare with the recording"},
    {"diff", &diff_verb, "Compare two recordings and name the first launch that diverges"},
    {"extract", &extract_verb, "Shrink launches to one small file, or to a program"},
    {"export", &export_verb, "Write a launch's buffers as .npy, and its code"},
};

void print_help(std::FILE* to) {
  fmt::print(to, "Record and replay CUDA kernel launches.\nUsage: reprise COMMAND [OPTIONS]\n\nCommands:\n");
  for (const Verb& verb : kVerbs) fmt::print(to, "  {:<8} {}\n", verb.name, verb.job);
  fmt::print(to, R"(
Examples:
  reprise record -o good.reprise -- python train.py
  reprise replay good.reprise
  reprise diff good.reprise bad.reprise

Exit status: 0 everything compared holds, 1 a finding, 2 an error, 3 inconclusive.
'reprise COMMAND --help' gives a command's options, and 'reprise --version' the version.
)");
}

int run(const Words& words) {
  if (words.empty()) {
    print_help(stderr);
    return status_code(ExitStatus::error);
  }
  const bool asks_help = words[0] == "help" || words[0] == "--help" || words[0] == "-h";
  if (asks_help && words.size() > 1) return run({words[1], "--help"});
  if (asks_help) {
    print_help(stdout);
  } else if (words[0] == "--version") {
    fmt::print("reprise {}\n", REPRISE_VERSION);
  } else if (words[0] == replay::kWorkerVerb && words.size() == 3) {
    replay::run_worker(words[1], words[2]);
  } else {
    const Verb* verb = std::ranges::find(kVerbs, words[0], &Verb::name);
    if (verb == std::end(kVerbs)) fail("there is no command '{}'; see 'reprise --help'", words[0]);
    return verb->run({words.begin() + 1, words.end()});
  }
  return 0;
}

}  // namespace
}  // namespace reprise::cli

int main(int argc, char** argv) {
  try {
    const int status = reprise::cli::run({argv + 1, argv + argc});
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      reprise::fail("cannot write the report to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fflush(stdout);
    reprise::tell_user(error.what());
    return reprise::cli::status_code(reprise::ExitStatus::error);
  }
}
