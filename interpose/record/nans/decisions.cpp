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

void Decisions::decide(std::span<const capture::Tensor> given, const capture::Tensor& input, probe::NanCount count,
                       const Seen& seen) {
  const auto first = input.index_at(count.first);
  const auto last = input.index_at(count.last);
  const bool has_rows = first && last && !first->empty() && input.strides[0] == std::ranges::max(input.strides);
  for (const capture::Tensor& result : given) {
    if (probe::has_floats(result)) continue;
    if (has_rows && !result.shape.empty() && result.shape[0] == input.shape[0] && result.is_row_major()) {
      const std::uint64_t row = result.span() / result.shape[0];
      add({result.address + first->front() * row, result.address + (last->front() + 1) * row, seen});
    } else {
      add({result.address, result.address + result.span(), seen});
    }
  }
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

// Nothing says which of them it writes.
void Decisions::spread(std::span<const capture::Tensor> given) {
  Seen seen;
  for (const capture::Tensor& tensor : given)
    if (!seen && !probe::has_floats(tensor)) seen = cause_of(tensor.address, tensor.span());
  for (const capture::Tensor& tensor : given)
    if (seen && !probe::has_floats(tensor) && !cause_of(tensor.address, tensor.span()))
      add({tensor.address, tensor.address + tensor.span(), seen});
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
