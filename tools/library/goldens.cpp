// What the pytest plug-in calls. It comes in one wheel with this library, so these are in no public header.

#include "base/json.hpp"
#include "golden/tests.hpp"
#include "library/boundary.hpp"
#include "replay/check/check.hpp"
#include "replay/trace/sanitizer.hpp"

namespace reprise::library {
namespace {

struct GoldenRequest {
  std::string action{};  // "survey" or "compare" for one test, or "write" or "trace" for many
  std::string capture{};
  std::uint32_t process = 0;
  std::string command{};
  std::vector<golden::Test> tests{};
  REPRISE_FIELDS(action, capture, process, command, tests)
};

// The process is still being recorded, and each test adds to it.
const capture::Process& recorded_so_far(const GoldenRequest& request) {
  static std::optional<capture::Process> process;
  if (process && process->files().folder() == capture::ProcessFiles{request.capture, request.process}.folder()) {
    process->read_on();
    return *process;
  }
  return process.emplace(request.capture, request.process);
}

golden::Trace tracer_of(const capture::Process& process, const fs::path& command) {
  return [&process, command](const std::vector<std::uint64_t>& launches) {
    if (!replay::find_sanitizer(command)) fail("goldens need NVIDIA's Sanitizer API; {}", replay::kSanitizerRemedy);
    replay::ReplayOptions options;
    options.worker_executable = command;
    return replay::observe_launches(process, launches, options);
  };
}

std::vector<golden::Outcome> outcomes_of(const GoldenRequest& request) {
  if (request.action == "write" || request.action == "trace") {
    const capture::Process process{request.capture, request.process};
    const auto act = request.action == "write" ? golden::write_goldens : golden::compare_stores;
    return act(process, request.tests, tracer_of(process, request.command));
  }
  const capture::Process& process = recorded_so_far(request);
  if (request.action == "survey") return {golden::survey_test(process, request.tests.at(0))};
  return {golden::compare_test(process, request.tests.at(0))};
}

}  // namespace
}  // namespace reprise::library

// From JSON to JSON, which lasts until the next call.
extern "C" [[gnu::visibility("default")]] const char* reprise_goldens(const char* request) {
  using namespace reprise;
  static std::string reply;
  return library::guarded<const char*>(nullptr, [&] {
    reply = json_text(encode(library::outcomes_of(decoded<library::GoldenRequest>(Json::parse(request)))));
    return reply.c_str();
  });
}
