#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace reprise::cli {

using Words = std::vector<std::string>;

// One verb's options. It keeps CLI11, which is slow to compile, in a single file.
class CommandLine {
 public:
  CommandLine(const std::string& verb, const std::string& description, const std::string& footer);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, std::string& value, const std::string& help);
  void required(const std::string& name, std::string& value, const std::string& help);
  void remaining(const std::string& name, Words& values, const std::string& help);
  // From the first word that is no option, or from "--", all words are the program's.
  void program(Words& words);

  // False when help was asked for, and has been printed. Throws an Error at bad usage.
  bool parse(const Words& words);

 private:
  std::unique_ptr<CLI::App> app_;
  Words* program_ = nullptr;
};

}  // namespace reprise::cli
