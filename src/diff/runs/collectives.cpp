#include "diff/runs/collectives.hpp"

#include "capture/memory/arguments.hpp"
#include "image/kernel_name.hpp"

namespace reprise::diff {
namespace {

using capture::AddressRange;

bool meet(AddressRange one, AddressRange other) { return one.start < other.end && other.start < one.end; }

// Its tensors are the better guide, since a struct's padding may hold any old pointer.
std::vector<AddressRange> given_to(const capture::Cursor& cursor) {
  std::vector<AddressRange> ranges;
  for (const capture::Tensor& tensor : cursor.launch().tensors) {
    if (tensor.dtype) {
      ranges.push_back({tensor.address, tensor.address + tensor.span()});
    } else if (const capture::Block* block = cursor.memory().block_at(tensor.address)) {
      ranges.push_back({block->address, block->end()});
    }
  }
  if (!cursor.launch().tensors.empty()) return ranges;
  for (const capture::ArgumentPointer& pointer : argument_pointers(cursor.kernel(), cursor.launch(), cursor.memory()))
    ranges.push_back({pointer.value, pointer.allocation->address + pointer.allocation->size});
  return ranges;
}

bool meet(std::span<const AddressRange> some, AddressRange other) {
  return std::ranges::any_of(some, [&](AddressRange one) { return meet(one, other); });
}

bool is_in_scope(const capture::Cursor& cursor, AddressRange range) {
  for (std::uint64_t at = range.start; at < range.end;) {
    const capture::Allocation* allocation = cursor.memory().holding(at);
    if (allocation == nullptr || !cursor.in_scope(*allocation)) return false;
    at = allocation->address + allocation->size;
  }
  return true;
}

bool is_changed_by_launch(const capture::Cursor& cursor, AddressRange range) {
  const auto lies_there = [&](const capture::ChunkChange& change) {
    const capture::Allocation* allocation = cursor.memory().find(change.allocation);
    const std::uint64_t start = allocation != nullptr ? allocation->address + capture::chunk_offset(change.chunk) : 0;
    return meet(range, {start, start + kChunkSize});
  };
  if (std::ranges::none_of(cursor.after().chunks, lies_there)) return false;
  const auto before = RangeContents::of(cursor, {&range, 1});
  return !before || before->compare(RangeContents::of(cursor, {&range, 1}, true).value()) != Comparison::equal;
}

}  // namespace

Collectives::Collectives(const capture::Process& process) {
  std::set<std::uint32_t> kernels;
  for (const auto& [id, kernel] : process.kernels())
    if (is_collective(kernel.symbol)) kernels.insert(id);
  if (kernels.empty() || !has_snapshots(process.info().state)) return;
  capture::Cursor cursor{process};
  std::uint64_t next = 0;
  while (const auto record = cursor.next_record()) {
    if (const auto* call = std::get_if<capture::Call>(&*record); call != nullptr && is_copy(*call))
      add_copy(cursor, *call);
    if (const auto* free = std::get_if<capture::BlockFree>(&*record)) add_free(free->address);
    if (const auto* free = std::get_if<capture::Free>(&*record); free != nullptr && !free->divided.value_or(false))
      for (const AddressRange place : pending_places())
        if (cursor.memory().holding(place.start) == nullptr) note_written(place);
    if (!std::holds_alternative<capture::Launch>(*record)) continue;
    const capture::Launch& launch = cursor.launch();
    const bool is_one = kernels.contains(launch.kernel);
    // Work without snapshots may have written anywhere.
    if (launch.number != next || (!is_one && !launch.after)) pending_.clear(), unseen_ = {{0, UINT64_MAX}};
    if (is_one) add_collective(cursor);
    if (!is_one && launch.after) add_launch(cursor);
    next = launch.number + 1;
  }
}

// A freed block keeps its bytes until something else is put there.
void Collectives::add_free(std::uint64_t address) {
  const auto is_there = [&](const Pending& one) { return meet(one.places, {address, address + 1}); };
  for (Pending& one : pending_) one.is_final |= one.any_was_read && is_there(one);
  std::erase_if(pending_, [&](const Pending& one) { return !one.is_final && is_there(one); });
}

std::vector<AddressRange> Collectives::pending_places() const {
  std::vector<AddressRange> places;
  for (const Pending& one : pending_) {
    places.insert(places.end(), one.places.begin(), one.places.end());
    places.insert(places.end(), one.copies.begin(), one.copies.end());
  }
  return places;
}

// A result that was copied whole lives on in its copies.
void Collectives::note_written(AddressRange range) {
  for (Pending& one : pending_) {
    if (meet(one.copies, range)) one.copies.clear(), one.copied = 0;
    if (!meet(one.places, range)) continue;
    const bool is_whole = std::exchange(one.copied, 0) == one.buffer->range.end - one.buffer->range.start;
    one.places = std::exchange(one.copies, {});
    if (!is_whole) one.places.clear();
  }
  std::erase_if(pending_, [](const Pending& one) { return one.places.empty(); });
}

void Collectives::add_copy(const capture::Cursor& cursor, const capture::Call& copy) {
  constexpr std::size_t kMostApart = 256;
  const AddressRange to{copy.address.value(), copy.address.value() + copy.size.value()};
  note_written(to);
  const capture::Allocation* target = cursor.memory().holding(to.start);
  const bool can_be_followed = target != nullptr && !is_shared(target->kind) && !copy.rows && !copy.source_rows;
  for (Pending& one : pending_) {
    if (!copy.source || !meet(one.places, {*copy.source, *copy.source + 1})) continue;
    one.is_final = true;
    for (Pending& other : pending_) other.any_was_read |= other.launch == one.launch;
    if (can_be_followed && one.places.size() == 1 && *copy.source == one.places[0].start + one.copied &&
        *copy.source + *copy.size <= one.places[0].end)
      one.copies.push_back(to), one.copied += *copy.size;
  }
  unseen_.push_back(to);
  if (unseen_.size() > kMostApart) unseen_ = {{0, UINT64_MAX}};
}

void Collectives::add_collective(const capture::Cursor& cursor) {
  constexpr std::size_t kMostPending = 1024;
  const bool has_tensors = !cursor.launch().tensors.empty();
  const std::string operation = origin_of(cursor.labels(), cursor.launch()).site.operation;
  const auto is_named = [&](const char* word) { return operation.find(word) != std::string::npos; };
  std::vector<Buffer>& buffers = buffers_[cursor.launch().number];
  for (const AddressRange range : given_to(cursor)) {
    const capture::Allocation* allocation = cursor.memory().holding(range.start);
    // What no other launch is given is NCCL's own.
    if (allocation == nullptr || is_shared(allocation->kind) || (!has_tensors && !used_.contains(allocation->id)) ||
        std::ranges::any_of(buffers, [&](const Buffer& known) { return known.range.start == range.start; }))
      continue;
    Buffer& buffer = buffers.emplace_back(Buffer{range, has_tensors});
    buffer.is_of_operator = !operation.empty();
    buffer.may_only_receive = is_named("broadcast") || is_named("recv");
    if (!meet(unseen_, range)) buffer.before = RangeContents::of(cursor, {&range, 1});
  }
  for (const Buffer& buffer : buffers) note_written(buffer.range), unseen_.push_back(buffer.range);
  if (pending_.size() > kMostPending) pending_.erase(pending_.begin(), pending_.begin() + kMostPending / 2);
  for (Buffer& buffer : buffers) pending_.push_back({cursor.launch().number, &buffer, {buffer.range}});
}

// The program has waited for a collective before it uses that one's buffers.
void Collectives::add_launch(const capture::Cursor& cursor) {
  const std::vector<AddressRange> given = given_to(cursor);
  for (const AddressRange range : given)
    if (const capture::Allocation* allocation = cursor.memory().holding(range.start)) used_.insert(allocation->id);
  std::erase_if(pending_, [&](const Pending& one) {
    const auto is_given = [&](AddressRange place) { return meet(given, place); };
    const auto is_changed = [&](AddressRange place) { return is_changed_by_launch(cursor, place); };
    if (!one.is_final && std::ranges::none_of(one.places, is_given))
      // It got there by a pointer in memory, unless the change is that of a collective that ran beside it.
      return !cursor.launch().overlapped.value_or(false) && std::ranges::any_of(one.places, is_changed);
    const auto is_scanned = [&](AddressRange place) { return is_in_scope(cursor, place); };
    if (std::ranges::all_of(one.places, is_scanned)) one.buffer->after = RangeContents::of(cursor, one.places);
    return true;
  });
  std::erase_if(unseen_, [&](AddressRange range) {
    const capture::Allocation* allocation = cursor.memory().holding(range.start);
    return allocation == nullptr || cursor.in_scope(*allocation);
  });
  for (const Pending& one : pending_) unseen_.push_back(one.buffer->range);
}

Collectives::Compared Collectives::compare(std::uint64_t ours, const Collectives& other, std::uint64_t theirs) const {
  const std::vector<Buffer>& first = buffers_.at(ours);
  const std::vector<Buffer>& second = other.buffers_.at(theirs);
  if (first.empty() || first.size() != second.size()) return {};
  const bool has_result = first.size() > 1 && std::ranges::any_of(first, &Buffer::has_changed);
  std::optional<Comparison> input;
  Comparison delivered = Comparison::equal;
  bool is_sure = false;
  for (std::size_t index = 0; index < first.size(); ++index) {
    const Buffer& our = first[index];
    const Buffer& their = second[index];
    const auto by = [&](const std::optional<RangeContents>& one, const std::optional<RangeContents>& another) {
      const Comparison found = one && another ? one->compare(*another) : Comparison::unknown;
      return our.is_tensor && their.is_tensor ? found : std::min(found, Comparison::unknown);
    };
    const Comparison before = by(our.before, their.before);
    const Comparison after = by(our.after, their.after);
    // What a buffer held before a result replaced it is no input, or none that mattered.
    const bool is_replaced = our.has_changed() || their.has_changed();
    // With several buffers, it sends those that it leaves as they were.
    const bool is_only_sent = has_result && !is_replaced && our.before && their.before;
    if (first.size() == 1 && (after == Comparison::equal || (our.may_only_receive && is_replaced))) {
      input = Comparison::equal;
    } else if (first.size() == 1 || is_only_sent) {
      input = std::max(input.value_or(Comparison::equal), before);
    }
    if (is_only_sent) continue;
    delivered = std::max(delivered, after);
    is_sure |= after == Comparison::different && (our.is_of_operator || before == Comparison::equal);
  }
  return {input.value_or(Comparison::unknown), delivered, !is_sure};
}

}  // namespace reprise::diff
