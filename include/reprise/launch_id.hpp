#pragma once

#include <cstdint>
#include <string>

namespace reprise {

/// A launch's process in its capture, and its number among all the launches of that process, recorded or not.
struct LaunchId {
  std::uint32_t process = 0;
  std::uint64_t number = 0;
};

/// "0:17"
inline std::string to_string(LaunchId id) { return std::to_string(id.process) + ':' + std::to_string(id.number); }

}  // namespace reprise
