#pragma once

#include <cstdint>

namespace reprise::interpose {

// Where the recording of one context stands. It fits in one atomic word.
struct alignas(4) ContextState {
  enum class Phase : std::uint8_t {
    recording,
    released,   // snapshots were given up to end a stall; they resume once the streams have run dry
    polling,    // the same, and a launch has waited for that in vain, so later ones only look
    timed_out,  // a launch outlasted the program; unlike after a fault, a scan may still be reading
    failed,     // the context has had a fault
  };
  enum class Event {
    unrecorded_work,
    outside_write,
    before_begun,
    before_queued,
    release,
    wait,
    resume,
    timeout,
    fault
  };

  Phase phase = Phase::recording;
  bool has_unrecorded_work = false;  // in this context's streams, since the last "before"
  bool has_outside_writes = false;   // the same, by work that is not ordered with them
  bool is_restarted = false;         // the next "before" reports all memory anew

  bool is_over() const { return phase >= Phase::timed_out; }
  bool operator==(const ContextState&) const = default;
};

constexpr ContextState transition(ContextState state, ContextState::Event event) {
  using enum ContextState::Phase;
  using enum ContextState::Event;
  const auto [phase, unrecorded, outside, restarted] = state;
  switch (event) {
    case unrecorded_work:
      return {phase, true, outside, restarted};
    case outside_write:
      return {phase, unrecorded, true, restarted};
    // An outside write that comes between these two is kept for the next snapshot.
    case before_begun:
      return {phase, unrecorded || outside, false, restarted};
    case before_queued:
      return {phase, false, outside, false};
    case release:
      return {phase < timed_out ? released : phase, unrecorded, outside, restarted};
    case wait:
      return {phase == released ? polling : phase, unrecorded, outside, restarted};
    case resume:
      return phase == released || phase == polling ? ContextState{recording, true, outside, true} : state;
    default:
      return {event == fault || phase == failed ? failed : timed_out, unrecorded, outside, restarted};
  }
}

}  // namespace reprise::interpose
