#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace reprise {

void tell_user(std::string_view message) {
  // A logger for each message, with no lock of its own: this runs in forked children and after static destructors.
  spdlog::logger logger{"reprise", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  logger.set_pattern("%n: %v", spdlog::pattern_time_type::utc);
  logger.info("{}", message);
}

}  // namespace reprise
