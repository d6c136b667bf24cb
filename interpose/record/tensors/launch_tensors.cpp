#include "record/tensors/launch_tensors.hpp"

#include <algorithm>

#include "capture/memory/arguments.hpp"
#include "record/tensors/operator_tensors.hpp"

namespace reprise::interpose {
namespace {

using operator_tensors::Operands;
using torch_tensors::View;

// The one that starts at the pointer, or else one around it. An operator on lists has hundreds, in the order of its
// pointers, so the one after the `last` is tried first.
const View* input_at(const Operands& operands, const LiveBlock& block, std::uint64_t pointer, const View* last) {
  if (const View* next = last != nullptr && last->is_in_list && last != &operands.inputs.back() ? last + 1 : nullptr;
      next != nullptr && next->address == pointer && next->storage == pointer && next->span == block.facts.size &&
      block.facts.address == pointer)
    return next;
  const View* around = nullptr;
  for (const View& view : operands.inputs) {
    if (view.storage != block.facts.address || view.address + view.span > block.end()) continue;
    if (view.address == pointer) return &view;
    if (around == nullptr || (pointer - view.address < view.span && pointer - around->address >= around->span))
      around = &view;
  }
  return around;
}

void add_near(BlockTable& table, LaunchTensors& tensors) {
  constexpr std::size_t kMostAllocated = 16;  // an operator on lists spreads its tensors over several launches
  const auto add = [&](const SharedBlock& block) {
    if (block && block->is_live && std::ranges::count(tensors.given, block, &LaunchTensors::Given::block) == 0)
      tensors.near.push_back(block);
  };
  const Operands operands = operator_tensors::of_innermost();
  for (const View& view : operands.inputs)
    if (!view.is_in_list) add(table.holding(view.storage));
  if (operands.allocated.size() <= kMostAllocated) std::ranges::for_each(operands.allocated, add);
}

}  // namespace

LaunchTensors find_tensors(BlockTable& table, std::span<const capture::Parameter> parameters, ByteView arguments,
                           std::span<const View> passed) {
  Operands operands = operator_tensors::of_all();
  if (!passed.empty()) operands.inputs = passed;
  LaunchTensors tensors;
  const View* last = nullptr;
  for (const auto [start, size] : parameters) {
    const ByteView bytes = arguments.subspan(std::min<std::size_t>(start, arguments.size()));
    const bool is_struct = size != sizeof(void*);
    const auto add_given = [&](std::size_t /*offset*/, std::uint64_t pointer) {
      const SharedBlock block = table.holding(pointer);
      if (!block) return;
      const View* input = last = input_at(operands, *block, pointer, last);
      // A struct's padding may hold any old pointer.
      if (is_struct && operator_tensors::is_inside() && input == nullptr &&
          std::ranges::count(operands.allocated, block) == 0)
        return;
      // For a result, what the outermost operator returns says more than what it passes to those inside.
      capture::Tensor view = input == nullptr || block->is_awaited         ? capture::Tensor{block->facts.address}
                             : !block->facts.is_early && block->is(*input) ? capture::Tensor{input->address}
                                                                           : input->tensor();
      if (block->facts.is_early && !view.dtype) view = block->tensor().value_or(view);
      if (block->facts.is_early && view.span() == block->facts.size) block->set_tensor(view);
      if (std::ranges::count(tensors.given, view, &LaunchTensors::Given::view) == 0)
        tensors.given.push_back({block, std::move(view)});
    };
    capture::each_possible_pointer(bytes.first(std::min<std::size_t>(size, bytes.size())), add_given, table.extent());
  }
  add_near(table, tensors);
  return tensors;
}

std::optional<capture::Tensor> permuted_input_at(std::uint64_t address) {
  const auto inputs = operator_tensors::of_all().inputs;
  const auto input = std::ranges::find(inputs, address, &View::address);
  return input != inputs.end() && !input->tensor().is_row_major() ? std::optional{input->tensor()} : std::nullopt;
}

}  // namespace reprise::interpose
