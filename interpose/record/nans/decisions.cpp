#include "record/nans/decisions.hpp"

#include "capture/read/cursor.hpp"

namespace reprise::interpose {

std::vector<capture::Tensor> typed_tensors(std::span<const capture::Tensor> given, const capture::MemoryState& memory) {
  std::vector<capture::Tensor> typed;
  for (const capture::Tensor& tensor : given) {
    const capture::Block* block = tensor.dtype ? nullptr : memory.block_at(tensor.address);
    if (tensor.dtype || (block != nullptr && block->tensor)) typed.push_back(tensor.dtype ? tensor : *block->tensor);
  }
  return typed;
}

void Decisions::add(Range range) {
  constexpr std::size_t kMostRanges = 256;
  const auto joins = [&](const Range& old) {
    return old.seen == range.seen && old.start <= range.end && range.start <= old.end;
  };
  if (const auto old = std::ranges::find_if(ranges_, joins); old != ranges_.end()) {
    *old = {std::min(old->start, range.start), std::max(old->end, range.end), range.seen};
    return;
  }
  if (ranges_.size() == kMostRanges) ranges_.erase(ranges_.begin());
  ranges_.push_back(std::move(range));
}

void Decisions::clear(std::uint64_t address, std::uint64_t size) {
  std::erase_if(ranges_, [&](const Range& range) { return range.start >= address && range.end <= address + size; });
}

void Decisions::clear(std::span<const capture::Tensor> given) {
  for (const capture::Tensor& tensor : given) clear(tensor.address, tensor.span());
}

Decisions::Seen Decisions::cause_of(std::uint64_t address, std::uint64_t size) const {
  for (const Range& range : ranges_)
    if (range.start < address + size && address < range.end) return range.seen;
  return nullptr;
}

// The same rows, if both have as many. Otherwise all of it.
Decisions::Range Decisions::rows_of(const capture::Tensor& to, const capture::Tensor& from, const Range& range) {
  const auto first = from.index_at(range.start);
  const auto last = from.index_at(range.end - 1);
  if (!first || !last || first->empty() || from.strides[0] != std::ranges::max(from.strides) || to.shape.empty() ||
      to.shape[0] != from.shape[0] || !to.is_row_major())
    return {to.address, to.address + to.span(), range.seen};
  const std::uint64_t row = to.span() / to.shape[0];
  return {to.address + first->front() * row, to.address + (last->front() + 1) * row, range.seen};
}

void Decisions::decide(std::span<const capture::Tensor> given, const capture::Tensor& input, probe::NanCount count,
                       const Seen& seen) {
  for (const capture::Tensor& result : given)
    if (!probe::has_floats(result)) add(rows_of(result, input, {count.first, count.last + 1, seen}));
}

void Decisions::copy(const capture::Call& call) {
  const std::uint64_t size = call.size.value();
  std::vector<Range> copied;
  for (const auto& [start, end, seen] : ranges_) {
    if (!call.source || start >= *call.source + size || end <= *call.source) continue;
    const std::uint64_t shift = call.address.value() - *call.source;
    copied.push_back({std::max(start, *call.source) + shift, std::min(end, *call.source + size) + shift, seen});
  }
  clear(call.address.value(), size);
  for (Range& range : copied) add(std::move(range));
}

// Nothing says which of them it writes. With more than one other tensor of floats, as in an embedding, it has gone on
// to new work; with one, it is a cast or a sum.
void Decisions::spread(std::span<const capture::Tensor> given) {
  std::vector<std::pair<const capture::Tensor*, Range>> decided;
  std::vector<const capture::Tensor*> others;
  for (const capture::Tensor& tensor : given) {
    const std::uint64_t end = tensor.address + tensor.span();
    for (const Range& range : ranges_)
      if (range.start < end && tensor.address < range.end)
        decided.emplace_back(&tensor,
                             Range{std::max(range.start, tensor.address), std::min(range.end, end), range.seen});
    if (decided.empty() || decided.back().first != &tensor) others.push_back(&tensor);
  }
  const auto has_floats = [](const capture::Tensor* tensor) { return probe::has_floats(*tensor); };
  if (std::ranges::count_if(others, has_floats) > 1) std::erase_if(others, has_floats);
  for (const auto& [from, range] : decided)
    for (const capture::Tensor* to : others) add(rows_of(*to, *from, range));
}

void Decisions::follow(const capture::Record& record, const capture::MemoryState& memory) {
  if (is_empty()) return;
  if (const auto* block = std::get_if<capture::Block>(&record))
    std::erase_if(ranges_,
                  [&](const Range& range) { return range.start < block->end() && block->address < range.end; });
  if (const auto* launch = std::get_if<capture::Launch>(&record)) spread(typed_tensors(launch->tensors, memory));
  if (const auto* call = std::get_if<capture::Call>(&record); call != nullptr && is_copy(*call))
    if (memory.holding(call->address.value()) != nullptr) copy(*call);
}

}  // namespace reprise::interpose
