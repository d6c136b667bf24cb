#include "replay/extract/shrinker.hpp"

#include "analysis/buffers.hpp"
#include "base/thread.hpp"
#include "capture/write/excerpt_writer.hpp"
#include "image/variables.hpp"
#include "replay/memory/reach.hpp"

namespace reprise::replay {
namespace {

using analysis::ChunkKey;
using ChunkKeys = std::vector<ChunkKey>;

// Dropping too much can itself cause the fault that is being looked for. So a launch that fails keeps every allocation
// that it can reach, and every chunk that holds a pointer.
class Shrinker {
 public:
  Shrinker(const capture::Cursor& cursor, std::chrono::steady_clock::time_point deadline,
           const std::function<bool(const capture::Excerpt&)>& behaves_the_same)
      : cursor_{cursor},
        deadline_{deadline},
        behaves_the_same_{behaves_the_same},
        in_scope_{allocations_in_scope(cursor)} {}

  std::optional<Shrunk> run(bool fails, const ByteSet* accessed) {
    const AllocationIds direct = within_scope(reached_directly(cursor_));
    if (accessed != nullptr && is_enough(direct, *accessed)) return result_;
    if (!((!fails && start_with(direct)) || start_with(follow_all_pointers(direct)) || start_with(in_scope_)))
      return std::nullopt;
    if (!fails) kept_.clear();
    keep_outputs();
    keep_initial_values();

    // An allocation is emptied before it is removed, since an access to one that is gone costs a new process.
    drop_by_halves(std::vector(allocations_.begin(), allocations_.end()), [&](std::span<const std::uint32_t> ids) {
      ChunkKeys all;
      for (const std::uint32_t id : ids) std::ranges::copy(chunks_of(id), std::back_inserter(all));
      return try_without({}, all);
    });
    drop_chunks();
    std::vector<std::uint32_t> empty;
    for (const std::uint32_t id : allocations_)
      if (!fails && !direct.contains(id) && chunks_of(id).empty()) empty.push_back(id);
    drop_by_halves(empty, [&](std::span<const std::uint32_t> ids) { return try_without(ids, {}); });
    result_.excerpt = excerpt_without({}, {});
    return result_;
  }

 private:
  bool is_enough(const AllocationIds& direct, const ByteSet& accessed) {
    keep_outputs();
    keep_initial_values();
    allocations_ = direct;
    for (const std::uint32_t id : in_scope_) {
      const capture::Allocation& allocation = *cursor_.memory().find(id);
      const std::uint64_t start = allocation.address;
      for (auto at = accessed.first_from(start); at && *at - start < allocation.size;) {
        const auto chunk = static_cast<std::uint32_t>((*at - start) / kChunkSize);
        allocations_.insert(id);
        kept_.insert({id, chunk});
        at = accessed.first_from(start + capture::chunk_offset(chunk + 1));
      }
    }
    for (const capture::ChunkChange& change : cursor_.after().chunks) allocations_.insert(change.allocation);
    for (const ChunkKey key : std::exchange(kept_, {}))
      if (!cursor_.memory().hash(key.allocation, key.chunk).is_zero()) chunks_.insert(key);
    result_ = {excerpt_without({}, {}), 1};
    result_.is_by_accesses = behaves_the_same_(result_.excerpt);
    allocations_.clear();
    return result_.is_by_accesses;
  }

  // New code may read its output's old contents, though this code does not.
  void keep_outputs() {
    for (const capture::ChunkChange& change : cursor_.after().chunks) kept_.insert({change.allocation, change.chunk});
  }

  AllocationIds within_scope(AllocationIds ids) const {
    std::erase_if(ids, [&](std::uint32_t id) { return !in_scope_.contains(id); });
    return ids;
  }

  AllocationIds follow_all_pointers(AllocationIds reached) {
    const capture::MemoryState& memory = cursor_.memory();
    const capture::ChunkReader& reader = cursor_.process().chunks();
    for (AllocationIds read; read != reached;) {
      ChunkKeys unread;
      for (const std::uint32_t id : reached)
        if (read.insert(id).second)
          for (const auto& [chunk, hash] : memory.entries().at(id).chunks.nonzero()) unread.push_back({id, chunk});
      std::vector<AllocationIds> found(unread.size());
      parallel_for(unread.size(), [&](std::size_t i) {
        follow_pointers(memory, reader.read(memory.hash(unread[i].allocation, unread[i].chunk), kChunkSize), found[i]);
      });
      for (std::size_t i = 0; i < unread.size(); ++i) {
        if (!found[i].empty()) kept_.insert(unread[i]);
        reached.merge(found[i]);
      }
      add_neighbours(memory, reached);
      reached = within_scope(std::move(reached));
    }
    return reached;
  }

  // Such as an assert's text, which no experiment misses. The code holds these bytes anyway.
  void keep_initial_values() {
    const capture::Module* module = cursor_.process().module(cursor_.launch());
    if (module == nullptr) return;
    const capture::ChunkReader& reader = cursor_.process().chunks();
    const std::uint32_t architecture = cursor_.process().context(cursor_.launch()).architecture;
    image::InitialValues initial;
    for (const image::Code& code : image::choose_code(reader.read_image(*module), architecture))
      if (code.kind == image::CodeKind::cubin) initial.merge(image::initial_values(code.bytes));
    for (const auto& [id, entry] : cursor_.memory().entries()) {
      const capture::Allocation& variable = entry.allocation;
      if (variable.module != module->id) continue;
      const ByteView value = initial[variable.name].bytes;
      for (const auto& [chunk, hash] : entry.chunks.nonzero()) {
        const ByteView rest = value.subspan(std::min<std::size_t>(value.size(), capture::chunk_offset(chunk)));
        Bytes expected = copy_of(rest.first(std::min<std::size_t>(rest.size(), kChunkSize)));
        expected.resize(chunk_size(variable, chunk));
        if (image::is_literal(variable.name) || expected == reader.read(hash, expected.size()))
          kept_.insert({id, chunk});
      }
    }
  }

  bool start_with(const AllocationIds& ids) {
    if (result_.experiments != 0 && ids == allocations_) return false;
    allocations_ = ids;
    chunks_.clear();
    const capture::Excerpt whole = whole_allocations(cursor_.memory(), ids);
    for (const auto& [id, chunks] : whole)
      for (const std::uint32_t chunk : chunks) chunks_.insert({id, chunk});
    ++result_.experiments;
    return behaves_the_same_(whole);
  }

  ChunkKeys chunks_of(std::uint32_t id) const {
    return {chunks_.lower_bound({id, 0}), chunks_.upper_bound({id, UINT32_MAX})};
  }

  // Both lists are sorted.
  capture::Excerpt excerpt_without(std::span<const std::uint32_t> ids, std::span<const ChunkKey> chunks) const {
    capture::Excerpt excerpt;
    for (const std::uint32_t id : allocations_) {
      if (std::ranges::binary_search(ids, id)) continue;
      excerpt.push_back({id});
      for (const ChunkKey key : chunks_of(id))
        if (!std::ranges::binary_search(chunks, key)) excerpt.back().chunks.push_back(key.chunk);
    }
    return excerpt;
  }

  bool try_without(std::span<const std::uint32_t> ids, ChunkKeys chunks) {
    std::erase_if(chunks, [&](ChunkKey key) { return kept_.contains(key); });
    if (ids.empty() && chunks.empty()) return true;
    ++result_.experiments;
    if (!behaves_the_same_(excerpt_without(ids, chunks))) return false;
    for (const std::uint32_t id : ids) allocations_.erase(id);
    for (const ChunkKey key : chunks) chunks_.erase(key);
    return true;
  }

  // The largest groups first, so that time is spent where it gains most.
  template <class Item, class Drop>
  void drop_by_halves(std::multimap<std::size_t, std::span<const Item>> groups, const Drop& drop) {
    while (!groups.empty()) {
      const std::span<const Item> group = groups.extract(std::prev(groups.end())).mapped();
      if (group.empty()) return;
      result_.ran_out_of_time = std::chrono::steady_clock::now() > deadline_;
      if (result_.ran_out_of_time) return;
      if (drop(group) || group.size() == 1) continue;
      for (const auto half : {group.first(group.size() / 2), group.subspan(group.size() / 2)})
        groups.emplace(half.size(), half);
    }
  }

  template <class Drop>
  void drop_by_halves(const std::vector<std::uint32_t>& ids, const Drop& drop) {
    drop_by_halves<std::uint32_t>({{ids.size(), ids}}, drop);
  }

  // Buffers are likeliest to begin at an argument's pointer, and to end where the launch stops writing.
  void drop_chunks() {
    std::set<ChunkKey> starts;
    for (const auto& pointer :
         capture::argument_pointers(cursor_.process().kernel(cursor_.launch()), cursor_.launch(), cursor_.memory()))
      starts.insert({pointer.allocation->id,
                     static_cast<std::uint32_t>((pointer.value - pointer.allocation->address) / kChunkSize)});
    const auto is_changed = [&](ChunkKey key) {
      return cursor_.hash_after(key.allocation, key.chunk) != cursor_.memory().hash(key.allocation, key.chunk);
    };
    const ChunkKeys all{chunks_.begin(), chunks_.end()};
    std::multimap<std::size_t, std::span<const ChunkKey>> groups;
    for (std::size_t first = 0, end = 1; first < all.size(); first = end++) {
      while (end < all.size() && all[end].allocation == all[first].allocation && !starts.contains(all[end]) &&
             is_changed(all[end]) == is_changed(all[first]))
        ++end;
      groups.emplace(end - first, std::span{all}.subspan(first, end - first));
    }
    drop_by_halves<ChunkKey>(groups, [&](std::span<const ChunkKey> group) {
      return try_without({}, {group.begin(), group.end()});
    });
  }

  const capture::Cursor& cursor_;
  std::chrono::steady_clock::time_point deadline_;
  const std::function<bool(const capture::Excerpt&)>& behaves_the_same_;
  AllocationIds in_scope_;
  AllocationIds allocations_;
  std::set<ChunkKey> chunks_;
  std::set<ChunkKey> kept_;  // whatever the experiments show
  Shrunk result_;
};

}  // namespace

std::optional<Shrunk> shrink(const capture::Cursor& cursor, bool fails, const ByteSet* accessed,
                             std::chrono::steady_clock::time_point deadline,
                             const std::function<bool(const capture::Excerpt&)>& behaves_the_same) {
  return Shrinker{cursor, deadline, behaves_the_same}.run(fails, accessed);
}

}  // namespace reprise::replay
