#pragma once

#include "replay/trace/result_comparer.hpp"
#include "replay/trace/tracer.hpp"

namespace reprise::replay {

// Runs the cursor's launch again and again on the same inputs. To undo it, it keeps a copy of all the recorded memory.
class Experimenter final : public checking::Experiments {
 public:
  // A run on changed memory has faulted or hung, so this process can do no more on the GPU.
  struct Fatal {
    FatalExperiment experiment;
  };

  // An earlier process has died of the `fatal` ones, so they are known to fail.
  Experimenter(ReplayContext& context, LogPlayer& player, TraceMemory& memory, AccessMarks& marks, Tracer& tracer,
               std::vector<FatalExperiment> fatal);

  // Something other than an observed launch may have written or mapped them.
  void touch(const ByteSet& bytes) { touched_ |= bytes; }
  void touch_all() { touches_all_ = true; }

  // It leaves the result of a run without patches in memory. `given` is where its pointers lead. With
  // `doubts_trace`, it seeks stores that no trace shows even where nothing hints at one.
  checking::Observation observe(const ByteSet& given, bool doubts_trace = false);
  // Whether memory has changed where no launch was seen to write.
  bool has_missed_writes();

  Influence poison(const ByteSet& bytes, const ByteSet& indices) override;
  bool only_moves(const ByteSet& bytes, const ByteSet& changes) override;
  Influence overlap(const ByteSet& late, const ByteSet& stale) override;
  std::vector<std::uint64_t> pointers_in(const ByteSet& bytes) override;

  // Calls `run` with memory as it was before the launch, and puts the result back afterwards.
  void again(const std::function<void()>& run);
  // What the launch gives for some bytes if others hold this word. With none, they have their own values.
  Bytes result_with(const ByteSet& changed, std::uint64_t word, std::uint64_t address, std::uint64_t size);
  bool may_round() const { return may_round_; }
  Bytes before(std::uint64_t address, std::uint64_t size) const { return before_.read(address, size); }

 private:
  struct KernelHistory {
    std::uint32_t launches = 0;
    bool has_unseen_writes = false;
    bool writes_elsewhere = false;  // than where its arguments point
  };

  void update_copy();
  void run_plain(std::optional<std::uint32_t> seed = {});
  ByteSet mark_changes(const ByteSet& scope, trace::SpanWork work);
  void leave_out_foreign(checking::Observation& seen) const;
  ResultDifference find_unseen_writes(checking::Observation& seen, const ByteSet& given, const ByteSet& changed);
  void find_variation(checking::Observation& seen, const ResultDifference& from_trace, int runs);
  void reorder_blocks(checking::Observation& seen);
  // False once there is no need to go on.
  bool reorder_halves(checking::Observation& seen, unsigned split_bit, const ByteSet& shared);
  ResultDifference difference(const ByteSet& within, bool may_round);
  void keep_result();
  // Nothing if it is known to fail.
  std::optional<ByteSet> changes_by(const ByteSet& spoilt, bool may_round, const std::function<ByteSet()>& run);
  bool try_experiment(const std::function<void()>& run);

  const capture::Cursor& cursor_;
  const Gpu& gpu_;
  LogPlayer& player_;
  TraceMemory& memory_;
  AccessMarks& marks_;
  Tracer& tracer_;
  std::vector<FatalExperiment> fatal_;
  PageCopies before_{memory_, marks_};
  PageCopies result_{memory_, marks_, &before_};
  ByteSet touched_;
  bool touches_all_ = true;
  ByteSet pages_;  // that are mapped
  std::map<std::uint32_t, KernelHistory> kernels_;

  // The rest is of the last launch.
  ByteSet written_;  // its pages
  ByteSet writes_;
  ByteSet traced_writes_;  // of those, the ones that a patch is called for
  bool has_reads_ = false;
  bool may_round_ = false;
  bool has_result_ = false;  // `result_` has what memory does
  std::uint32_t experiments_ = 0;
};

}  // namespace reprise::replay
