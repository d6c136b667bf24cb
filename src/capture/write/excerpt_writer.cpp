#include "capture/write/excerpt_writer.hpp"

#include <unistd.h>

#include "base/archive.hpp"
#include "base/thread.hpp"

namespace reprise::capture {

ExcerptWriter::ExcerptWriter(const Capture& source, fs::path destination) : destination_{std::move(destination)} {
  Manifest manifest = source.manifest();
  manifest.run = "extract";  // the source's names its host or job
  manifest.command.clear();
  create_or_join(folder_, manifest);
}

void ExcerptWriter::begin_process(const Process& process) {
  end_process();
  process_ = &process;
  defined_.clear();
  ProcessInfo info = process.info();
  info.host.clear();
  info.pid = 0;
  info.command.clear();
  info.scope = Scope::reachable;
  info.ranks.reset();
  info.selection.clear();
  info.on.clear();
  info.extracted = true;
  writer_.emplace(
      folder_, info, [](std::uint64_t) {}, Rank{process.number(), {}, {}});
}

void ExcerptWriter::end_process() {
  if (!writer_) return;
  writer_->append(Count{process_->index().seen});
  writer_->seal(process_->libraries());
  writer_.reset();
}

void ExcerptWriter::define(const Cursor& cursor, const Excerpt& excerpt) {
  const auto append_once = [&](const auto& record) {
    const bool is_new = defined_.emplace(record.kType, record.id).second;
    if (is_new) writer_->append(record);
    return is_new;
  };
  append_once(process_->context(cursor.launch()));
  append_once(cursor.kernel());
  const auto append_stack = [&](std::optional<std::uint32_t> id) {
    if (process_->stack(id) == nullptr) return;
    Stack stack = *process_->stack(id);
    for (Frame& frame : stack.frames) frame.object = fs::path{frame.object}.filename();
    append_once(stack);
  };
  append_stack(cursor.launch().stack);
  define_site(cursor.launch().site);
  for (const KeptAllocation& kept : excerpt) {
    append_stack(cursor.memory().find(kept.id)->stack);
    define_site(cursor.memory().find(kept.id)->site);
  }
  if (const Module* module = process_->module(cursor.launch()); module != nullptr && append_once(*module))
    for (const Hash hash : module->chunks) writer_->chunks().store(hash, process_->chunks().read(hash, kChunkSize));
}

void ExcerptWriter::follow_allocations(const Cursor& cursor, const Excerpt& excerpt) {
  const MemoryState& written = writer_->memory();
  std::vector<std::uint32_t> freed = written.absent_from(cursor.memory());
  for (const auto& [id, texture] : written.textures())
    if (!cursor.memory().textures().contains(id)) freed.push_back(id);
  for (const std::uint32_t id : freed) writer_->append(Free{id});
  for (const KeptAllocation& kept : excerpt)
    if (written.find(kept.id) == nullptr) writer_->append(*cursor.memory().find(kept.id));
  for (const auto& [id, texture] : cursor.memory().textures())
    if (texture.context == cursor.launch().context && !written.textures().contains(id)) writer_->append(texture);
}

void ExcerptWriter::define_site(std::optional<std::uint32_t> id) {
  const Site* recorded = process_->labels().site(id);
  if (recorded == nullptr || !defined_.emplace(Site::kType, recorded->id).second) return;
  Site site = *recorded;
  if (site.python && site.python->file.starts_with('/')) site.python->file = fs::path{site.python->file}.filename();
  writer_->append(site);
}

void ExcerptWriter::follow_blocks(const NeededBytes& needed) {
  while (!writer_->memory().blocks().empty()) writer_->append(BlockFree{writer_->memory().blocks().begin()->first});
  for (const auto& [address, block] : needed.blocks()) {
    define_site(block->site);
    if (defined_.emplace(Block::kType, block->id).second)
      for (auto [named, end] = process_->labels().names.equal_range(block->id); named != end; ++named)
        writer_->append(named->second);
    writer_->append(*block);
  }
}

std::uint64_t ExcerptWriter::add_before(const Cursor& cursor, const Excerpt& excerpt, const NeededBytes* needed) {
  const ChunkReader& chunks = process_->chunks();
  MemoryState wanted = cursor.memory().only(excerpt);
  std::set<Hash> stored;
  for (const auto& [id, chunk, hash] : wanted.nonzero().chunks) {
    if (needed == nullptr || !needed->cuts(id, chunk)) continue;
    Bytes bytes = chunks.read(hash, chunk_size(*wanted.find(id), chunk));
    needed->cut(id, chunk, bytes);
    const Hash cut = *stored.insert(hash_bytes(bytes)).first;
    wanted.apply({id, chunk, cut});
    writer_->chunks().store(cut, bytes);
  }
  StateChange change{writer_->memory().changes_within(wanted), {}, true};
  for (const KeptAllocation& kept : excerpt) change.reached.push_back(kept.id);
  parallel_for(change.chunks.size(), [&](std::size_t i) {
    const auto& [id, chunk, hash] = change.chunks[i];
    if (!stored.contains(hash)) writer_->chunks().store(hash, chunks.read(hash, chunk_size(*wanted.find(id), chunk)));
  });
  return writer_->append_state(change);
}

std::uint64_t ExcerptWriter::add_after(const Cursor& cursor, const Cutting& cutting, const NeededBytes* needed,
                                       const std::vector<ChunkResult>& new_results) {
  const MemoryState& before = writer_->memory();
  const ChunkReader& chunks = process_->chunks();
  std::map<std::pair<std::uint32_t, std::uint32_t>, const ChunkResult*> places;
  for (const ChunkChange& change : cursor.after().chunks)
    if (cutting.keeps(change)) places[{change.allocation, change.chunk}] = nullptr;
  for (const ChunkResult& result : new_results) places[{result.allocation, result.chunk}] = &result;
  StateChange change;
  for (const auto& [place, result] : places) change.chunks.push_back({place.first, place.second, {}});
  parallel_for(change.chunks.size(), [&](std::size_t i) {
    auto& [id, chunk, hash] = change.chunks[i];
    const ChunkResult* result = places.at({id, chunk});
    const std::uint64_t size = chunk_size(*before.find(id), chunk);
    Bytes bytes = result != nullptr ? result->bytes : chunks.read(cursor.hash_after(id, chunk), size);
    const Hash base = before.hash(id, chunk);
    Bytes base_bytes = chunks.read(base.is_zero() ? base : cursor.memory().hash(id, chunk), size);
    if (needed != nullptr)
      for (Bytes* version : {&bytes, &base_bytes}) needed->cut(id, chunk, *version, base.is_zero());
    hash = hash_bytes(bytes);
    if (hash != base) writer_->chunks().store_difference({hash, bytes}, {base, base_bytes});
  });
  std::erase_if(change.chunks,
                [&](const ChunkChange& one) { return one.hash == before.hash(one.allocation, one.chunk); });
  return writer_->append_state(change);
}

void ExcerptWriter::add(const Cursor& cursor, const Excerpt& excerpt, const Cutting& cutting,
                        const std::vector<ChunkResult>& new_results) {
  if (process_ != &cursor.process()) begin_process(cursor.process());
  define(cursor, excerpt);
  follow_allocations(cursor, excerpt);
  const NeededBytes needed{cursor, excerpt, cutting};
  follow_blocks(needed);
  const NeededBytes* kept = cutting.keeps_neighbours ? nullptr : &needed;
  Launch launch = cursor.launch();
  launch.before = add_before(cursor, excerpt, kept);
  if (launch.after) launch.after = add_after(cursor, cutting, kept, new_results);
  if (!new_results.empty()) launch.updated = true;
  writer_->append(launch);
}

const fs::path& ExcerptWriter::finish() {
  end_process();
  const File draft = File::create(draft_);
  write_archive(folder_, draft);
  if (fsync(draft.descriptor()) != 0) fail("cannot write {}: {}", draft_.string(), system_error());
  return draft_;
}

void ExcerptWriter::publish() const {
  std::error_code error;
  if (fs::exists(destination_)) fs::permissions(draft_, fs::status(destination_).permissions());
  fs::rename(draft_, destination_, error);
  if (error) fail("cannot create {}: {}", destination_.string(), error.message());
}

Excerpt whole_allocations(const MemoryState& memory, const std::set<std::uint32_t>& ids) {
  Excerpt excerpt;
  for (const std::uint32_t id : ids) {
    KeptAllocation& kept = excerpt.emplace_back(KeptAllocation{id});
    for (const auto& [chunk, hash] : memory.entries().at(id).chunks.nonzero()) kept.chunks.push_back(chunk);
    std::ranges::sort(kept.chunks);
  }
  return excerpt;
}

std::set<std::uint32_t> allocations_in_scope(const Cursor& cursor) {
  std::set<std::uint32_t> ids;
  for (const auto& [id, entry] : cursor.memory().entries())
    if (cursor.in_scope(entry.allocation)) ids.insert(id);
  return ids;
}

}  // namespace reprise::capture
