#pragma once

// Pieces that the reports of several commands share.

#include <unordered_map>

#include "base/json.hpp"
#include "diff/difference.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::report {

// Demangles each symbol once.
class KernelNames {
 public:
  struct Names {
    std::string full;
    std::string brief;
  };
  const Names& of(const std::string& symbol);

  // The members "id", "kernel" and "short_name".
  Json identify(LaunchId id, const std::string& symbol);

 private:
  std::unordered_map<std::string, Names> names_;
};

// Writes one JSON object whose last member, "launches", is streamed.
class LaunchListWriter {
 public:
  explicit LaunchListWriter(const Json& head);
  LaunchListWriter(const LaunchListWriter&) = delete;
  LaunchListWriter& operator=(const LaunchListWriter&) = delete;
  ~LaunchListWriter();

  void add(const Json& launch);

 private:
  const char* separator_ = "\n";
};

// Text from a capture cannot drive the terminal through this.
void print_line(std::string_view text);

// One indented line for each. The two names are those of the sides compared.
void print_differences(const std::vector<diff::Difference>& differences, std::string_view expected,
                       std::string_view actual);
Json differences_json(const std::vector<diff::Difference>& differences);

// Lists many launches that share a reason as one line.
class SkippedLaunches {
 public:
  void add(LaunchId id, const std::string& name, const std::string& reason);
  void print() const;

 private:
  struct Group {
    std::string reason;
    std::string first;
    std::uint64_t count;
  };
  std::vector<Group> groups_;
  std::unordered_map<std::string, std::size_t> by_reason_;
};

inline Json text_or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

}  // namespace reprise::report
