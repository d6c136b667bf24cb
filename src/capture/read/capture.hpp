#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "capture/format/indexer.hpp"
#include "capture/format/layout.hpp"
#include "capture/format/process_list.hpp"
#include "capture/memory/labels.hpp"
#include "capture/read/chunk_reader.hpp"
#include "capture/read/journal_reader.hpp"

namespace reprise::capture {

// One process's part of a capture. Opening it reads the definitions, and no launch or memory.
class Process {
 public:
  Process(const fs::path& capture, std::uint32_t number);

  // Takes in what a running process has written since. Nothing that reads this one may be alive.
  void read_on();

  std::uint32_t number() const { return files_.number(); }
  const ProcessFiles& files() const { return files_; }
  const ProcessInfo& info() const { return info_; }
  const Index& index() const { return index_; }

  // The process ended in good order, and its files are all there.
  bool complete() const { return seal_.has_value(); }
  bool has_launch_table() const { return seal_ && seal_->launch_table; }
  // Empty unless it is complete.
  std::map<std::string, std::string> libraries() const {
    return seal_ ? seal_->libraries : decltype(Seal::libraries){};
  }
  bool running() const;
  bool write_failed() const { return is_present(files_.failure_mark()); }
  bool log_is_cut_short() const { return is_present(files_.log_cut_mark()); }
  // What was found wrong on opening. The part before it can still be read.
  const std::optional<std::string>& damage() const { return damage_; }

  const std::map<std::uint32_t, Context>& contexts() const { return contexts_; }
  const std::map<std::uint32_t, Kernel>& kernels() const { return kernels_; }
  const std::map<std::uint32_t, Module>& modules() const { return modules_; }
  const std::map<std::uint32_t, Stack>& stacks() const { return stacks_; }
  const Labels& labels() const { return labels_; }
  const std::vector<Note>& notes() const { return notes_; }

  // These throw Damage when the journal never defines it.
  const Kernel& kernel(const Launch& launch) const;
  const Context& context(const Launch& launch) const;
  // Null when the launch's code was not stored.
  const Module* module(const Launch& launch) const;
  // Null when there is none.
  const Stack* stack(std::optional<std::uint32_t> id) const;

  // Nothing, if the capture does not tell.
  std::optional<bool> holds_addresses(Hash chunk) const {
    return info_.lists_addresses ? std::optional{address_chunks_.contains(chunk)} : std::nullopt;
  }

  // From the last keyframe at or before this launch.
  JournalReader journal(std::uint64_t first_launch = 0) const;
  // Its index is read on first use, by any thread.
  const ChunkReader& chunks() const;
  // Empty, unless there is a table. The order of its rows is checked on first use. Throws Damage.
  std::optional<File> launch_table() const;

 private:
  void check_sizes(const Seal& seal) const;
  void define(Record record);
  void read_sealed();

  ProcessFiles files_;
  ProcessInfo info_;
  std::optional<Seal> seal_;
  Index index_;
  Indexer indexer_;  // these two serve a process without a seal
  std::uint64_t indexed_ = 0;
  std::optional<std::string> damage_;
  std::map<std::uint32_t, Context> contexts_;
  std::map<std::uint32_t, Kernel> kernels_;
  std::map<std::uint32_t, Module> modules_;
  std::map<std::uint32_t, Stack> stacks_;
  Labels labels_;
  std::vector<Note> notes_;
  std::set<Hash> address_chunks_;
  std::unique_ptr<std::mutex> first_use_ = std::make_unique<std::mutex>();
  mutable std::unique_ptr<ChunkReader> chunks_;
  mutable bool is_table_checked_ = false;
};

class Capture {
 public:
  // While a run under --force has not yet taken the folder over, this is that run's capture if it is being written or
  // holds_results(), and else the earlier one.
  explicit Capture(const fs::path& folder);

  const fs::path& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  // In the order of their numbers, which are ranks and may have gaps.
  const std::vector<Process>& processes() const { return processes_; }
  const Process* find(std::uint32_t number) const;
  // For each process that used CUDA and could not be recorded, the reason.
  const std::vector<std::string>& unrecorded() const { return unrecorded_; }

  bool complete() const;
  // Whether any launch has what was asked for: its memory, its line under --state none, or a watch under --on.
  bool holds_results() const;
  // Whether it is a file that 'reprise extract' wrote.
  bool is_extract() const;
  // Only a forward replay then gives the memory around a launch.
  bool is_of_checkpoints() const;
  std::uint64_t total(std::uint64_t Index::*count) const;
  // Why the launches that it holds may not be all that were asked for: it ends early, or calls or writes went
  // unrecorded.
  std::vector<std::string> omissions() const;
  // The first damage found on opening.
  std::optional<std::string> damage() const;

 private:
  fs::path folder_;
  Manifest manifest_;
  std::vector<Process> processes_;
  std::vector<std::string> unrecorded_;
  Launchers launchers_;
};

// Whether a live process is writing to this part of a capture.
bool is_being_written(const ProcessFiles& files);
// Whether another live process is writing to any part, or is the launcher of a program that may yet do so.
bool is_being_recorded(const fs::path& capture);

}  // namespace reprise::capture
