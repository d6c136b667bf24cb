#pragma once

#include <unordered_map>

#include "record/checkpoints/readbacks.hpp"
#include "record/nans/decisions.hpp"
#include "record/nans/nan_reports.hpp"
#include "record/nans/operator_roles.hpp"
#include "record/tensors/tensors.hpp"

namespace reprise::interpose {

// For --on nan with checkpoints: looks for NaNs only where they matter. That is in what goes to the host, in the inputs
// of decisions, and in tensors at each checkpoint. It lives as long as the journal. Thread-safe.
class NanWatch {
 public:
  // Without `sites` and `tensors`, it has only the bytes that go to the host.
  NanWatch(Journal& journal, const options::RecordOptions& options, fs::path capture, Sites* sites, Tensors* tensors)
      : journal_{journal},
        sites_{sites},
        tensors_{tensors},
        has_excuses_{!options.rules.empty() || !options.selection().empty()},
        reports_{journal, options, std::move(capture)} {}

  // Of the calling thread's copy, or of the host's memory after its launch.
  Readbacks::Inspection inspection_of(const Area& area);

  struct Search {
    std::vector<capture::Tensor> tensors;
    std::function<void(std::span<const probe::NanCount>)> done;  // on the journal's thread
  };
  // What is to be searched after a launch or a graph.
  struct Decision {
    std::vector<capture::Tensor> inputs;
    std::vector<capture::Tensor> given;
    std::optional<std::uint32_t> site;
    std::uint64_t later_launches = 0;  // in its graph
    std::vector<capture::Record> later_nodes{};
    // The inputs, by groups of rows, each with the number of its input.
    std::vector<capture::Tensor> rows{};
    std::vector<std::size_t> inputs_of_rows{};
  };
  using Decided = std::vector<std::shared_ptr<const Decision>>;
  Decided note_launch(const Kernel& kernel, const capture::Launch& launch);
  // Once for each graph.
  Decided note_graph(std::span<const Kernel* const> kernels, std::span<const capture::Record> nodes);
  // Once that work is in the journal.
  Search search_of(const std::shared_ptr<const Decision>& decision, std::uint64_t next_launch,
                   std::optional<std::uint64_t> iteration);
  Search search_of_checkpoint();

  void note_unchecked(std::string why);
  bool awaits_launcher() const { return reports_.awaits_launcher; }

  // These two on the journal's thread.
  void follow(const capture::Record& record);
  bool is_to_stop() { return reports_.poll(); }

 private:
  NanRole role_of(const Kernel& kernel, std::optional<std::uint32_t> site);
  // Whether that site allocates without writing.
  bool is_empty_at(std::optional<std::uint32_t> site) const;
  void mark(std::span<const capture::Tensor> given, std::atomic<bool> LiveBlock::*flag);
  void follow_scaler(NanRole role, std::span<const capture::Tensor> given);
  bool is_exempt(LiveBlock& block);
  void inspect(capture::SeenNan seen, std::uint64_t place, std::optional<numeric::ElementType> type,
               const capture::Readback& piece, ByteView bytes);

  Journal& journal_;
  Sites* sites_;
  Tensors* tensors_;
  bool has_excuses_;
  NanReports reports_;
  std::atomic<bool> has_decisions_ = false;
  std::atomic<bool> is_in_scaler_step_ = false;  // from a check to the update

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, NanRole> roles_;  // by kernel and site

  Decisions decisions_;  // the journal's thread alone uses it
};

}  // namespace reprise::interpose
