#include "replay/forward/regenerator.hpp"

#include "base/thread.hpp"

namespace reprise::replay {
namespace {

capture::ProcessInfo with_snapshots(capture::ProcessInfo info) {
  info.state = capture::StateLevel::full;
  info.ranks.reset();
  return info;
}

}  // namespace

Regenerator::Regenerator(const capture::Cursor& cursor, GpuMemory& memory, const fs::path& folder)
    : cursor_{cursor},
      process_{cursor.process()},
      memory_{memory},
      room_{static_cast<std::int64_t>(fs::space(folder).available / 2)},
      writer_{folder, with_snapshots(process_.info()),
              [this, folder](std::uint64_t bytes) {
                room_ -= static_cast<std::int64_t>(bytes);
                if (room_ < 0)
                  fail(
                      "the selected launches would take over half of the free space in {}; select fewer, or set TMPDIR",
                      folder.parent_path().string());
              },
              capture::Rank{process_.number(), {}, {}}} {
  const auto append_all = [&](const auto& records) {
    for (const auto& [id, record] : records) writer_.append(record);
  };
  append_all(process_.contexts());
  append_all(process_.kernels());
  append_all(process_.stacks());
  append_all(process_.labels().sites);
  append_all(process_.labels().names);
  for (const capture::Note& note : process_.notes()) writer_.append(note);
}

void Regenerator::add(capture::Record record) {
  written_.follow(record);
  pending_.back().records.push_back(std::move(record));
}

void Regenerator::follow_cursor() {
  const capture::MemoryState& now = cursor_.memory();
  std::vector<capture::Record> news;
  for (const std::uint32_t id : written_.absent_from(now)) news.emplace_back(capture::Free{id});
  for (const auto& [id, texture] : written_.textures())
    if (!now.textures().contains(id)) news.emplace_back(capture::Free{id});
  for (const auto& [address, block] : written_.blocks())
    if (!now.blocks().contains(address)) news.emplace_back(capture::BlockFree{address});
  for (const std::uint32_t id : now.absent_from(written_)) news.emplace_back(*now.find(id));
  for (const auto& [id, texture] : now.textures())
    if (!written_.textures().contains(id)) news.emplace_back(texture);
  for (const auto& [address, block] : now.blocks())
    if (const capture::Block* old = written_.block_at(address); old == nullptr || old->id != block.id)
      news.emplace_back(block);
  for (capture::Record& record : news) add(std::move(record));
}

void Regenerator::define_module() {
  const capture::Module* module = process_.module(cursor_.launch());
  if (module == nullptr || !modules_.insert(module->id).second) return;
  for (const Hash hash : module->chunks) writer_.chunks().store(hash, process_.chunks().read(hash, kChunkSize));
  writer_.append(*module);
}

capture::StateChange Regenerator::snapshot() {
  constexpr std::size_t kMostAtOnce = 1024;
  memory_.rescan();
  capture::StateChange change{written_.changes_within(memory_.held()), {}};
  std::vector<ChunkKey> keys;
  const auto store = [&] {
    const Chunks chunks = memory_.read(keys);
    parallel_for(keys.size(), [&](std::size_t i) {
      writer_.chunks().store({{memory_.hash(keys[i]), chunks.at(keys[i])}}, capture::Effort::hurried);
    });
    keys.clear();
  };
  for (const auto& [allocation, chunk, hash] : change.chunks) {
    if (!hash.is_zero()) keys.push_back({allocation, chunk});
    if (keys.size() == kMostAtOnce) store();
  }
  store();
  written_.apply(change.chunks);
  return change;
}

void Regenerator::before_launch(const std::set<std::uint32_t>& shared) {
  define_module();
  follow_cursor();
  capture::StateChange& before = pending_.back().before.emplace(snapshot());
  before.reached.assign(shared.begin(), shared.end());
  before.follows_unrecorded_work = true;
}

void Regenerator::after_launch() {
  Pending& pending = pending_.back();
  std::vector<std::uint32_t>& reached = pending.before.value().reached;
  for (const capture::ChunkChange& change : pending.after.emplace(snapshot()).chunks)
    if (is_shared(written_.find(change.allocation)->kind) && std::ranges::count(reached, change.allocation) == 0)
      reached.push_back(change.allocation);
}

void Regenerator::commit(const std::function<std::string(std::uint64_t launch)>& skip_reason_of) {
  for (auto& [launch, records, before, after] : std::exchange(pending_, {})) {
    for (const capture::Record& record : records) writer_.append(record);
    if (before) launch.before = writer_.append_state(*before);
    if (after) launch.after = writer_.append_state(*after);
    if (const std::string skip_reason = skip_reason_of(launch.number); !skip_reason.empty() || !before) {
      // Later snapshots build on these.
      for (auto* state : {&launch.before, &launch.after})
        if (const auto offset = std::exchange(*state, std::nullopt)) writer_.append(capture::State{*offset});
      launch.skip_reason = skip_reason.empty() ? "an earlier launch had failed" : skip_reason;
    }
    writer_.append(launch);
  }
}

void Regenerator::finish() {
  writer_.append(capture::Count{process_.index().seen});
  writer_.seal(process_.libraries());
}

}  // namespace reprise::replay
