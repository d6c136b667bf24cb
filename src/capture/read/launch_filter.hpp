#pragma once

#include "capture/format/records.hpp"
#include "image/kernel_name.hpp"

namespace reprise::capture {

// The options --kernel, --module, --operator and --at, as they were typed. A launch must match all that are given.
struct LaunchFilter {
  std::string kernel{};
  std::string module{};
  std::string operation{};
  std::string at{};
  REPRISE_FIELDS(kernel, module, operation, at)

  bool has_sites() const { return !module.empty() || !operation.empty() || !at.empty(); }
  bool is_empty() const { return kernel.empty() && !has_sites(); }
};

// All of that but the kernel.
class SitePattern {
 public:
  // Throws an Error at a bad pattern or line.
  explicit SitePattern(const LaunchFilter& filter);

  // Null stands for a launch without a site.
  bool matches(const Site* site) const;

 private:
  std::optional<KernelPattern> module_;
  std::optional<KernelPattern> operation_;
  std::optional<PythonLine> line_;
};

}  // namespace reprise::capture
