#pragma once

// What the supervisor and its worker say to each other: a job as an argument, and lines of JSON back through a pipe.

#include "diff/replay_result.hpp"

namespace reprise::replay {

inline constexpr const char* kWorkerVerb = "replay-worker";
inline constexpr int kMessageDescriptor = 3;

struct Job {
  std::uint32_t process = 0;
  std::uint32_t context = 0;
  std::vector<std::string> ranges;
  std::uint64_t first_launch = 0;
  std::uint64_t last_launch = 0;
  std::uint32_t device = 0;
  bool last_attempt = false;  // go on without the addresses that are taken
  bool reach_first = false;   // begin with only the memory that each launch can reach
  REPRISE_FIELDS(process, context, ranges, first_launch, last_launch, device, last_attempt, reach_first)
};

struct Message {
  enum class Kind {
    ready,            // `text` names the GPU
    phase,            // `launch` is the result to take if the worker never gets past this phase
    result,           // `launch` is final
    finished,         // the job is done
    restart,          // the context is broken: a new worker goes on after the last result
    addresses_taken,  // a new process may get them
    damage,           // `text` says what is wrong with the capture
    error,            // `text` says why nothing can be replayed
  };
  Kind kind = Kind::error;
  std::string text{};
  std::optional<diff::ReplayedLaunch> launch{};
  bool is_partial = false;  // `launch` ran with memory left out
  REPRISE_FIELDS(kind, text, launch, is_partial)
};

constexpr std::array<std::string_view, 8> enum_names(Message::Kind /*unused*/) {
  return {"ready", "phase", "result", "finished", "restart", "addresses_taken", "damage", "error"};
}

std::string to_line(const Job& job);
std::string to_line(const Message& message);
Job parse_job(std::string_view line);
Message parse_message(std::string_view line);

}  // namespace reprise::replay
