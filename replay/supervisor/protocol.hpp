#pragma once

// What the supervisor and its worker say to each other, as lines of JSON through a socket.

#include <chrono>

#include "capture/format/seen_nan.hpp"
#include "replay/supervisor/trace_job.hpp"
#include "results/replay_result.hpp"

namespace reprise::replay {

inline constexpr const char* kWorkerVerb = "replay-worker";
inline constexpr int kMessageDescriptor = 3;

// How each launch is to be timed. Its variants have each new file with each block, grid and size of shared memory.
struct BenchSettings {
  std::vector<capture::Dimensions> blocks;
  std::vector<capture::Dimensions> grids;
  std::vector<std::uint32_t> shared;
  std::optional<std::uint32_t> samples;  // without it, until they settle or the budget is spent
  std::int64_t budget_ms = 0;
  bool cold = false;
  std::optional<double> slower_limit;
  REPRISE_FIELDS(blocks, grids, shared, samples, budget_ms, cold, slower_limit)
};

// How each launch is to be run and judged.
struct Settings {
  std::vector<analysis::Rule> rules;
  std::uint32_t repeat = 1;
  bool strict = false;
  std::vector<Bytes> new_files;  // as bytes, since a path need not be UTF-8
  std::vector<Bytes> nvrtc_options;
  std::optional<capture::Dimensions> grid;
  std::optional<capture::Dimensions> block;
  std::optional<std::uint32_t> shared;
  bool keeps_results = false;  // of launches that differ
  bool has_tool = false;
  std::optional<BenchSettings> bench;
  REPRISE_FIELDS(rules, repeat, strict, new_files, nvrtc_options, grid, block, shared, keeps_results, has_tool, bench)
};

std::vector<std::string> texts_of(const std::vector<Bytes>& words);
std::vector<Bytes> bytes_of_each(const std::vector<std::string>& texts);

// A replay of one launch on part of its memory.
struct Trial {
  capture::Excerpt excerpt;
  bool runs_once = false;  // then any difference is a mismatch
  REPRISE_FIELDS(excerpt, runs_once)
};

// A forward replay of one process.
struct ForwardJob {
  std::vector<std::uint32_t> intervals{};
  std::optional<std::int64_t> timeout_ms{};        // of each launch
  Bytes regenerate_into{};                         // a capture, for the selected launches
  std::optional<std::uint64_t> last_launch{};      // it stops there, and regenerates what it has not compared
  bool only_reached = false;                       // a regenerated launch gets only the memory that it leads to
  std::optional<std::uint64_t> max_size{};         // of that capture; otherwise half of the free space
  std::optional<capture::Watch> watch{};           // for that capture, if --on has caught the launch that fails
  std::optional<std::int64_t> room_patience_ms{};  // it begins only if the GPU has room for it within that time
  bool goes_past_drift = false;
  std::optional<capture::Catch> caught{};  // for the last launch
  std::optional<capture::SeenNan> nan{};   // to trace, in place of all else
  REPRISE_FIELDS(intervals, timeout_ms, regenerate_into, last_launch, only_reached, max_size, watch, room_patience_ms,
                 goes_past_drift, caught, nan)
};

struct Job {
  std::uint32_t process = 0;
  std::uint32_t context = 0;
  std::vector<std::string> ranges;
  std::uint64_t first_launch = 0;
  std::uint64_t last_launch = 0;
  std::uint32_t device = 0;
  bool last_attempt = false;  // go on without the addresses that are taken
  bool reach_first = false;   // begin with only the memory that each launch can reach
  Settings settings{};
  std::optional<Trial> trial{};
  bool only_reserves = false;                  // to learn whether the addresses can be had
  std::vector<std::string> unsafe_patterns{};  // buffers on whose pattern the recorded code faulted or hung
  std::optional<ForwardJob> forward{};
  std::optional<TraceJob> trace{};
  REPRISE_FIELDS(process, context, ranges, first_launch, last_launch, device, last_attempt, reach_first, settings,
                 trial, only_reserves, unsafe_patterns, forward, trace)
};

struct Message {
  enum class Kind {
    ready,            // `text` names the GPU
    phase,            // `launch` is the result to take if the worker never gets past this phase
    result,           // `launch` is final
    ignored,          // by the rules; `launch` says which
    lacks_new_code,   // the same, because --with has no such kernel
    progress,         // a forward replay has `reached` that launch
    interval,         // `interval` is final, and `launch` is the one that faulted in it
    traced,           // `traced` has a result of a trace job
    finished,         // the job is done
    restart,          // the context is broken: a new worker goes on after the last result
    addresses_taken,  // a new process may get them
    damage,           // `text` says what is wrong with the capture
    error,            // `text` says why nothing can be replayed
  };
  Kind kind = Kind::error;
  std::string text{};
  std::optional<results::ReplayedLaunch> launch{};
  bool is_partial = false;  // `launch` ran with memory left out
  // Of a phase: how long the launch took when it first finished here, and the buffer that holds a pattern, if the
  // recorded code is running on one.
  std::int64_t took_ms = 0;
  std::string pattern{};
  std::optional<results::ReplayedInterval> interval{};
  std::uint64_t reached = 0;
  std::optional<Traced> traced{};
  REPRISE_FIELDS(kind, text, launch, is_partial, took_ms, pattern, interval, reached, traced)
};

constexpr std::array<std::string_view, 13> enum_names(Message::Kind /*unused*/) {
  return {"ready",  "phase",    "result",  "ignored",         "lacks_new_code", "progress", "interval",
          "traced", "finished", "restart", "addresses_taken", "damage",         "error"};
}

// One end of the socket.
class Channel {
 public:
  explicit Channel(int descriptor) : socket_{descriptor, "the replay worker's socket"} {}

  // What the other end has gone before reading is dropped.
  void send(std::string_view line) const;
  // Nothing when the time runs out or the other end is gone; ended() tells which. Time during which this process was
  // stopped does not count.
  std::optional<std::string> receive(std::optional<std::chrono::milliseconds> timeout = {});
  bool ended() const { return ended_; }

 private:
  File socket_;
  std::string received_;
  bool ended_ = false;
};

std::string to_line(const Job& job);
std::string to_line(const Message& message);
Job parse_job(std::string_view line);
Message parse_message(std::string_view line);

}  // namespace reprise::replay
