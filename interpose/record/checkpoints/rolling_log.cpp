#include "record/checkpoints/rolling_log.hpp"

#include "capture/format/line_codec.hpp"

namespace reprise::interpose {

RollingLog::RollingLog(FlightRecorder& flight, std::uint32_t process, capture::ProcessInfo info,
                       const options::RecordOptions& options, std::function<void(const std::string&)> stop)
    : flight_{flight},
      spool_{options.spool},
      packs_{spool_.packs_of(process)},
      info_{std::move(info)},
      stop_{std::move(stop)},
      budget_{options.max_memory},
      cache_{{[this](std::uint32_t number) { return spool_.take_file(packs_.pack(number)); },
              std::bind_front(&MemoryBudget::admit, &budget_), true}} {
  try {
    create_folder(packs_.folder(), Access::owner);
    begin_segment(std::nullopt);
  } catch (const std::exception& error) {
    stop_at(error);
  }
}

void RollingLog::stop_at(const std::exception& error) {
  give_up();
  stop_(spool_.exists() ? error.what() : "the launcher, which held the checkpoints, has ended");
}

// It gets its name once it is whole, since the process may be killed at any time.
void RollingLog::begin_segment(std::optional<std::uint64_t> next_launch) {
  const capture::ProcessFiles files{packs_.folder() / "next", packs_.number()};
  create_folder(files.folder(), Access::owner);
  File::create(files.info()).append(bytes_of(capture::encode_line(info_)));
  capture::MemoryState memory;
  if (next_launch) {
    writer_->flush();
    memory = std::move(*writer_).take_memory();
    earlier_ = std::exchange(current_, {current_.number + 1});
  }
  writer_.emplace(spool_.take_file(files.journal()), spool_.take_file(files.states()));
  writer_->limit_log([this](std::uint64_t bytes) {
    const std::uint64_t granted = std::max<std::uint64_t>(bytes, 256 << 10);
    budget_.admit(granted);
    current_.log_bytes += granted;
    return granted;
  });
  for (const capture::Record& definition : definitions_) writer_->append(definition);
  if (next_launch) writer_->begin_at(std::move(memory), *next_launch);
  writer_->flush();
  fs::rename(files.folder().parent_path(), folder_of(current_));
}

void RollingLog::drop_earlier_segment() {
  const std::optional<Segment> earlier = std::exchange(earlier_, std::nullopt);
  if (!earlier) return;
  fs::rename(folder_of(*earlier), packs_.folder() / "dropped");
  spool_.give_back(packs_.folder() / "dropped");
  budget_.give_back(earlier->log_bytes);
  for (const Hash hash : earlier->holds) cache_.release(hash);
}

void RollingLog::write(const std::function<void(capture::LogWriter&)>& writes) {
  try {
    if (writer_ && !has_ended_) writes(*writer_);
  } catch (const std::exception& error) {
    stop_at(error);
  }
}

void RollingLog::give_up() {
  if (std::exchange(is_given_up_, true)) return;
  writer_.reset();
  cache_.close();
  definitions_ = {};
  if (!fs::exists(packs_.folder())) return;
  // Its name goes first, so that the launcher never finds half of it.
  const fs::path dropped = packs_.folder().string() + ".dropped";
  fs::rename(packs_.folder(), dropped);
  spool_.give_back(dropped);
}

// A segment begins with a list of all memory, so it must last until it has outgrown that. The one before it goes first,
// so that no more than two checkpoints are ever held.
void RollingLog::before_checkpoint(bool is_stored) {
  write([&](capture::LogWriter& writer) {
    const std::uint64_t size = writer.size() + current_.holds.size() * kChunkSize;
    begins_segment_ = is_stored && size >= 8 * writer.keyframe_size();
    if (begins_segment_) drop_earlier_segment();
  });
}

void RollingLog::store(std::vector<capture::Chunk> chunks, capture::Effort /*effort*/) {
  for (const capture::Chunk& chunk : chunks) cache_.store(chunk);
}

// The hold that came with storing a chunk becomes that of its place in memory.
std::uint64_t RollingLog::add_state(capture::StateChange change) {
  std::uint64_t offset = 0;
  write([&](capture::LogWriter& writer) {
    for (const capture::ChunkChange& chunk : change.chunks)
      if (const Hash old = writer.memory().hash(chunk.allocation, chunk.chunk); !old.is_zero())
        current_.holds.push_back(old);
    offset = writer.append_state(change);
  });
  return offset;
}

void RollingLog::add(const capture::Record& record, const LaunchMark& mark) {
  const auto* state = std::get_if<capture::State>(&record);
  const auto* readback = std::get_if<capture::Readback>(&record);
  if (state == nullptr && readback == nullptr && !std::holds_alternative<capture::Gap>(record))
    flight_.add(record, mark);
  if (std::holds_alternative<capture::Count>(record)) return;
  write([&](capture::LogWriter& writer) {
    if (is_definition(record)) definitions_.push_back(record);
    if (readback != nullptr && !readback->output)
      std::ranges::copy(readback->chunks, std::back_inserter(current_.holds));
    if (const auto* free = std::get_if<capture::Free>(&record);
        free != nullptr && writer.memory().find(free->id) != nullptr)
      for (const auto& [chunk, hash] : writer.memory().entries().at(free->id).chunks.nonzero())
        current_.holds.push_back(hash);
    writer.append(record);
    if (state != nullptr && begins_segment_) begin_segment(state->checkpoint);
    if (state != nullptr && state->unstored) writer.flush(), has_ended_ = true;
  });
}

void RollingLog::add_graph(const capture::GraphLog& graph, const capture::Launch& whole, const LaunchMark& mark) {
  flight_.add_graph(graph, whole, mark);
  write([&](capture::LogWriter& writer) { writer.append_graph(graph, repeat_of(whole, mark)); });
}

void RollingLog::flush() {
  write([](capture::LogWriter& writer) { writer.flush(); });
}

void RollingLog::seal(std::map<std::string, std::string> libraries) {
  has_ended_ = false;
  write([&](capture::LogWriter& writer) {
    const capture::ProcessFiles files{folder_of(current_), packs_.number()};
    capture::Seal seal = writer.finish();
    seal.libraries = std::move(libraries);
    cache_.write_index(files, seal);
    publish_file(files.seal(), bytes_of(capture::encode_line(seal)));
  });
  // The launcher may now hand these files to another process.
  writer_.reset();
  cache_.close();
}

}  // namespace reprise::interpose
