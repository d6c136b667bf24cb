// Reads the rules file: JSON with comments, as {"rules": [{...}, ...]}.

#include <fmt/format.h>

#include <set>

#include "analysis/rules.hpp"
#include "base/json.hpp"
#include "base/quantity.hpp"

namespace reprise::analysis {
namespace {

constexpr std::uint64_t kLargestFile = 1 << 20;
constexpr std::size_t kMostRules = 4096;
constexpr std::string_view kShape = R"(write {"rules": [{"kernel": "softmax", "rtol": 1e-3}]})";

// The parser tells no positions, so it reads through this, which counts the lines that it passes.
struct LineCounter {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  LineCounter& operator++() {
    *line += *at++ == '\n';
    return *this;
  }
  bool operator==(const LineCounter& other) const { return at == other.at; }

  const char* at;
  std::uint32_t* line;
};

double amount(const Json& value) {
  if (!value.is_number() || value.get<double>() < 0)
    fail("it takes a number of 0 or more without quotes, such as 1e-3");
  return value.get<double>();
}

std::uint32_t whole(const Json& value) {
  const double number = value.is_number() ? value.get<double>() : -1;
  if (number < 0 || number > UINT32_MAX || number != std::floor(number))
    fail("it takes a whole number of 0 or more without quotes, such as 2");
  return static_cast<std::uint32_t>(number);
}

bool truth(const Json& value) {
  if (!value.is_boolean()) fail("it takes true or false without quotes");
  return value.get<bool>();
}

std::string text(const Json& value) {
  if (!value.is_string() || value.get_ref<const std::string&>().empty()) fail("it takes some text in double quotes");
  return value.get<std::string>();
}

void set(Rule& rule, const std::string& key, const Json& value) {
  if (key == "kernel") {
    rule.kernel = text(value);
    if (rule.kernel.find('\b') != std::string::npos) fail(R"(JSON reads \b as a backspace; write \\b)");
    const KernelPattern check{rule.kernel};
  } else if (key == "argument") {
    rule.argument = whole(value);
  } else if (key == "rtol" || key == "atol") {
    (key == "rtol" ? rule.rtol : rule.atol) = amount(value);
  } else if (key == "ulp") {
    rule.ulp = whole(value);
  } else if (key == "dtype") {
    rule.dtype = numeric::parse_element_type(text(value));
  } else if (key == "ignore" || key == "nondeterministic") {
    (key == "ignore" ? rule.ignore : rule.nondeterministic) = truth(value);
  } else if (key == "allow") {
    const auto kinds = enum_names(FindingKind{});
    const std::string kind = text(value) == "uninitialized" ? "uninitialised" : text(value);
    if (std::ranges::count(kinds, kind) == 0) fail("it takes one of {}", fmt::join(kinds, ", "));
    rule.allow = decoded<FindingKind>(kind);
  } else {
    fail("a rule has no such key; use kernel, argument, rtol, atol, ulp, dtype, ignore, nondeterministic or allow");
  }
  if (rule.allow && rule.argument) fail("allow is for a whole kernel; drop argument");
}

class RulesReader {
 public:
  explicit RulesReader(const fs::path& file) : file_{file} {}

  std::vector<Rule> read() {
    const std::string contents = read_text_file(file_, kLargestFile);
    const std::string_view all = contents;
    try {
      const Json whole_file = Json::parse(
          LineCounter{all.begin(), &line_}, LineCounter{all.end(), &line_},
          [this](int depth, Json::parse_event_t event, Json& json) { return take(depth, event, json), true; }, true,
          true);
      if (!whole_file.contains("rules")) refuse(1, fmt::format(R"(there is no "rules"; {})", kShape));
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      refuse(
          line_,
          fmt::format("this is not JSON ({}); save it as UTF-8, with straight double quotes, each backslash "
                      "doubled, and no comma before a ] or }}",
                      trimmed(what.substr(what.find(what.find(" - ") != std::string_view::npos ? " - " : "] ") + 2))));
    }
    return std::move(rules_);
  }

 private:
  using Event = Json::parse_event_t;

  [[noreturn]] void refuse(std::uint32_t line, std::string_view why) const {
    fail("{}, line {}: {}", file_.string(), line, why);
  }

  void take_key(int depth, const std::string& key) {
    std::tie(key_, key_line_) = std::tie(key, line_);
    if (depth == 1 && key != "rules") refuse(line_, fmt::format(R"("{}" is no key of the file; {})", key, kShape));
    if (!keys_.emplace(depth == 1 ? 0 : rules_.size(), key).second)
      refuse(line_, fmt::format(R"("{}" is given twice; delete one)", key));
  }

  void take(int depth, Event event, const Json& json) {
    if (event == Event::key) return take_key(depth, json.get<std::string>());
    if (depth == 3) {
      try {
        return set(rules_.back(), key_, event == Event::value ? json : Json{});
      } catch (const Error& error) {
        refuse(key_line_, fmt::format(R"("{}": {})", key_, error.what()));
      }
    }
    const bool is_object = event == Event::object_start || event == Event::object_end;
    if (event == Event::value || is_object == (depth == 1))
      refuse(line_, fmt::format("this does not have the shape of a rules file; {}", kShape));
    if (depth != 2) return;
    if (event == Event::object_start) {
      if (rules_.size() == kMostRules) refuse(line_, fmt::format("there are over {} rules; join some", kMostRules));
      rules_.push_back({line_});
    } else if (const Rule& rule = rules_.back();
               !rule.has_tolerance() && !rule.dtype && !rule.ignore && !rule.nondeterministic && !rule.allow) {
      refuse(rule.line, "this rule says nothing; give it rtol, atol, ulp, dtype, ignore, nondeterministic or allow");
    }
  }

  const fs::path& file_;
  std::uint32_t line_ = 1;
  std::string key_;
  std::uint32_t key_line_ = 1;
  std::set<std::pair<std::size_t, std::string>> keys_;  // by rule, from 1
  std::vector<Rule> rules_;
};

}  // namespace

std::vector<Rule> read_rules(const fs::path& file) { return RulesReader{file}.read(); }

std::string rule_text(const Rule& rule) {
  Json object = encode(rule);
  object.erase("line");
  return json_text(object);
}

}  // namespace reprise::analysis
