#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>

namespace reprise::cli {
namespace {

constexpr const char* kProgramSuffix = " -- PROGRAM [ARGS...]";
constexpr const char* kOptionalProgramSuffix = " [-- PROGRAM [ARGS...]]";

class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage_suffix = {}) : usage_suffix_{std::move(usage_suffix)} { column_width(28); }

  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = CLI::Formatter::make_usage(app, name);
    return usage.insert(usage.find_last_not_of('\n') + 1, usage_suffix_);
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_positional() || option->get_items_expected_max() == 0 ? "" : " " + option->get_type_name();
  }

 private:
  std::string usage_suffix_;
};

Usage* wanted_usage = nullptr;

// An empty value is most often a shell variable that was never set.
std::string refuse_empty(const std::string& text) { return text.empty() ? "its value is empty" : ""; }

}  // namespace

CommandLine::CommandLine(const std::string& verb, const std::string& description, const std::string& footer)
    : app_{std::make_unique<CLI::App>(description, "reprise " + verb)} {
  app_->footer(footer);
  app_->formatter(std::make_shared<HelpFormatter>());
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help);
}

void CommandLine::option(const std::string& names, const std::string& placeholder, std::string& value,
                         const std::string& help) {
  app_->add_option(names, value, help)->type_name(placeholder)->check(refuse_empty);
}

void CommandLine::repeated(const std::string& names, const std::string& placeholder, Words& values,
                           const std::string& help, char separator) {
  app_->add_option(names, values, help)
      ->type_name(placeholder)
      ->check(refuse_empty)
      ->allow_extra_args(false)
      ->delimiter(separator);
}

void CommandLine::required(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help)->required();
}

void CommandLine::optional(const std::string& name, std::string& value, const std::string& help) {
  app_->add_option(name, value, help);
}

void CommandLine::remaining(const std::string& name, Words& values, const std::string& help) {
  app_->add_option(name, values, help);
}

void CommandLine::program(Words& words) {
  program_ = &words;
  needs_program_ = true;
  app_->prefix_command();
  app_->formatter(std::make_shared<HelpFormatter>(kProgramSuffix));
}

void CommandLine::optional_program(Words& words) {
  program_ = &words;
  app_->formatter(std::make_shared<HelpFormatter>(kOptionalProgramSuffix));
}

Usage CommandLine::usage() const {
  Usage usage{app_->get_name() + " [OPTIONS]", app_->get_description(), {}, app_->get_footer()};
  for (const CLI::Option* option : app_->get_options()) {
    Usage::Option& described = usage.options.emplace_back(Usage::Option{{}, {}, option->get_description()});
    for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
    if (option->get_positional()) {
      described.names.push_back(option->get_name());
      usage.synopsis += option->get_required() ? " " + option->get_name()
                                               : fmt::format(" [{}{}]", option->get_name(),
                                                             option->get_items_expected_max() > 1 ? "..." : "");
    } else if (option->get_items_expected_max() != 0) {
      described.placeholder = option->get_type_name();
    }
  }
  if (program_ != nullptr) usage.synopsis += needs_program_ ? kProgramSuffix : kOptionalProgramSuffix;
  return usage;
}

Usage CommandLine::usage_of(int (*verb)(const Words&)) {
  Usage usage;
  wanted_usage = &usage;
  verb({});
  return usage;
}

bool CommandLine::parse(const Words& words) {
  if (wanted_usage != nullptr) {
    *std::exchange(wanted_usage, nullptr) = usage();
    return false;
  }
  const auto end = program_ != nullptr ? std::ranges::find(words, "--") : words.end();
  try {
    app_->parse(Words{std::make_reverse_iterator(end), words.rend()});  // CLI11 takes them last first
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    fail("{}; see '{} --help'", error.what(), app_->get_name());
  }
  if (program_ == nullptr) return true;
  *program_ = app_->remaining();
  if (!program_->empty() && program_->front().starts_with('-'))
    fail("there is no option {}; see '{} --help'", program_->front(), app_->get_name());
  // A "--" after the program's name is the program's own.
  program_->insert(program_->end(), program_->empty() && end != words.end() ? end + 1 : end, words.end());
  return true;
}

}  // namespace reprise::cli
