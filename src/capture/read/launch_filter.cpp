#include "capture/read/launch_filter.hpp"

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/quantity.hpp"

namespace reprise::capture {
namespace {

PythonLine parse_line(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  try {
    if (colon != std::string_view::npos && colon != 0)
      return {fs::path{trimmed(text.substr(0, colon))}.lexically_normal(), parse_index(text.substr(colon + 1)), {}};
  } catch (const Error&) {
    // The message below says more.
  }
  fail("'{}' is not a line of a file; type one such as model.py:23", text);
}

// Either may leave out folders at its start.
bool is_same_file(std::string_view one, std::string_view other) {
  if (one.size() < other.size()) std::swap(one, other);
  return one == other || (one.ends_with(other) && one[one.size() - other.size() - 1] == '/');
}

}  // namespace

SitePattern::SitePattern(const LaunchFilter& filter) {
  if (!filter.module.empty()) module_.emplace(filter.module);
  if (!filter.operation.empty()) operation_.emplace(filter.operation);
  if (!filter.at.empty()) line_ = parse_line(filter.at);
}

bool SitePattern::matches(const Site* site) const {
  if (site == nullptr) return !module_ && !operation_ && !line_;
  const auto is_operation = [&](const std::string& name) { return !name.empty() && operation_.value().matches(name); };
  return (!module_ || (site->module && module_->matches(*site->module))) &&
         (!operation_ || is_operation(site->operation) || is_operation(site->backward)) &&
         (!line_ ||
          (site->python && site->python->line == line_->line && is_same_file(site->python->file, line_->file)));
}

}  // namespace reprise::capture
