#pragma once

#include <optional>
#include <string>

namespace reprise::cli {

inline constexpr const char* kSelfTestVerb = "self-test-program";

struct SelfTestFailure {
  std::string step;
  std::string problem;
};

// Records one kernel on that GPU, reads the capture, and replays it.
std::optional<SelfTestFailure> run_self_test(int gpu);

// The program that it records, which is this same command with kSelfTestVerb. Throws an Error if its result is wrong.
void run_self_test_program(const std::string& gpu);

}  // namespace reprise::cli
