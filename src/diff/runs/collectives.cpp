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

std::optional<Hash> contents_of(const capture::Cursor& cursor, AddressRange range, bool after_launch = false) {
  const capture::Allocation* allocation = cursor.memory().holding(range.start);
  if (allocation == nullptr || range.end > allocation->address + allocation->size) return std::nullopt;
  Bytes hashes;
  for (std::uint64_t at = range.start; at < range.end;) {
    const auto chunk = static_cast<std::uint32_t>((at - allocation->address) / kChunkSize);
    const std::uint64_t start = allocation->address + capture::chunk_offset(chunk);
    const std::uint64_t size = capture::chunk_size(*allocation, chunk);
    const std::uint64_t end = std::min(start + size, range.end);
    Hash hash = after_launch ? cursor.hash_after(allocation->id, chunk) : cursor.memory().hash(allocation->id, chunk);
    if (end - at != size && cursor.info().state == capture::StateLevel::full)
      hash = hash_bytes(slice(cursor.read_chunk(hash, size), at - start, end - at));
    append(hashes, object_bytes(hash));
    at = end;
  }
  return hash_bytes(hashes);
}

bool is_changed_by_launch(const capture::Cursor& cursor, AddressRange range) {
  const auto lies_there = [&](const capture::ChunkChange& change) {
    const capture::Allocation* allocation = cursor.memory().find(change.allocation);
    const std::uint64_t start = allocation != nullptr ? allocation->address + capture::chunk_offset(change.chunk) : 0;
    return meet(range, {start, start + kChunkSize});
  };
  return std::ranges::any_of(cursor.after().chunks, lies_there) &&
         contents_of(cursor, range) != contents_of(cursor, range, true);
}

}  // namespace

Collectives::Collectives(const capture::Process& process) {
  std::set<std::uint32_t> kernels;
  for (const auto& [id, kernel] : process.kernels())
    if (is_collective(kernel.symbol)) kernels.insert(id);
  if (kernels.empty() || !has_snapshots(process.info().state)) return;
  capture::Cursor cursor{process};
  cursor.watch_calls([this](const capture::Call& call) {
    if (is_copy(call)) add_copy(call);
  });
  cursor.watch_frees([this](const capture::BlockFree& free) { drop_pending({free.address, free.address + 1}); });
  for (std::uint64_t next = 0; cursor.next(); next = cursor.launch().number + 1) {
    const capture::Launch& launch = cursor.launch();
    const bool is_one = kernels.contains(launch.kernel);
    // Work without snapshots may have written anywhere.
    if (launch.number != next || (!is_one && !launch.after)) pending_.clear(), unseen_ = {{0, UINT64_MAX}};
    if (is_one) add_collective(cursor);
    if (!is_one && launch.after) add_launch(cursor);
  }
}

void Collectives::drop_pending(AddressRange range) {
  std::erase_if(pending_, [&](const Pending& one) { return meet(one.buffer->range, range); });
}

void Collectives::add_copy(const capture::Call& copy) {
  constexpr std::size_t kMostApart = 256;
  const AddressRange to{copy.address.value(), copy.address.value() + copy.size.value()};
  drop_pending(to);
  for (Pending& one : pending_)
    one.was_read |= copy.source && meet(one.buffer->range, {*copy.source, *copy.source + 1});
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
    const bool is_all = range.start == allocation->address && range.end == allocation->address + allocation->size;
    Buffer& buffer = buffers.emplace_back(Buffer{range, (range.start - allocation->address) % kChunkSize});
    buffer.is_exact = has_tensors && (is_all || cursor.info().state == capture::StateLevel::full);
    buffer.is_of_operator = !operation.empty();
    buffer.may_only_receive = is_named("broadcast") || is_named("recv");
    if (std::ranges::none_of(unseen_, [&](AddressRange written) { return meet(written, range); }))
      buffer.before = contents_of(cursor, range);
  }
  for (const Buffer& buffer : buffers) drop_pending(buffer.range), unseen_.push_back(buffer.range);
  if (pending_.size() > kMostPending) pending_.erase(pending_.begin(), pending_.begin() + kMostPending / 2);
  for (Buffer& buffer : buffers) pending_.push_back({&buffer});
}

// The program has waited for a collective before it uses that one's buffers.
void Collectives::add_launch(const capture::Cursor& cursor) {
  const std::vector<AddressRange> given = given_to(cursor);
  for (const AddressRange range : given)
    if (const capture::Allocation* allocation = cursor.memory().holding(range.start)) used_.insert(allocation->id);
  std::erase_if(pending_, [&](const Pending& one) {
    const AddressRange own = one.buffer->range;
    if (!one.was_read && std::ranges::none_of(given, [&](AddressRange range) { return meet(range, own); }))
      // It got there by a pointer in memory, unless the change is that of a collective that ran beside it.
      return !cursor.launch().overlapped.value_or(false) && is_changed_by_launch(cursor, own);
    const capture::Allocation* allocation = cursor.memory().holding(own.start);
    if (allocation != nullptr && cursor.in_scope(*allocation)) one.buffer->after = contents_of(cursor, own);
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
  const bool has_result = std::ranges::any_of(first, &Buffer::has_changed);
  std::optional<Comparison> input;
  Comparison delivered = Comparison::equal;
  bool is_sure = false;
  for (std::size_t index = 0; index < first.size(); ++index) {
    const Buffer& our = first[index];
    const Buffer& their = second[index];
    const auto by = [&](std::optional<Hash> Buffer::*hash) {
      if (!(our.*hash) || !(their.*hash)) return Comparison::unknown;
      if (our.*hash == their.*hash) return Comparison::equal;
      return our.is_exact && their.is_exact && our.phase == their.phase ? Comparison::different : Comparison::unknown;
    };
    // With several buffers, it sends those that it leaves as they were.
    const bool is_only_sent =
        first.size() > 1 && has_result && !our.has_changed() && !their.has_changed() && our.before && their.before;
    // What a buffer held before a result replaced it is no input, or none that mattered.
    const bool is_replaced = our.has_changed() || their.has_changed();
    if (first.size() == 1 && (by(&Buffer::after) == Comparison::equal || (our.may_only_receive && is_replaced))) {
      input = Comparison::equal;
    } else if (first.size() == 1 || is_only_sent) {
      input = std::max(input.value_or(Comparison::equal), by(&Buffer::before));
    }
    if (is_only_sent) continue;
    delivered = std::max(delivered, by(&Buffer::after));
    is_sure |=
        by(&Buffer::after) == Comparison::different && (our.is_of_operator || by(&Buffer::before) == Comparison::equal);
  }
  return {input.value_or(Comparison::unknown), delivered, !is_sure};
}

}  // namespace reprise::diff
