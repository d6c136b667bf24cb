#include "record/flight/launch_history.hpp"

#include "capture/memory/arguments.hpp"

namespace reprise::interpose {
namespace {

// The host runs ahead of the GPU, so the launch that fails is seldom among the last that were queued.
constexpr std::uint64_t kMostAhead = 4096;
constexpr std::size_t kMostOtherRecords = 1 << 15;
constexpr std::size_t kMostFrees = 1 << 16;

}  // namespace

void LaunchHistory::add(Entry entry) {
  if (stranded_ && stranded_->mark.is_over()) drop_stranded();
  launches_ += entry.launch() != nullptr;
  with_snapshots_ += entry.before.has_value();
  entries_.push_back(std::move(entry));
  while (with_snapshots_ > keep_ || launches_ > keep_ + kMostAhead ||
         entries_.size() - launches_ > kMostOtherRecords + 16 * keep_)
    drop_oldest();
}

// The change's holds become those of `start_`.
void LaunchHistory::apply_to_start(const std::optional<capture::StateChange>& change) {
  if (!change) return;
  for (const capture::ChunkChange& chunk : change->chunks) {
    cache_.release(start_.hash(chunk.allocation, chunk.chunk));
    start_.apply(chunk);
  }
}

void LaunchHistory::free_at_start(const capture::Free& free) {
  if (const auto found = start_.entries().find(free.id); found != start_.entries().end()) {
    const auto& [allocation, chunks] = found->second;
    for (const auto& [chunk, hash] : chunks.nonzero()) cache_.release(hash);
    if (!free.divided)
      freed_[allocation.address] = {allocation, {}, free.next_launch.value_or(0), free.stack, free.site};
  }
  if (freed_.size() <= kMostFrees) return;
  std::vector<std::uint32_t> ids;
  ids.reserve(freed_.size());
  for (const auto& [address, freed] : freed_) ids.push_back(freed.allocation.id);
  std::ranges::sort(ids);
  std::erase_if(freed_, [&](const auto& entry) { return entry.second.allocation.id < ids[kMostFrees / 2]; });
}

void LaunchHistory::strand(const Entry& entry) {
  stranded_ = {entry.mark, start_, {{}, entry.before.value().reached}};
  for (const capture::ChunkChange& chunk : start_.nonzero().chunks) cache_.hold(chunk.hash);
}

void LaunchHistory::drop_stranded() {
  for (const capture::ChunkChange& chunk : stranded_.value().memory.nonzero().chunks) cache_.release(chunk.hash);
  stranded_.reset();
}

void LaunchHistory::drop_oldest() {
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  with_snapshots_ -= entry.before.has_value();
  apply_to_start(entry.before);
  apply_to_start(entry.after);
  if (const auto* free = std::get_if<capture::Free>(&entry.record)) free_at_start(*free);
  start_.follow(entry.record);
  // A call is logged once it has returned, so after what it freed.
  if (const auto* call = std::get_if<capture::Call>(&entry.record); call != nullptr && call->address)
    if (const auto freed = freed_.find(*call->address); freed != freed_.end() && freed->second.call.empty())
      freed->second.call = call->name;
  capture::Launch* launch = entry.launch();
  if (launch == nullptr) return;
  --launches_;
  if (entry.mark.is_over()) return;
  if (entry.before && !entry.after && !stranded_) strand(entry);
  if (entry.before) launch->skip_reason = "its memory was dropped while it ran; raise --keep";
  launch->before = launch->after = std::nullopt;
  overdue_.push_back({std::move(entry.record), entry.mark});
  if (overdue_.size() % kMostAhead == 0) std::erase_if(overdue_, [](const Entry& one) { return one.mark.is_over(); });
}

LaunchHistory::Entry* LaunchHistory::find(const LaunchMark& mark) {
  for (std::deque<Entry>* list : {&overdue_, &entries_})
    for (Entry& entry : *list)
      if (entry.mark.is_same(mark)) return &entry;
  return nullptr;
}

std::vector<LaunchHistory::Entry*> LaunchHistory::running() {
  std::vector<Entry*> found;
  for (std::deque<Entry>* list : {&overdue_, &entries_})
    for (Entry& entry : *list)
      if (entry.mark.is_running()) found.push_back(&entry);
  return found;
}

bool LaunchHistory::has_unfinished() const {
  const auto is_unfinished = [](const Entry& entry) { return !entry.mark.is_over(); };
  return std::ranges::any_of(overdue_, is_unfinished) || std::ranges::any_of(entries_, is_unfinished);
}

void LaunchHistory::close_at(std::optional<std::uint64_t> guilty, std::uint64_t last_suspect) {
  if (Entry* entry = stranded_ ? find(stranded_->mark) : nullptr; entry != nullptr && entry->launch()->caught) {
    start_ = std::move(stranded_->memory);
    entry->before = std::move(stranded_->before);
    entry->launch()->before = 0;
    entry->launch()->skip_reason.clear();
    entry->launch()->overlapped.reset();
    entries_.clear();
    std::erase_if(freed_, [&](const auto& freed) { return freed.second.next_launch > guilty; });
  }
  const auto is_later = [&](Entry& entry) {
    return entry.launch() == nullptr || entry.launch()->number > last_suspect;
  };
  while (guilty && !entries_.empty() && is_later(entries_.back())) entries_.pop_back();
  // A launch without snapshots can go from the middle.
  std::uint64_t room = keep_;
  std::deque<Entry> kept;
  for (; !entries_.empty(); entries_.pop_back()) {
    Entry& entry = entries_.back();
    const capture::Launch* launch = entry.launch();
    const bool leads_up = launch != nullptr && launch->number <= guilty.value_or(UINT64_MAX) && room != 0;
    room -= leads_up;
    if (launch == nullptr || leads_up || entry.before || launch->caught || entry.mark.is_running())
      kept.push_front(std::move(entry));
  }
  entries_ = std::move(kept);
  std::erase_if(overdue_, [](Entry& entry) { return !entry.launch()->caught && !entry.mark.is_running(); });
  for (; !overdue_.empty(); overdue_.pop_back()) entries_.push_front(std::move(overdue_.back()));
}

void LaunchHistory::each_launch(const std::function<void(capture::Launch&)>& visit) {
  for (Entry& entry : entries_)
    if (capture::Launch* launch = entry.launch()) visit(*launch);
}

std::vector<Hash> LaunchHistory::chunks() const {
  std::vector<Hash> hashes;
  for (const capture::ChunkChange& chunk : start_.nonzero().chunks) hashes.push_back(chunk.hash);
  for (const Entry& entry : entries_)
    for (const auto& change : {entry.before, entry.after})
      for (const capture::ChunkChange& chunk : change.value_or(capture::StateChange{}).chunks)
        hashes.push_back(chunk.hash);
  return hashes;
}

// Those that the culprit's arguments point into.
void LaunchHistory::write_frees(capture::ProcessWriter& writer) {
  std::map<std::pair<std::uint64_t, std::uint32_t>, const capture::FreedAllocation*> in_order;
  each_launch([&](const capture::Launch& launch) {
    if (!launch.caught) return;
    capture::each_possible_pointer(launch.arguments, [&](std::size_t /*offset*/, std::uint64_t pointer) {
      for (const auto& [address, freed] : freed_)
        if (freed.allocation.holds(pointer)) in_order[{freed.next_launch, freed.allocation.id}] = &freed;
    });
  });
  for (const auto& [order, freed] : in_order) {
    writer.append(freed->allocation);
    writer.append(capture::Free{freed->allocation.id, freed->stack, freed->next_launch, freed->site});
    if (!freed->call.empty()) writer.append(capture::Call{.name = freed->call, .address = freed->allocation.address});
  }
}

void LaunchHistory::write(capture::ProcessWriter& writer) {
  write_frees(writer);
  for (const auto& [id, entry] : start_.entries()) writer.append(entry.allocation);
  for (const auto& [id, texture] : start_.textures()) writer.append(texture);
  for (const auto& [address, block] : start_.blocks()) writer.append(block);
  if (start_.nonzero_chunks() != 0) writer.append(capture::State{writer.append_state(start_.nonzero())});
  for (Entry& entry : entries_) {
    const auto offset_of = [&](const auto& change) {
      return change ? std::optional{writer.append_state(*change)} : std::nullopt;
    };
    if (auto* state = std::get_if<capture::State>(&entry.record)) state->offset = offset_of(entry.before).value();
    if (capture::Launch* launch = entry.launch()) {
      launch->before = offset_of(entry.before);
      launch->after = offset_of(entry.after);
    }
    writer.append(entry.record);
  }
}

}  // namespace reprise::interpose
