#include "image/kernel_name.hpp"

#include <cxxabi.h>

#include <charconv>
#include <regex>

#include "base/error.hpp"

namespace reprise {
namespace {

constexpr std::size_t kLongestShortName = 60;
constexpr std::size_t kLongestPattern = 4096;

// The demangler refuses symbols over about 1,000 characters, as CUTLASS has. Their leading names are plain to read.
std::string leading_names(std::string_view symbol) {
  std::string_view rest = symbol.substr(symbol.starts_with("_ZN") ? 3 : 2);
  std::string names;
  for (;;) {
    std::size_t length = 0;
    const char* name = std::from_chars(rest.begin(), rest.end(), length).ptr;
    rest = {name, rest.end()};
    if (length == 0 || length > rest.size()) break;
    names += (names.empty() ? "" : "::") + std::string{rest.substr(0, length)};
    rest.remove_prefix(length);
  }
  return names.empty() ? std::string{symbol} : fmt::format("{}<{}>", names, rest);
}

// Drops the last parenthesised group, which is the parameter list.
std::string_view without_parameters(std::string_view name) {
  int depth = 0;
  for (std::size_t at = name.size(); name.ends_with(')') && at-- > 0;) {
    depth += (name[at] == ')') - (name[at] == '(');
    if (depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string without_template_arguments(std::string_view name) {
  std::string outer;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '<' && depth++ == 0) outer += "<...>";
    if (depth == 0) outer += letter;
    if (letter == '>' && depth > 0) --depth;
  }
  return outer;
}

}  // namespace

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> name{abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                         &std::free};
  return name ? name.get() : leading_names(symbol);
}

std::string short_name(const std::string& symbol) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name{without_parameters(demangle(symbol))};
  for (std::size_t at = 0; (at = name.find(kAnonymous, at)) != std::string::npos;) name.erase(at, kAnonymous.size());
  if (name.size() > kLongestShortName) name = without_template_arguments(name);
  // The return type ends at the last space before the name's own template arguments.
  const std::size_t arguments = without_template_arguments(name).rfind(' ');
  if (arguments != std::string::npos && name.find('<') < arguments) name = without_template_arguments(name);
  return arguments == std::string::npos ? name : name.substr(arguments + 1);
}

std::string qualified_name(const std::string& symbol) {
  const std::string name{without_parameters(demangle(symbol))};
  return name.starts_with("void ") ? name.substr(5) : name;
}

std::vector<std::string> parameter_types(const std::string& symbol) {
  const std::string name = demangle(symbol);
  std::vector<std::string> types;
  int depth = 0;
  for (const char letter : name.substr(without_parameters(name).size())) {
    depth -= letter == ')' || letter == '>' || letter == '}' || letter == ']';
    if (depth == 0 ? letter == '(' : depth == 1 && letter == ',') {
      types.emplace_back();
    } else if (depth > 0 && (letter != ' ' || !types.back().empty())) {
      types.back() += letter;
    }
    depth += letter == '(' || letter == '<' || letter == '{' || letter == '[';
  }
  return types;
}

std::string pattern_for(const std::string& symbol) {
  constexpr std::size_t kMostLetters = 400;
  const std::string name = demangle(symbol);
  std::string pattern = "^";
  for (const char letter : name.substr(0, kMostLetters)) {
    if (std::string_view{R"(\^$.|?*+()[]{})"}.find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return name.size() <= kMostLetters ? pattern + '$' : pattern;
}

struct KernelPattern::Compiled {
  std::regex regex;
};

KernelPattern::KernelPattern(const std::string& pattern) {
  if (pattern.size() > kLongestPattern) fail("the pattern is over {} characters; shorten it", kLongestPattern);
  try {
    // libstdc++'s default matcher recurses for each character, and kernel names run to thousands.
    if (!pattern.empty())
      compiled_ = std::make_shared<Compiled>(
          Compiled{std::regex{pattern, std::regex::ECMAScript | std::regex_constants::__polynomial}});
  } catch (const std::regex_error& error) {
    fail(
        "'{}' is not a regular expression ({}); write .* for any text, and put a backslash before a literal ( [ * or +",
        pattern, error.what());
  }
}

bool KernelPattern::matches(const std::string& symbol) const {
  return !compiled_ || std::regex_search(demangle(symbol), compiled_->regex);
}

}  // namespace reprise
