#pragma once

// Pieces that the reports of several commands share.

#include <unordered_map>

#include "base/json.hpp"
#include "describe/differences.hpp"
#include "describe/origin_text.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::describe {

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
  LaunchListWriter(LaunchListWriter&&) = delete;
  ~LaunchListWriter();

  void add(const Json& launch);

 private:
  const char* separator_ = "\n";
};

// Text from a capture cannot drive the terminal through this.
void print_line(std::string_view text);

void print_indented(const Lines& lines);

// Lists many launches that share a label and a reason as one line.
class GroupedLaunches {
 public:
  void add(std::string_view label, LaunchId id, const std::string& name, const std::string& reason);
  void print(std::size_t most = SIZE_MAX) const;

 private:
  struct Group {
    std::string reason;
    std::string first;
    std::uint64_t count;
  };
  std::vector<Group> groups_;
  std::unordered_map<std::string, std::size_t> by_text_;
};

// From their texts.
Json rules_json(const std::vector<std::string>& rules);

inline Json text_or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

}  // namespace reprise::describe
