#pragma once

// What the PyTorch operators that the calling thread is in were given, and what they have allocated.

#include "record/tensors/live_block.hpp"
#include "record/tensors/torch_tensors.hpp"

namespace reprise::interpose::operator_tensors {

// Neither throws. An operator that is nested in an aten one leaves the last word on its blocks to that one.
void enter(torch_tensors::Values inputs) noexcept;
void leave(torch_tensors::Values outputs, bool is_nested) noexcept;

bool is_inside();
void note_allocated(const SharedBlock& block);
// The thread is about to wait for the journal, so the journal must not wait for its operators.
void stop_awaiting();

struct Operands {
  std::span<const torch_tensors::View> inputs;  // the outermost operator's first
  std::span<const SharedBlock> allocated;
};
Operands of_all();
Operands of_outermost();
Operands of_innermost();

}  // namespace reprise::interpose::operator_tensors
