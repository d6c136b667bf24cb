#include "replay/forward/regenerator.hpp"

#include "base/quantity.hpp"
#include "base/thread.hpp"

namespace reprise::replay {
namespace {

capture::ProcessInfo with_snapshots(capture::ProcessInfo info, const ForwardJob& job) {
  info.state = capture::StateLevel::full;
  if (job.only_reached) info.scope = capture::Scope::reachable;
  if (!job.watch) info.ranks.reset(), info.on.clear();
  return info;
}

}  // namespace

Regenerator::Regenerator(const capture::Cursor& cursor, GpuMemory& memory, const ForwardJob& job)
    : cursor_{cursor},
      process_{cursor.process()},
      memory_{memory},
      job_{job},
      room_{static_cast<std::int64_t>(job.max_size.value_or(fs::space(text_of(job.regenerate_into)).available / 2))},
      writer_{text_of(job.regenerate_into), with_snapshots(process_.info(), job),
              [this](std::uint64_t bytes) {
                room_ -= static_cast<std::int64_t>(bytes);
                if (room_ < 0 && job_.watch) fail("its inputs would pass --max-size, or half of the free space");
                if (room_ < 0 && job_.max_size) fail("their snapshots take more than {}", format_size(*job_.max_size));
                if (room_ < 0)
                  fail(
                      "the selected launches would take over half of the free space in {}; select fewer, or set TMPDIR",
                      fs::temp_directory_path().string());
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
  for (capture::Block& block : std::exchange(pending_.back().launch.blocks, {})) add(std::move(block));
}

void Regenerator::define_module() {
  const capture::Module* module = process_.module(cursor_.launch());
  if (module == nullptr || !modules_.insert(module->id).second) return;
  for (const Hash hash : module->chunks) writer_.chunks().store(hash, process_.chunks().read(hash, kChunkSize));
  writer_.append(*module);
}

void Regenerator::store(std::span<const capture::ChunkChange> changes) {
  constexpr std::size_t kMostAtOnce = 1024;
  std::vector<ChunkKey> keys;
  const auto store_batch = [&] {
    const Chunks chunks = memory_.read(keys);
    std::vector<AllocationIds> found(keys.size());
    parallel_for(keys.size(), [&](std::size_t i) {
      writer_.chunks().store({{memory_.hash(keys[i]), chunks.at(keys[i])}}, capture::Effort::hurried);
      if (job_.only_reached) follow_pointers(written_, chunks.at(keys[i]), found[i]);
    });
    for (std::size_t i = 0; i < keys.size(); ++i) leads_to_[keys[i].allocation].merge(found[i]);
    keys.clear();
  };
  for (const auto& [allocation, chunk, hash] : changes) {
    if (!hash.is_zero()) keys.push_back({allocation, chunk});
    if (keys.size() == kMostAtOnce) store_batch();
  }
  store_batch();
  written_.apply(changes);
}

capture::StateChange Regenerator::snapshot() {
  memory_.rescan();
  capture::StateChange change{written_.changes_within(memory_.held()), {}};
  store(change.chunks);
  return change;
}

// With all that those lead to, but for shared memory, which the log gives only where a launch is given it.
capture::StateChange Regenerator::snapshot_of(AllocationIds reached) {
  memory_.rescan();
  std::map<std::uint32_t, std::vector<capture::ChunkChange>> changes;
  for (const capture::ChunkChange& one : written_.changes_within(memory_.held()))
    changes[one.allocation].push_back(one);
  capture::StateChange change;
  AllocationIds done;
  for (add_neighbours(written_, reached); reached.size() != done.size(); add_neighbours(written_, reached)) {
    for (const std::uint32_t id : AllocationIds{reached}) {
      if (!done.insert(id).second) continue;
      store(changes[id]);
      std::ranges::copy(changes[id], std::back_inserter(change.chunks));
      if (memory_.held().find(id) != nullptr && !is_shared(written_.find(id)->kind)) change.reached.push_back(id);
      for (const std::uint32_t next : leads_to_[id])
        if (written_.find(next) != nullptr) reached.insert(next);
    }
  }
  return change;
}

void Regenerator::before_launch(const std::set<std::uint32_t>& shared) {
  define_module();
  follow_cursor();
  AllocationIds reached = reached_directly(cursor_);
  reached.insert(shared.begin(), shared.end());
  capture::StateChange& before = pending_.back().before.emplace(job_.only_reached ? snapshot_of(reached) : snapshot());
  before.reached.insert(before.reached.end(), shared.begin(), shared.end());
  before.follows_unrecorded_work = true;
}

void Regenerator::after_launch() {
  Pending& pending = pending_.back();
  std::vector<std::uint32_t>& reached = pending.before.value().reached;
  if (job_.only_reached) {
    std::vector<capture::ChunkChange> changes = memory_.rescan();
    const AllocationIds in_scope{reached.begin(), reached.end()};
    if (std::erase_if(changes, [&](const capture::ChunkChange& one) { return !in_scope.contains(one.allocation); }) !=
        0)
      pending.launch.skip_reason = "it writes memory that no pointer leads to";
    std::ranges::sort(changes, {}, [](const capture::ChunkChange& one) { return ChunkKey{one.allocation, one.chunk}; });
    store(changes);
    pending.after = {std::move(changes), {}};
    return;
  }
  for (const capture::ChunkChange& change : pending.after.emplace(snapshot()).chunks)
    if (is_shared(written_.find(change.allocation)->kind) && std::ranges::count(reached, change.allocation) == 0)
      reached.push_back(change.allocation);
}

void Regenerator::note_failure(std::uint64_t launch, const capture::Catch& caught) {
  for (Pending& pending : pending_)
    if (pending.launch.number == launch) pending.launch.caught = caught;
}

void Regenerator::commit(const std::function<std::string(std::uint64_t launch)>& skip_reason_of) {
  for (auto& [launch, records, before, after] : std::exchange(pending_, {})) {
    for (const capture::Record& record : records) writer_.append(record);
    if (before) launch.before = writer_.append_state(*before);
    if (after) launch.after = writer_.append_state(*after);
    if (const std::string skip_reason = launch.collective ? launch.skip_reason : skip_reason_of(launch.number);
        !skip_reason.empty() || !before) {
      // Later snapshots build on these.
      for (auto* state : {&launch.before, &launch.after})
        if (const auto offset = std::exchange(*state, std::nullopt)) writer_.append(capture::State{*offset});
      launch.skip_reason = skip_reason.empty() ? "an earlier launch had failed" : skip_reason;
    }
    writer_.append(launch);
  }
}

void Regenerator::finish() {
  writer_.append(capture::Count{process_.index().seen, {}, job_.watch});
  writer_.seal(process_.libraries());
}

}  // namespace reprise::replay
