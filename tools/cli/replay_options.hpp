#pragma once

#include "cli/rule_options.hpp"
#include "replay/supervisor/supervisor.hpp"

namespace reprise::cli {

// The options that `replay` and `bench` share.
struct ReplayRequest {
  std::string folder;
  Words ranges;
  capture::LaunchFilter filter;
  Words new_files;
  Words nvrtc_options;
  RuleOptions rules;
  std::string timeout;
  std::string device = "0";
  bool allow_skipped = false;
  bool json = false;

  void add_selection(CommandLine& line);
  void add_new_code(CommandLine& line, const std::string& help);
  // Tolerances and all that follows.
  void add_rest(CommandLine& line);
  replay::ReplayOptions options() const;
};

// Of dynamic shared memory, which may be 0.
void resolve_failed(const capture::Capture& capture, replay::ReplayOptions& options);
std::uint32_t parse_shared(std::string_view text);
std::uint32_t parse_repeat(std::string_view text, std::uint64_t most);

// Why the result is empty or cut short, if it is.
void tell_of_gaps(const capture::Capture& capture, const results::ReplayResult& result,
                  const replay::Shard& shard = {});

}  // namespace reprise::cli
