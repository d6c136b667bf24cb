#pragma once

#include <set>

#include "record/journal/journal.hpp"

namespace reprise::interpose {

// Tells the launcher of NaNs, through the spool. The launcher either passes over one, or has the watch ended. Use it
// on the journal's thread.
class NanReports {
 public:
  NanReports(Journal& journal, const options::RecordOptions& options, fs::path capture)
      : journal_{journal}, spool_{options.spool}, capture_{std::move(capture)} {}

  // Each place is reported once, since a NaN that is harmless tends to come in every step.
  using Place = std::tuple<capture::SeenNan::Kind, std::optional<std::uint32_t>, std::uint64_t, std::uint64_t>;
  void add(const Place& place, capture::SeenNan seen);
  // Every one is reported. No checkpoint follows until it is answered, which limits their rate.
  void add_of_checkpoint(capture::SeenNan seen) { send(std::move(seen)); }
  // Takes the launcher's answers, and the other ranks' news. True if the watch is to end.
  bool poll();

  // Any thread may use these.
  std::atomic<bool> awaits_launcher = false;
  std::atomic<bool> has_collectives = false;
  std::atomic<bool> has_scaler = false;

 private:
  void send(capture::SeenNan seen);

  Journal& journal_;
  capture::Spool spool_;
  fs::path capture_;
  std::set<Place> places_;
  std::uint64_t sent_ = 0;
  std::vector<fs::path> unanswered_;
  bool has_told_ranks_ = false;
};

}  // namespace reprise::interpose
