#include "image/kernel_name.hpp"

#include <cxxabi.h>

#include <charconv>
#include <regex>

#include "base/error.hpp"
#include "image/elementwise_name.hpp"

namespace reprise {
namespace {

constexpr std::size_t kLongestShortName = 60;
constexpr std::size_t kLongestPattern = 4096;

constexpr std::string_view kStatic = "__nv_static_";

// Takes a length from the front of `rest`, and then that many characters. Empty if they are not there.
std::string_view take_counted(std::string_view& rest, std::string_view separator = "") {
  std::size_t length = 0;
  const std::string_view after{std::from_chars(rest.begin(), rest.end(), length).ptr, rest.end()};
  if (length == 0 || !after.starts_with(separator) || length > after.size() - separator.size()) return {};
  rest = after.substr(separator.size() + length);
  return after.substr(separator.size(), length);
}

// nvcc calls a source file _<hash of its path>_<length>_<name>_<a symbol in it, or a hash>. This keeps
// _<length>_<name>.
std::string_view without_hashes(std::string_view unit) {
  constexpr std::size_t kHash = 9;
  if (unit.size() <= kHash || unit[0] != '_' || unit[kHash] != '_') return unit;
  std::string_view rest = unit.substr(kHash + 1);
  return take_counted(rest, "_").empty() ? unit : unit.substr(kHash, unit.size() - kHash - rest.size());
}

// Under -rdc, a static symbol is __nv_static_<length>_<source file>_<symbol>. The file is empty for any other.
std::pair<std::string_view, std::string_view> split_static(std::string_view symbol) {
  if (!symbol.starts_with(kStatic)) return {{}, symbol};
  std::string_view rest = symbol.substr(kStatic.size());
  const std::string_view unit = take_counted(rest, "_");
  if (unit.empty() || rest.size() < 2) return {{}, symbol};
  return {unit, rest.substr(1)};
}

// The demangler refuses symbols over about 1,000 characters, as CUTLASS has. Their leading names are plain to read.
std::string leading_names(std::string_view symbol) {
  std::string_view rest = symbol.substr(symbol.starts_with("_ZN") ? 3 : 2);
  std::string names;
  for (std::string_view name; !(name = take_counted(rest)).empty();)
    names += (names.empty() ? "" : "::") + std::string{name};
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

std::string without_template_arguments(std::string_view name, std::string_view mark = "<...>") {
  std::string outer;
  int depth = 0;
  for (const char letter : name) {
    if (letter == '<' && depth++ == 0) outer += mark;
    if (depth == 0) outer += letter;
    if (letter == '>' && depth > 0) --depth;
  }
  return outer;
}

}  // namespace

std::string stable_symbol(std::string_view symbol) {
  const auto [unit, inner] = split_static(symbol);
  std::string stable{inner};
  for (const std::string_view mark : {"_GLOBAL__N_", "_INTERNAL"}) {
    for (std::size_t at = 0; (at = stable.find(mark, at + 1)) != std::string::npos;) {
      // The length has two or three digits, and may follow a name that ends in one.
      for (std::size_t digits = 2; digits <= std::min<std::size_t>(3, at); ++digits) {
        std::string_view rest = std::string_view{stable}.substr(at - digits);
        const std::string_view name = take_counted(rest);
        if (!name.starts_with(mark)) continue;
        const std::string kept = fmt::format("{}{}", mark, without_hashes(name.substr(mark.size())));
        if (kept.size() == name.size()) continue;
        stable.replace(at - digits, digits + name.size(), fmt::format("{}{}", kept.size(), kept));
        break;
      }
    }
  }
  return unit.empty() ? stable
                      : fmt::format("{}{}_{}_{}", kStatic, without_hashes(unit).size(), without_hashes(unit), stable);
}

std::string demangle(const std::string& symbol) {
  std::string plain = stable_symbol(split_static(symbol).second);
  if (!plain.starts_with("_Z")) return plain;
  const std::unique_ptr<char, decltype(&std::free)> whole{abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr),
                                                          &std::free};
  std::string name = whole ? whole.get() : leading_names(plain);
  // nvcc puts static functions and variables in a namespace that the source does not have.
  for (std::size_t at = 0; (at = name.find("_INTERNAL_", at)) != std::string::npos;) {
    const std::size_t end = name.find_first_of(":<>(), ", at);
    const bool starts_name = at == 0 || name.find_first_of(":<(, ", at - 1) == at - 1;
    if (starts_name && end != std::string::npos && name[end] == ':') {
      name.erase(at, end + 2 - at);
    } else {
      ++at;
    }
  }
  return name;
}

std::string short_name(const std::string& symbol) {
  if (std::string operation = elementwise_name(symbol); !operation.empty()) return operation;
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

std::string template_name(const std::string& symbol) { return without_template_arguments(qualified_name(symbol), ""); }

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

// NCCL has named its kernels ncclKernel_*, ncclDevKernel_* and ncclSymDevKernel_*.
bool is_collective(const std::string& symbol) {
  if (symbol.find("nccl") == std::string::npos) return false;
  const std::string name = short_name(symbol);
  return name.starts_with("nccl") && name.find("Kernel") != std::string::npos;
}

bool is_of_pytorch(std::string_view symbol, std::string_view operation) {
  for (const std::string_view space : {"aten::", "c10d::", "_c10d_functional::"})
    if (operation.starts_with(space)) return true;
  // Inductor's names are triton_poi_fused_add_0 and the like.
  return symbol.starts_with("triton_") && symbol.size() > 10 && symbol.substr(10).starts_with("_fused");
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
