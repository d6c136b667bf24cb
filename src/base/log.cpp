#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace reprise {

namespace {

// A logger for each message, with no lock of its own: this runs in forked children and after static destructors.
void write_line(const char* pattern, std::string_view message) {
  spdlog::logger logger{"reprise", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  logger.set_pattern(pattern, spdlog::pattern_time_type::utc);
  logger.info("{}", message);
}

bool wants_debug() {
  const char* level = std::getenv("REPRISE_LOG");
  if (level == nullptr || *level == '\0') return false;
  if (std::string_view{level} == "debug") return true;
  tell_user(fmt::format("REPRISE_LOG is '{}', which is no level; set it to debug, or unset it", level));
  return false;
}

}  // namespace

void tell_user(std::string_view message) { write_line("%n: %v", message); }

void write_debug(fmt::string_view format, fmt::format_args arguments) {
  static const bool is_on = wants_debug();
  if (is_on) write_line("%n: debug %H:%M:%S.%e %P/%t: %v", fmt::vformat(format, arguments));
}

}  // namespace reprise
