#include "record/tensors/operator_tensors.hpp"

#include <algorithm>

namespace reprise::interpose::operator_tensors {
namespace {

using torch_tensors::View;

constexpr std::size_t kMostAllocated = 1 << 16;

// Operators may run as a thread ends, after its other variables are gone.
constinit thread_local bool has_ended = false;
// Apart from the rest, whose first use on a thread takes the loader's lock.
constinit thread_local std::size_t depth = 0;

struct OpenOperands {
  OpenOperands() = default;
  OpenOperands(OpenOperands&&) = delete;
  ~OpenOperands() { has_ended = true; }

  struct Start {
    std::size_t inputs;
    std::size_t allocated;
  };
  std::array<Start, 64> starts{};  // more than torch_operators follows
  std::vector<View> inputs;
  std::vector<SharedBlock> allocated;
};
thread_local OpenOperands operands;

// A result that covers less of the block than an earlier one is only a part of it.
void describe(LiveBlock& block, std::span<const View> outputs, bool is_nested) {
  const auto output = std::ranges::find(outputs, block.facts.address, &View::storage);
  const std::optional<capture::Tensor> known = block.tensor();
  if (output != outputs.end() && output->address + output->span <= block.end()) {
    if (!known || output->span >= known->span()) block.set_tensor(output->tensor());
  } else if (!is_nested && known && known->dtype == numeric::ElementType::u8) {
    block.set_tensor({});  // a workspace, which may hold anything
  }
}

}  // namespace

void enter(torch_tensors::Values inputs) noexcept try {
  if (has_ended) return;
  OpenOperands& own = operands;
  own.starts.at(depth++) = {own.inputs.size(), own.allocated.size()};
  add_views(inputs, own.inputs);
} catch (const std::bad_alloc&) {
  // Its launches then know fewer tensors.
}

void leave(torch_tensors::Values outputs, bool is_nested) noexcept {
  if (!is_inside()) return;
  OpenOperands& own = operands;
  const auto [inputs, allocated] = own.starts.at(--depth);
  own.inputs.resize(inputs);
  const auto blocks = std::span{own.allocated}.subspan(allocated);
  try {
    if (!blocks.empty()) add_views(outputs, own.inputs);
    for (const SharedBlock& block : blocks)
      if (block->is_awaited)
        describe(*block, std::span{own.inputs}.subspan(block->is_live ? inputs : own.inputs.size()), is_nested);
  } catch (const std::bad_alloc&) {
    // The same.
  }
  own.inputs.resize(inputs);
  if (!is_nested)
    for (const SharedBlock& block : blocks) block->is_awaited = false;
  if (depth == 0) own.allocated.clear();
}

bool is_inside() { return !has_ended && depth != 0; }

void note_allocated(const SharedBlock& block) {
  if (!is_inside() || operands.allocated.size() == kMostAllocated) return;
  operands.allocated.push_back(block);
  block->is_awaited = true;
}

void stop_awaiting() {
  for (const SharedBlock& block : of_all().allocated)
    if (block->is_logged) block->is_awaited = false;
}

Operands of_all() { return is_inside() ? Operands{operands.inputs, operands.allocated} : Operands{}; }

Operands of_outermost() {
  const Operands all = of_all();
  return {is_inside() && depth > 1 ? all.inputs.first(operands.starts.at(1).inputs) : all.inputs, all.allocated};
}

Operands of_innermost() {
  if (!is_inside()) return {};
  const auto [inputs, allocated] = operands.starts.at(depth - 1);
  return {of_all().inputs.subspan(inputs), of_all().allocated.subspan(allocated)};
}

}  // namespace reprise::interpose::operator_tensors
