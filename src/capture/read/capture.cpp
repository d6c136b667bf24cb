#include "capture/read/capture.hpp"

#include <fcntl.h>

#include <algorithm>

#include "capture/format/indexer.hpp"
#include "capture/format/launch_table.hpp"
#include "capture/format/line_codec.hpp"

namespace reprise::capture {
namespace {

void check_size(const fs::path& file, std::uint64_t expected) {
  const auto size = size_if_present(file);
  if (!size) fail<Damage>("{} is missing; copy or record the capture again", file.string());
  if (size != expected)
    fail<Damage>("{} holds {} bytes, and should hold {}; copy or record the capture again", file.string(), *size,
                 expected);
}

bool is_locked(const fs::path& file) {
  if (std::error_code error; !fs::exists(file, error)) return false;
  struct flock lock {};
  lock.l_type = F_WRLCK;
  return fcntl(File::open(file).descriptor(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace

bool is_being_written(const ProcessFiles& files) { return is_locked(files.journal()); }

bool is_being_recorded(const fs::path& capture) {
  return is_locked(manifest_path(capture)) || std::ranges::any_of(names_in(capture), [&](const std::string& name) {
           const auto number = process_number(name);
           return number && is_being_written({capture, *number});
         });
}

Process::Process(const fs::path& capture, std::uint32_t number)
    : files_{capture, number}, info_{read_process_info(files_.info())} {
  try {
    if (is_present(files_.seal())) read_sealed();
  } catch (const Damage& error) {
    damage_ = error.what();
  }
  if (seal_) return;
  notes_.clear();
  read_on();
}

void Process::check_sizes(const Seal& seal) const {
  check_size(files_.journal(), seal.index.journal_size);
  check_size(files_.states(), seal.states_size);
  if (seal.launch_table) check_size(files_.launch_table(), seal.index.recorded * sizeof(LaunchRow));
  check_size(files_.chunk_index(), seal.chunks * sizeof(ChunkPlace));
  for (std::size_t pack = 0; pack < seal.pack_sizes.size(); ++pack)
    check_size(files_.pack(pack), seal.pack_sizes[pack]);
}

void Process::read_sealed() {
  Seal seal = read_seal(files_.seal());
  check_sizes(seal);
  index_ = seal.index;
  JournalReader reader = journal();
  for (const std::uint64_t offset : index_.definitions) {
    reader.seek(offset);
    if (auto record = reader.next()) define(std::move(*record));
  }
  seal_ = std::move(seal);
}

void Process::read_on() {
  if (seal_) return;
  JournalReader reader{files_.journal(), indexed_, UINT64_MAX};
  try {
    while (auto record = reader.next_as_stored()) {
      indexed_ = reader.offset();
      indexer_.add(*record, reader.record_offset(), indexed_);
      define(std::move(*record));
    }
  } catch (const Damage& error) {
    if (!damage_) damage_ = error.what();
  }
  index_ = indexer_.index();
  if (chunks_) chunks_->read_on();
}

void Process::define(Record record) {
  labels_.follow(record);
  if (auto* context = std::get_if<Context>(&record)) contexts_.try_emplace(context->id, std::move(*context));
  if (auto* kernel = std::get_if<Kernel>(&record)) kernels_.try_emplace(kernel->id, std::move(*kernel));
  if (auto* module = std::get_if<Module>(&record)) modules_.try_emplace(module->id, std::move(*module));
  if (auto* stack = std::get_if<Stack>(&record)) stacks_.try_emplace(stack->id, std::move(*stack));
  if (auto* note = std::get_if<Note>(&record)) notes_.push_back(std::move(*note));
  if (auto* listed = std::get_if<Addresses>(&record))
    address_chunks_.insert(listed->chunks.begin(), listed->chunks.end());
}

bool Process::running() const { return !complete() && is_being_written(files_); }

const Kernel& Process::kernel(const Launch& launch) const {
  if (const auto found = kernels_.find(launch.kernel); found != kernels_.end()) return found->second;
  fail<Damage>("{} is damaged: it never defines the kernel of launch {}", files_.journal().string(), launch.number);
}

const Context& Process::context(const Launch& launch) const {
  if (const auto found = contexts_.find(launch.context); found != contexts_.end()) return found->second;
  fail<Damage>("{} is damaged: it never defines the context of launch {}", files_.journal().string(), launch.number);
}

const Module* Process::module(const Launch& launch) const {
  const auto& id = kernel(launch).module;
  const auto found = id ? modules_.find(*id) : modules_.end();
  return found == modules_.end() ? nullptr : &found->second;
}

const Stack* Process::stack(std::optional<std::uint32_t> id) const {
  const auto found = id ? stacks_.find(*id) : stacks_.end();
  return found == stacks_.end() ? nullptr : &found->second;
}

JournalReader Process::journal(std::uint64_t first_launch) const {
  std::uint64_t start = 0;
  for (const JournalPlace& keyframe : index_.keyframes)
    if (keyframe.next_launch <= first_launch) start = keyframe.offset;
  return {files_.journal(), start, index_.journal_size};
}

const ChunkReader& Process::chunks() const {
  const std::lock_guard lock{*first_use_};
  if (!chunks_) chunks_ = std::make_unique<ChunkReader>(files_, seal_);
  return *chunks_;
}

std::optional<File> Process::launch_table() const {
  if (!has_launch_table()) return std::nullopt;
  File table = File::open(files_.launch_table());
  const std::lock_guard lock{*first_use_};
  if (!is_table_checked_) check_row_order(*this, table);
  is_table_checked_ = true;
  return table;
}

Capture::Capture(const fs::path& folder) : folder_{rereadable(folder)} {
  if (!fs::exists(folder_)) fail("{} does not exist; give the folder that 'reprise record' wrote", folder.string());
  if (std::error_code error; !fs::exists(manifest_path(folder_), error) && error == std::errc::permission_denied)
    fail("cannot read {}: {}; a capture is private, so ask its owner for access", folder.string(), error.message());
  if (fs::is_directory(folder_) && is_present(manifest_path(replacement_path(folder_)))) {
    Capture newer{replacement_path(folder_)};
    if (newer.holds_results() || std::ranges::any_of(newer.processes(), &Process::running)) {
      *this = std::move(newer);
      return;
    }
  }
  if (!is_present(manifest_path(folder_)))
    fail("{} is missing, so {} is not a capture; give the folder that 'reprise record' wrote",
         manifest_path(folder).string(), folder.string());
  manifest_ = read_manifest(manifest_path(folder_));

  std::set<std::uint32_t> numbers;
  for (const std::string& name : names_in(folder_))
    if (const auto number = process_number(name)) numbers.insert(*number);
  std::set<std::uint32_t> listed;
  const std::vector<ProcessListEntry> process_list = read_process_list(folder_);
  for (const ProcessListEntry& entry : process_list) {
    if (entry.process) listed.insert(*entry.process);
    if (!entry.unrecorded.empty()) unrecorded_.push_back(entry.unrecorded);
  }
  launchers_ = count_launchers(process_list);
  // The process list is a file's last member, and zeros in the place of any member look like the file's end.
  if (!std::ranges::includes(listed, numbers) ||
      (!fs::is_directory(folder_) && !is_present(process_list_path(folder_))))
    fail<Damage>("{} is missing or cut short; copy or record the capture again", process_list_path(folder).string());
  // Opening a process that is not there says so.
  for (const std::uint32_t number : listed) processes_.emplace_back(folder_, number);
}

const Process* Capture::find(std::uint32_t number) const {
  const auto found = std::ranges::lower_bound(processes_, number, {}, &Process::number);
  return found != processes_.end() && found->number() == number ? &*found : nullptr;
}

bool Capture::complete() const {
  return launchers_.ended == launchers_.joined && std::ranges::all_of(processes_, &Process::complete);
}

bool Capture::holds_results() const {
  return std::ranges::any_of(processes_, [](const Process& process) {
    const Index& index = process.index();
    if (index.watch && (index.watch->watched != 0 || index.watch->caught)) return true;
    if (!has_snapshots(process.info().state)) return index.recorded != 0;
    if (index.comparable + index.overlapped != 0) return true;
    for (LaunchList list{process}; list.next();)
      if (has_failed(list.launch())) return true;
    return false;
  });
}

bool Capture::is_extract() const {
  return fs::is_regular_file(folder_) &&
         std::ranges::all_of(processes_, [](const Process& process) { return process.info().extracted.has_value(); });
}

bool Capture::is_of_checkpoints() const {
  const auto has = [&](StateLevel state) {
    return std::ranges::any_of(processes_, [=](const Process& process) { return process.info().state == state; });
  };
  return has(StateLevel::checkpoint) && !has(StateLevel::full);
}

std::uint64_t Capture::total(std::uint64_t Index::*count) const {
  std::uint64_t sum = 0;
  for (const Process& process : processes_) sum += process.index().*count;
  return sum;
}

std::vector<std::string> Capture::omissions() const {
  std::vector<std::string> found;
  if (!complete()) found.push_back(folder_.string() + " is incomplete, so later launches may be missing");
  std::set<std::uint32_t> ranks;
  std::uint32_t expected = 0;
  for (const Process& process : processes_) {
    if (process.info().rank) ranks.insert(*process.info().rank);
    expected = std::max(expected, process.info().ranks.value_or(0));
  }
  const auto [present, wanted] = launchers_.joined < launchers_.expected
                                     ? std::pair<std::size_t, std::size_t>{launchers_.joined, launchers_.expected}
                                     : std::pair<std::size_t, std::size_t>{ranks.size(), expected};
  if (present < wanted)
    found.push_back(fmt::format("only {} of the job's {} ranks wrote to {}", present, wanted, folder_.string()));
  for (const std::string& why : unrecorded_)
    found.push_back(fmt::format("in {}, a process ran unrecorded: {}", folder_.string(), why));
  for (const Process& process : processes_) {
    for (const Note& note : process.notes()) {
      std::string text = fmt::format("in {}, {}", folder_.string(), note.text);
      if ((note.unattributed || !note.unsupported_call.empty()) && std::ranges::count(found, text) == 0)
        found.push_back(std::move(text));
    }
  }
  return found;
}

std::optional<std::string> Capture::damage() const {
  for (const Process& process : processes_)
    if (process.damage()) return process.damage();
  return std::nullopt;
}

}  // namespace reprise::capture
