#include "options/record_options.hpp"

#include <unistd.h>

#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/quantity.hpp"
#include "image/kernel_name.hpp"

namespace reprise::options {
namespace {

constexpr std::array kSiteOptions{std::pair{"module", &capture::LaunchFilter::module},
                                  std::pair{"operator", &capture::LaunchFilter::operation},
                                  std::pair{"at", &capture::LaunchFilter::at}};

template <class Target, class Parse>
void read_option(std::string_view option, Target& target, const Parse& parse) {
  const std::string variable = option_variable(option);
  const char* text = std::getenv(variable.c_str());
  try {
    if (text != nullptr && *text != '\0') target = parse(text);
  } catch (const Error& error) {
    fail("--{} ({}): {}", option, variable, error.what());
  }
}

template <class Enum>
Enum parse_choice(std::string_view text) {
  const auto names = enum_names(Enum{});
  const auto found = std::ranges::find(names, lowercase(trimmed(text)));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  std::string choices;
  for (const std::string_view name : names) choices += fmt::format("{}{}", choices.empty() ? "" : ", ", name);
  fail("'{}' is not a choice; type one of {}", text, choices);
}

bool parse_switch(std::string_view text) {
  const std::string word = lowercase(trimmed(text));
  if (word == "1" || word == "true" || word == "yes" || word == "on") return true;
  if (word == "0" || word == "false" || word == "no" || word == "off") return false;
  fail("'{}' is neither on nor off; type 1 or 0", text);
}

std::string parse_pattern(const std::string& text) {
  const KernelPattern check{text};
  return text;
}

std::string parse_output(const std::string& text) {
  expand_output(text, 0, 0);
  return text;
}

std::vector<capture::Event> parse_events(std::string_view text) {
  std::set<capture::Event> events;
  for (std::size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find(',', start), text.size());
    events.insert(parse_choice<capture::Event>(text.substr(start, end - start)));
  }
  return {events.begin(), events.end()};
}

bool is_given(std::string_view option) {
  const char* text = std::getenv(option_variable(option).c_str());
  return text != nullptr && *text != '\0';
}

// Under --on. The others ask for snapshots around each launch.
bool suits_checkpoints(const RecordOptions& options, bool has_launcher) {
  bool splits = false;
  read_option("split-graphs", splits, parse_switch);
  return options.waits_for(capture::Event::error) ||
         (has_launcher && !options.waits_for(capture::Event::inf) && !is_given("keep") && !is_given("scope") &&
          !options.paused && !splits && options.observer.empty());
}

void check_for_checkpoints(RecordOptions options) {
  options.rank = {};
  if (const auto words = options.selection(); !words.empty() && options.on.empty())
    fail("--state checkpoint logs every launch; drop {}, and select launches when you replay or extract", words[0]);
  for (const auto& [is_set, option] : {std::pair{options.scope != capture::Scope::all, "--scope"},
                                       {!options.observer.empty(), "--observer"},
                                       {options.paused, "--paused"}})
    if (is_set) fail("{} does not work with --state checkpoint; drop one of the two", option);
}

}  // namespace

std::string option_variable(std::string_view option) {
  std::string variable = "REPRISE_";
  for (const char letter : option) variable += letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
  return variable;
}

RecordOptions RecordOptions::from_environment(bool has_launcher) {
  RecordOptions options;
  // Under the launcher the name is final, and a '%' in it is only a '%'.
  const bool launched = std::getenv(kRunVariable) != nullptr;
  read_option("output", options.output, [&](const std::string& text) { return launched ? text : parse_output(text); });
  read_option("kernel", options.filter.kernel, parse_pattern);
  read_option("nvtx", options.nvtx, parse_pattern);
  read_option("skip", options.skip, parse_count);
  read_option("count", options.count, parse_count);
  read_option("profiler-range", options.profiler_range, parse_switch);
  read_option("paused", options.paused, parse_switch);
  read_option("state", options.state, parse_choice<capture::StateLevel>);
  read_option("scope", options.scope, parse_choice<capture::Scope>);
  read_option("max-size", options.max_size, parse_size);
  read_option("timeout", options.timeout, parse_duration);
  read_option("hold", options.hold, parse_duration);
  read_option("rank", options.rank, [](const std::string& text) { return capture::RankList{text}; });
  read_option("job", options.job, [](const std::string& text) { return text; });
  read_option("force", options.force, parse_switch);
  read_option("aslr", options.aslr, parse_switch);
  read_option("no-aslr", options.aslr, [&](std::string_view text) { return options.aslr && !parse_switch(text); });
  read_option("stacks", options.stacks, parse_switch);
  read_option("no-framework", options.framework, [](std::string_view text) { return !parse_switch(text); });
  using Filter = capture::LaunchFilter;
  for (const auto& option : kSiteOptions) {
    read_option(option.first, options.filter.*option.second, [&](const std::string& text) {
      if (!options.framework) fail("--no-framework leaves launches without sites; drop one of the two");
      Filter alone;
      alone.*option.second = text;
      const capture::SitePattern check{alone};
      return text;
    });
  }
  read_option("observer", options.observer, [](const std::string& text) { return text; });
  read_option("on", options.on, [&](std::string_view text) {
    using capture::StateLevel;
    options.on = parse_events(text);
    if (!is_given("state") && suits_checkpoints(options, has_launcher || launched))
      options.state = StateLevel::checkpoint;
    if (options.waits_for(capture::Event::error) && options.state != StateLevel::checkpoint)
      fail("error needs --state checkpoint; drop one of the two");
    if (options.waits_for(capture::Event::inf) && options.state != StateLevel::full)
      fail("inf needs --state full, which does not go with error; drop one of them");
    if (options.searches_values() && !stores_bytes(options.state))
      fail("nan needs the values, which --state {} does not keep; drop --state", name_of(options.state));
    return options.on;
  });
  read_option("keep", options.keep, [&](std::string_view text) {
    constexpr std::uint64_t kMostKept = 100'000;
    const std::uint64_t keep = parse_count(text);
    if (options.on.empty()) fail("it says how many launches --on keeps; add --on fault, or use --count");
    if (options.uses_spool()) fail("checkpoints keep all the work since the older one; drop it, or use --state full");
    if (keep == 0 || keep > kMostKept) fail("type a number from 1 to {}", kMostKept);
    return keep;
  });
  read_option("split-graphs", options.split_graphs, [&](std::string_view text) {
    const bool splits = parse_switch(text);
    if (splits && options.uses_spool()) fail("--state checkpoint finds the node by itself; drop one of the two");
    if (splits && !options.follows_progress()) fail("it serves --on fault and hang; add one of those, or drop it");
    return splits;
  });
  read_option("rules", options.rules, [&](const std::string& text) {
    if (!options.searches_values()) fail("rules apply only to --on nan and inf; add one of those, or drop it");
    return rereadable(text).string();
  });
  read_option("checkpoint-every", options.checkpoint_every, [&](std::string_view text) {
    if (options.state != capture::StateLevel::checkpoint) fail("it serves --state checkpoint; add that, or drop it");
    return trimmed(text) == "0" ? std::chrono::milliseconds{} : parse_duration(text);
  });
  read_option("max-memory", options.max_memory, [&](std::string_view text) {
    if (!options.uses_spool()) fail("it serves --on with --state checkpoint; add those, or drop it");
    return parse_size(text);
  });
  if (launched) read_option("spool", options.spool, [](const std::string& text) { return text; });
  if (launched) read_option("skips-pytorch", options.skips_pytorch, parse_switch);
  if (launched) read_option("ends-at-hang", options.ends_at_hang, parse_switch);
  if (options.state == capture::StateLevel::checkpoint) check_for_checkpoints(options);
  return options;
}

std::vector<std::string> RecordOptions::selection() const {
  std::vector<std::string> words;
  if (!filter.kernel.empty()) words.insert(words.end(), {"--kernel", filter.kernel});
  for (const auto& [name, member] : kSiteOptions)
    if (!(filter.*member).empty()) words.insert(words.end(), {fmt::format("--{}", name), filter.*member});
  if (!nvtx.empty()) words.insert(words.end(), {"--nvtx", nvtx});
  if (skip != 0) words.insert(words.end(), {"--skip", std::to_string(skip)});
  if (count) words.insert(words.end(), {"--count", std::to_string(*count)});
  if (!rank.text().empty()) words.insert(words.end(), {"--rank", rank.text()});
  if (profiler_range) words.emplace_back("--profiler-range");
  if (paused) words.emplace_back("--paused");
  return words;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string expand_output(std::string_view pattern, int pid, std::time_t time) {
  std::string expanded;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view rest = pattern.substr(at);
    if (rest[0] != '%') {
      expanded += rest[0];
      continue;
    }
    ++at;
    if (rest.starts_with("%%")) {
      expanded += '%';
    } else if (rest.starts_with("%h")) {
      expanded += host_name();
    } else if (rest.starts_with("%p")) {
      expanded += std::to_string(pid);
    } else if (rest.starts_with("%t")) {
      std::tm utc{};
      std::array<char, 32> text{};
      std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S", gmtime_r(&time, &utc));
      expanded += text.data();
    } else if (const std::size_t close = rest.find('}'); rest.starts_with("%q{") && close != std::string_view::npos) {
      const std::string variable{rest.substr(3, close - 3)};
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr) fail("'{}' names the variable {}, which is not set; set it", pattern, variable);
      expanded += value;
      at += close - 1;
    } else {
      fail("'{}' has a stray %; use %h, %p, %t, %q{{VAR}}, or %% for the sign itself", pattern);
    }
  }
  return expanded;
}

}  // namespace reprise::options
