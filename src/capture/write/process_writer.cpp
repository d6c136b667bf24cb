#include "capture/write/process_writer.hpp"

#include <fcntl.h>

#include <ctime>

#include "capture/format/launch_table.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/format/process_list.hpp"

namespace reprise::capture {
namespace {

constexpr std::size_t kBufferSize = 1 << 20;

// A rank's first process gets the rank's number, and its others the same places in later rounds of all the ranks.
ProcessFiles claim_process(const fs::path& capture, const std::optional<Rank>& rank) {
  for (std::uint32_t number = rank ? rank->number : 0;; number += rank ? rank->count.value_or(1) : 1) {
    ProcessFiles files{capture, number};
    if (create_folder(files.folder(), Access::group_if_shared)) return files;
  }
}

// Another process of the run may be publishing its manifest at this moment, or holding the lock on the process list.
bool is_unclaimed(const fs::path& folder) {
  return std::ranges::all_of(fs::directory_iterator{folder}, [](const fs::directory_entry& entry) {
    return entry.path().extension() == ".draft" ||
           (entry.path().filename() == process_list_path({}) && entry.file_size() == 0);
  });
}

}  // namespace

Manifest new_manifest(std::string run, std::vector<std::string> command) {
  Manifest manifest;
  manifest.written_by = "reprise " REPRISE_VERSION;
  manifest.run = std::move(run);
  manifest.started = std::time(nullptr);
  manifest.command = std::move(command);
  return manifest;
}

bool create_or_join(const fs::path& folder, const Manifest& manifest, Access access) {
  std::error_code error;
  if (fs::exists(folder, error) && !fs::is_directory(folder, error)) return false;
  create_folder(folder, access);
  if (is_unclaimed(folder) && publish_file(manifest_path(folder), bytes_of(encode_line(manifest)))) return true;
  try {
    return read_manifest(manifest_path(folder)).run == manifest.run;
  } catch (const Error&) {
    return false;
  }
}

ProcessWriter::ProcessWriter(const fs::path& capture, const ProcessInfo& info, ChunkWriter::Admit admit,
                             const std::optional<Rank>& rank)
    : files_{claim_process(capture, rank)},
      journal_{File::create(files_.journal())},
      states_{File::create(files_.states())},
      launch_table_{File::create(files_.launch_table())},
      chunks_{files_, std::move(admit)} {
  // Tells readers that the process lives. Unlike flock, this lock is not inherited by a forked child.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  fcntl(journal_.descriptor(), F_SETLK, &lock);
  ProcessList{capture}.add({files_.number()});
  publish_file(files_.info(), bytes_of(encode_line(info)));
}

std::uint64_t ProcessWriter::append_state(const StateChange& change) {
  memory_.apply(change.chunks);
  return buffer_state(change);
}

std::uint64_t ProcessWriter::buffer_state(const StateChange& change) {
  const Bytes record = encode_state(change, states_size_);
  admit_to_log(record.size());
  reprise::append(states_buffer_, record);
  return std::exchange(states_size_, states_size_ + record.size());
}

void ProcessWriter::admit_to_log(std::uint64_t bytes) {
  if (!grant_log_) return;
  if (bytes > log_allowance_) {
    flush();
    log_allowance_ = grant_log_(bytes);
  }
  log_allowance_ -= bytes;
}

void ProcessWriter::buffer_line(const Record& record) {
  const std::string line = encode_line(record);
  const auto* launch = std::get_if<Launch>(&record);
  admit_to_log(line.size() + (launch != nullptr ? sizeof(LaunchRow) : 0));
  if (launch != nullptr) reprise::append(rows_buffer_, object_bytes(row_of(*launch, journal_size_)));
  reprise::append(journal_buffer_, bytes_of(line));
  indexer_.add(record, journal_size_, journal_size_ + line.size());
  journal_size_ += line.size();
}

void ProcessWriter::append(const Record& record) {
  buffer_line(record);
  memory_.follow(record);
  if (const auto* launch = std::get_if<Launch>(&record)) keyframe_if_due(launch->number + 1);
  if (journal_buffer_.size() + states_buffer_.size() > kBufferSize) flush();
}

// A keyframe is due once the records since the last one outweigh it several times, so keyframes take a fixed share
// of the space, and reaching any launch costs a fixed multiple of reading one.
void ProcessWriter::keyframe_if_due(std::uint64_t next_launch) {
  constexpr std::uint64_t kSmallestGap = 1 << 20;
  constexpr std::uint64_t kAllocationLineSize = 150;
  constexpr std::uint64_t kTextureLineSize = 700;
  const std::uint64_t cost = memory_.textures().size() * kTextureLineSize +
                             memory_.nonzero_chunks() * sizeof(ChunkChange) +
                             (memory_.entries().size() + memory_.blocks().size()) * kAllocationLineSize;
  if (journal_size_ + states_size_ - size_at_keyframe_ < kSmallestGap + 3 * cost) return;

  Keyframe keyframe{next_launch, {}, 0};
  for (const auto& [id, entry] : memory_.entries()) keyframe.allocations.push_back(entry.allocation);
  for (const auto& [id, texture] : memory_.textures()) keyframe.textures.push_back(texture);
  for (const auto& [address, block] : memory_.blocks()) keyframe.blocks.push_back(block);
  keyframe.state = buffer_state(memory_.nonzero());
  buffer_line(keyframe);
  size_at_keyframe_ = journal_size_ + states_size_;
}

void ProcessWriter::flush() {
  states_.append(states_buffer_);
  states_buffer_.clear();
  journal_.append(journal_buffer_);
  journal_buffer_.clear();
  launch_table_.append(rows_buffer_);
  rows_buffer_.clear();
}

void ProcessWriter::seal(std::map<std::string, std::string> libraries) {
  flush();
  Seal seal;
  seal.states_size = states_size_;
  seal.launch_table = true;
  seal.libraries = std::move(libraries);
  seal.index = indexer_.index();
  chunks_.finish(seal);
  publish_file(files_.seal(), bytes_of(encode_line(seal)));
}

}  // namespace reprise::capture
