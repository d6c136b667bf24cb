// The kernels that work on traces and on copies of memory. The stand-in driver compiles this file too, as host code.

#include "spans.cuh"
#include "tensor_map.cuh"

namespace reprise::trace {

extern "C" __global__ void reprise_write_spans(SpanParameters parameters) { work_on_spans<false>(parameters); }

extern "C" __global__ void reprise_compare_spans(SpanParameters parameters) { work_on_spans<true>(parameters); }

extern "C" __global__ void reprise_mark_boxes(State* state, unsigned watches) {
  constexpr unsigned kMapSize = 128;
  for (unsigned index = blockIdx.x; index < state->box_count && index < kMostBoxes; index += gridDim.x) {
    const Box& box = state->boxes[index];
    const auto read = [&](Word address, Word size) {
      Event event = box.event;
      event.address = address;
      if (watches != 0) watch(*state, event, size);
      // A box is listed once, whichever blocks load it.
      if (watches == 0 || is_of_marked_block(*state, event)) mark_range(*state, address, size, event.flags, kAnyBlock);
    };
    if (threadIdx.x == 0) read(box.event.address, kMapSize);
    if (!each_row(box, threadIdx.x, blockDim.x, read)) state->has_unknown_box = 1;
  }
}

// In any order. It counts those that find no room too.
extern "C" __global__ void reprise_list_steps(State* state, Step* steps, unsigned room) {
  const auto add = [&](Word key, Word mask) {
    if (*static_cast<volatile unsigned*>(&state->step_count) > room) return;
    if (const unsigned index = atomicAdd(&state->step_count, 1U); index < room) steps[index] = {key, mask};
  };
  unsigned halves = 0;
  unsigned doubted = 0;
  for (unsigned part = blockIdx.x; part < state->used_count * kPartsOfSpan; part += gridDim.x) {
    const unsigned slot = state->used[part / kPartsOfSpan];
    const Word* lines = planes_of(*state, slot);
    const unsigned end = (part % kPartsOfSpan + 1) * (kLinesInPage / kPartsOfSpan);
    for (unsigned line = end - kLinesInPage / kPartsOfSpan + threadIdx.x; line < end; line += blockDim.x) {
      for (unsigned half = 0; half < 2; ++half)
        if ((marks_of_half(lines + line, half, kReads) | marks_of_half(lines + line, half, kWrites)) != 0)
          halves |= 1U << half;
      doubted |= doubted_bits_of(lines + line);
      for (unsigned set = 0; set < kSets; ++set) {
        const Word first_key = Word{set} << kSetShift | (state->pages[slot] - 1) * kLinesInPage << 1;
        const Word mask = mask_of(lines + line, set, state->split_bit);
        if (mask != (line == 0 ? 0 : mask_of(lines + line - 1, set, state->split_bit)))
          add(first_key + Word{2} * line + 1, mask);
        if (mask != 0 && line + 1 == kLinesInPage) add(first_key + Word{2} * kLinesInPage, 0);
      }
    }
  }
  if ((state->marked_halves & halves) != halves) atomicOr(&state->marked_halves, halves);
  if ((state->doubted_bits & doubted) != doubted) atomicOr(&state->doubted_bits, doubted);
}

extern "C" __global__ void reprise_clear_marks(State* state) {
  constexpr unsigned kWordsInPart = kPlanes * kLinesInPage / kPartsOfSpan;
  for (unsigned part = blockIdx.x; part < state->used_count * kPartsOfSpan; part += gridDim.x) {
    const unsigned slot = state->used[part / kPartsOfSpan];
    Word* words = planes_of(*state, slot) + Word{part % kPartsOfSpan} * kWordsInPart;
    for (unsigned at = threadIdx.x; at < kWordsInPart; at += blockDim.x) words[at] = 0;
    state->pages[slot] = 0;
  }
}

}  // namespace reprise::trace
