#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/log.hpp"
#include "cli/self_test.hpp"
#include "cli/source_lines.hpp"
#include "cli/verbs/manual.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/stacks.hpp"
#include "replay/supervisor/protocol.hpp"
#include "replay/worker/worker.hpp"

namespace reprise::cli {
namespace {

constexpr Verb kVerbs[] = {
    {"record", &record_verb, "Run a program and record its kernel launches"},
    {"trigger", &trigger_verb, "Start a recording under --paused, or end one under --on"},
    {"show", &show_verb, "List a capture's launches, or describe one"},
    {"replay", &replay_verb, "Run launches again and compare with the recording"},
    {"check", &check_verb, "Find stray accesses, uninitialised reads and races in one run"},
    {"why", &why_verb, "Follow a value, or a NaN, back to where it came from"},
    {"diff", &diff_verb, "Compare two recordings and name the first launch that diverges"},
    {"extract", &extract_verb, "Shrink launches to one small file, or to a program"},
    {"export", &export_verb, "Write a launch's buffers as .npy, and its code"},
    {"bench", &bench_verb, "Time launches on their recorded inputs, and compare variants"},
    {"devices", &devices_verb, "Describe the GPUs, and test whether recording works here"},
    {"import", &import_verb, "Convert a kernel checkpoint of GPU Ocelot"},
    {"manual", &manual_verb, "Print the man page, the reference, or a shell's completion script"},
};

void print_help(std::FILE* to) {
  fmt::print(to, "{}.\nUsage: reprise COMMAND [OPTIONS]\n\nCommands:\n", kPurpose);
  for (const Verb& verb : kVerbs) fmt::print(to, "  {:<8} {}\n", verb.name, verb.job);
  fmt::print(to, "\n{}\n'reprise COMMAND --help' gives a command's options, and 'reprise --version' the version.\n",
             kOverview);
}

int run(const Words& words) {
  describe::source_line_of = &source_line_of;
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
  } else if (words[0] == replay::kWorkerVerb && words.size() == 6) {
    replay::run_worker(words[1], {words[2], words[3], words[4], words[5]});
  } else if (words[0] == kSelfTestVerb && words.size() == 2) {
    run_self_test_program(words[1]);
  } else if (words[0] == "record-tests" && words.size() > 1) {
    return record_tests({words.begin() + 1, words.end()});
  } else {
    const Verb* verb = std::ranges::find(kVerbs, words[0], &Verb::name);
    if (verb == std::end(kVerbs)) fail("there is no command '{}'; see 'reprise --help'", words[0]);
    // With this signal ignored, a child's status is lost. A recorded program inherits it as it is.
    if (verb->run != &record_verb) std::signal(SIGCHLD, SIG_DFL);
    return verb->run({words.begin() + 1, words.end()});
  }
  return 0;
}

}  // namespace

std::span<const Verb> verbs() { return kVerbs; }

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
