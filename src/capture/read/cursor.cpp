#include "capture/read/cursor.hpp"

#include "driver/cuda_api.hpp"

namespace reprise::capture {
namespace {

constexpr std::size_t kMostCopies = 1 << 16;

}  // namespace

bool is_copy(const Call& call) {
  return call.result == 0 && call.address && call.size &&
         (call.name.starts_with("cuMemcpy") || call.name.starts_with("cuMemset") || call.value);
}

bool may_start_early(const Launch& launch) {
  return (launch.graph && launch.graph->programmatic.value_or(false)) ||
         std::ranges::any_of(launch.attributes, [](const LaunchAttribute& attribute) {
           return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                  std::ranges::any_of(attribute.value, [](std::byte one) { return one != std::byte{0}; });
         });
}

Cursor::Cursor(const Process& process, std::uint64_t first_launch)
    : LaunchMemory{process.info()},
      process_{process},
      journal_{process.journal(first_launch)},
      states_{process.files().states()} {}

StateChange Cursor::read(std::uint64_t offset) {
  StateChange change = states_.read(offset).change;
  try {
    for (const ChunkChange& chunk : change.chunks) memory_.check(chunk);
  } catch (const Error& error) {
    fail<Damage>("{} is damaged in the record at byte {} ({}); record the capture again", states_.path().string(),
                 offset, error.what());
  }
  return sorted(std::move(change));
}

void Cursor::apply(const StateChange& change) {
  for (const ChunkChange& chunk : change.chunks) {
    memory_.apply(chunk);
    if (watcher_) watcher_(chunk);
  }
}

void Cursor::add(const Allocation& allocation) {
  memory_.add(allocation);
  if (allocation_watcher_) allocation_watcher_(allocation.id);
}

void Cursor::remove(std::uint32_t id) {
  memory_.remove(id);
  if (allocation_watcher_) allocation_watcher_(id);
}

void Cursor::become(const MemoryState& wanted) {
  for (const std::uint32_t id : memory_.absent_from(wanted)) remove(id);
  for (const auto& [id, entry] : wanted.entries())
    if (memory_.find(id) == nullptr) add(entry.allocation);
  apply({memory_.changes_within(wanted), {}});
}

void Cursor::narrow(const Excerpt& excerpt) {
  if (!whole_) whole_ = memory_;
  become(whole_->only(excerpt));
}

void Cursor::follow(const Record& record) {
  if (const auto* free = std::get_if<BlockFree>(&record); free != nullptr && free_watcher_) free_watcher_(*free);
  if (const auto* allocation = std::get_if<Allocation>(&record)) {
    add(*allocation);
  } else if (const auto* free = std::get_if<Free>(&record)) {
    remove(free->id);
  } else {
    memory_.follow(record);
  }
  if (const auto* state = std::get_if<State>(&record)) apply(read(state->offset));
  if (const auto* call = std::get_if<Call>(&record); call != nullptr && call_watcher_) call_watcher_(*call);
  // A keyframe repeats what a reader that came through the records before it knows.
  if (const auto* keyframe = std::get_if<Keyframe>(&record); keyframe != nullptr && memory_.entries().empty()) {
    for (const Allocation& allocation : keyframe->allocations) add(allocation);
    for (const Texture& texture : keyframe->textures) memory_.add(texture);
    for (const Block& block : keyframe->blocks) memory_.add(block);
    apply(read(keyframe->state));
  }
}

void Cursor::enter(Launch launch) {
  launch_ = std::move(launch);
  // Only the table tells whether the line lies where it was written.
  if (!table_) table_.emplace(process_, launch_.number);
  table_->check_next(launch_, line());
  memory_.look_from(launch_.context);
  if (launch_.before) before_ = read(*launch_.before);
  apply(before_);
  if (launch_.after) after_ = read(*launch_.after);
}

bool Cursor::next() {
  if (whole_) become(*std::exchange(whole_, std::nullopt));
  apply(std::exchange(after_, {}));
  before_ = {};
  copies_.clear();
  while (auto record = journal_.next()) {
    follow(*record);
    if (auto* call = std::get_if<Call>(&*record); call != nullptr && is_copy(*call) && copies_.size() < kMostCopies)
      copies_.push_back(std::move(*call));
    if (auto* launch = std::get_if<Launch>(&*record)) return enter(std::move(*launch)), true;
  }
  if (table_) table_->check_end();
  return false;
}

std::optional<Record> Cursor::next_record() {
  apply(std::exchange(after_, {}));
  before_ = {};
  auto record = journal_.next();
  if (!record) return std::nullopt;
  follow(*record);
  if (const auto* launch = std::get_if<Launch>(&*record)) enter(*launch);
  return record;
}

void Cursor::rewind(const Mark& mark) {
  after_ = {};
  become(mark.memory);
  memory_ = mark.memory;  // for its textures and blocks
  journal_.seek(mark.offset);
  table_.reset();
}

void verify(const Process& process, const std::function<void(std::uint64_t bytes)>& progress, Verification depth) {
  const ChunkReader& chunks = process.chunks();
  chunks.verify(depth, progress);

  const bool has_bytes = stores_bytes(process.info().state);
  const auto require = [&](Hash hash) {
    if (has_bytes && !chunks.has(hash)) chunks.read(hash, 0);  // throws, and names the chunk
  };
  Cursor cursor{process};
  std::vector<Hash> changed;
  const bool has_inputs = process.info().state == StateLevel::checkpoint;
  cursor.watch([&](const ChunkChange& change) { has_inputs ? changed.push_back(change.hash) : require(change.hash); });
  const auto check_launch = [&] {
    progress(0);
    process.context(cursor.launch());
    if (const Module* module = process.module(cursor.launch());
        module != nullptr && (cursor.launch().before || has_inputs))
      std::ranges::for_each(module->chunks, require);
  };
  while (const auto record = has_inputs ? cursor.next_record() : std::nullopt) {
    if (const auto* state = std::get_if<State>(&*record); state == nullptr || !state->unstored)
      std::ranges::for_each(changed, require);
    changed.clear();
    if (std::holds_alternative<Launch>(*record)) check_launch();
    if (const auto* read = std::get_if<Readback>(&*record); read != nullptr && !read->output)
      std::ranges::for_each(read->chunks, require);
  }
  while (cursor.next()) check_launch();

  // The cursor passed over the states of keyframes.
  StateReader states{process.files().states()};
  for (const JournalPlace& place : process.index().keyframes) {
    const auto record = JournalReader{process.files().journal(), place.offset, UINT64_MAX}.next();
    if (const auto* keyframe = record ? std::get_if<Keyframe>(&*record) : nullptr) states.read(keyframe->state);
  }
}

}  // namespace reprise::capture
