#pragma once

// What a capture stores about `record --on`.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.hpp"

namespace reprise::capture {

// What --on waits for.
enum class Event { fault, nan, inf, hang, error, trigger };
constexpr std::array<std::string_view, 6> enum_names(Event /*unused*/) {
  return {"fault", "nan", "inf", "hang", "error", "trigger"};
}
constexpr bool is_in_values(Event event) { return event == Event::nan || event == Event::inf; }
// Unlike the others, it is a fault of some GPU work.
constexpr bool is_finding(Event event) { return event < Event::error; }

inline std::string events_text(const std::vector<Event>& events, std::string_view separator) {
  std::string text;
  for (const Event event : events) text.append(text.empty() ? "" : separator).append(name_of(event));
  return text;
}

// Why --on stopped at a launch.
struct Catch {
  Event event = Event::fault;
  std::vector<std::string> details{};
  std::optional<bool> from_collective{};  // so the cause lies in another rank
  REPRISE_FIELDS(event, details, from_collective)
};

// Launches under --on.
struct Watch {
  std::uint64_t watched = 0;      // for any of the events
  std::uint64_t with_memory = 0;  // had both snapshots
  std::uint64_t searched = 0;     // for a NaN or an infinity
  std::uint64_t unsearched = 0;   // were selected for that, and had no snapshots
  std::optional<bool> cut_short{};
  std::optional<Event> caught{};
  std::optional<std::uint64_t> doubtful{};  // wrote what is a NaN or an infinity only if a type in doubt is a float
  std::vector<std::string> first_doubt{};
  std::optional<std::uint64_t> nan_fills{};  // PyTorch's, which are no event
  std::vector<std::string> summary{};        // of a catch for which the checkpoint and the log were kept
  // With checkpoints: the first number and the count of each launch or graph that may have caused the event.
  std::vector<std::array<std::uint64_t, 2>> suspects{};
  REPRISE_FIELDS(watched, with_memory, searched, unsearched, cut_short, caught, doubtful, first_doubt, nan_fills,
                 summary, suspects)
};

}  // namespace reprise::capture
