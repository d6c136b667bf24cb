#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace CLI {
class App;
}

namespace reprise::cli {

using Words = std::vector<std::string>;

// What a verb's --help says.
struct Usage {
  struct Option {
    Words names;  // a positional argument has one, without a dash
    std::string placeholder;
    std::string help;
  };
  std::string synopsis;
  std::string description;
  std::vector<Option> options;
  std::string footer;
};

// One verb's options. It keeps CLI11, which is slow to compile, in a single file.
class CommandLine {
 public:
  CommandLine(const std::string& verb, const std::string& description, const std::string& footer);
  CommandLine(CommandLine&&) = delete;
  ~CommandLine();

  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, std::string& value, const std::string& help);
  // Each use adds one value, or as many as `separator` divides it into.
  void repeated(const std::string& names, const std::string& placeholder, Words& values, const std::string& help,
                char separator = '\0');
  void required(const std::string& name, std::string& value, const std::string& help);
  void optional(const std::string& name, std::string& value, const std::string& help);
  void remaining(const std::string& name, Words& values, const std::string& help);
  // From the first word that is no option, or from "--", all words are the program's.
  void program(Words& words);
  // The same, but only from "--", which may be left out.
  void optional_program(Words& words);

  // False when help was asked for, and has been printed. Throws an Error at bad usage.
  bool parse(const Words& words);
  // Runs the verb as far as its call of parse().
  static Usage usage_of(int (*verb)(const Words&));

 private:
  Usage usage() const;

  std::unique_ptr<CLI::App> app_;
  Words* program_ = nullptr;
  bool needs_program_ = false;
};

// Gives what `parse` does, and names the option in its errors.
template <class Parse>
auto in_option(std::string_view option, const Parse& parse, const std::string& text) {
  try {
    return parse(text);
  } catch (const Error& error) {
    fail("{}: {}", option, error.what());
  }
}

}  // namespace reprise::cli
