#include "diff/runs/launch_pair.hpp"

#include <ranges>

namespace reprise::diff {
namespace {

using capture::Allocation;
using capture::ArgumentPointer;

bool are_alike(const Allocation& first, const Allocation& second) {
  return first.size == second.size && first.kind == second.kind &&
         (first.name == second.name || stable_symbol(first.name) == stable_symbol(second.name));
}

std::uint64_t offset_of(const ArgumentPointer& pointer) { return pointer.value - pointer.allocation->address; }

}  // namespace

LaunchPair::LaunchPair(const LaunchBuffers& ours, const LaunchBuffers& theirs, Correspondence& known)
    : first{ours},
      second{theirs},
      known_{known},
      same_layout_{ours.cursor().memory().layout() == theirs.cursor().memory().layout()} {
  if (same_layout_ && !known.has_several_streams) return;
  pair_parts();
  const auto& parameters = first.cursor().process().kernel(first.cursor().launch()).parameters;
  for (const ArgumentPointer& our : first.pointers()) {
    const ArgumentPointer* their = twin(first, our);
    // A struct's padding may hold any old pointer.
    if (their == nullptr || parameters[our.argument].size != sizeof our.value) continue;
    auto& [forwards, backwards] = known.allocations;
    if (capture::is_part(our.allocation->id) || !are_alike(*our.allocation, *their->allocation) ||
        forwards.contains(our.allocation->id) || backwards.contains(their->allocation->id))
      continue;
    forwards[our.allocation->id] = their->allocation->id;
    backwards[their->allocation->id] = our.allocation->id;
  }
}

// A part serves one tensor after another, so only the latest launch that was given it tells.
void LaunchPair::pair_parts() {
  const auto is_given = [](const LaunchBuffers& side, const ArgumentPointer& pointer) {
    return capture::is_part(pointer.allocation->id) && !is_left_over(side.cursor(), pointer.value);
  };
  const auto is_changed = [](const LaunchBuffers& side, const ArgumentPointer& pointer) {
    return std::ranges::binary_search(side.cursor().after().chunks, pointer.allocation->id, {},
                                      &capture::ChunkChange::allocation);
  };
  // A struct's padding may hold a pointer to another of the launch's tensors, so those that agree have the last word.
  for (const bool must_agree : {false, true}) {
    for (const ArgumentPointer& our : first.pointers() | std::views::reverse) {
      const ArgumentPointer* their = twin(first, our);
      if (their == nullptr || !is_given(first, our) || !is_given(second, *their) ||
          !are_alike(*our.allocation, *their->allocation) ||
          (must_agree && is_changed(first, our) != is_changed(second, *their)))
        continue;
      known_.allocations[0][our.allocation->id] = their->allocation->id;
      known_.allocations[1][their->allocation->id] = our.allocation->id;
    }
  }
}

const ArgumentPointer* LaunchPair::twin(const LaunchBuffers& side, const ArgumentPointer& pointer) const {
  for (const ArgumentPointer& other : other_than(side).pointers())
    if (other.argument == pointer.argument && other.offset == pointer.offset) return &other;
  return nullptr;
}

std::optional<Buffer> LaunchPair::twin(const LaunchBuffers& side, const Buffer& buffer) const {
  if (buffer.pointer == nullptr) {
    const Allocation* allocation = counterpart(side, *buffer.allocation);
    if (allocation == nullptr || buffer.block == nullptr)
      return allocation ? std::optional{Buffer{allocation}} : std::nullopt;
    const std::uint64_t address = allocation->address + (buffer.start() - buffer.allocation->address);
    const Buffer other = other_than(side).buffer_at(*allocation, address);
    return other.pointer == nullptr && other.start() == address ? std::optional{other} : std::nullopt;
  }
  const ArgumentPointer* pointer = twin(side, *buffer.pointer);
  return pointer ? std::optional{other_than(side).buffer_of(*pointer)} : std::nullopt;
}

const Allocation* LaunchPair::counterpart(const LaunchBuffers& side, const Allocation& allocation) const {
  const capture::MemoryState& memory = other_than(side).cursor().memory();
  // Arguments are only a guide when the runs may have allocated differently: here, another is the wrong buffer.
  if (same_layout_ && !known_.has_several_streams) return memory.find(allocation.id);
  const auto fits = [&](const Allocation* other) { return other != nullptr && are_alike(*other, allocation); };
  const auto& learnt = known_.allocations.at(&side == &first ? 0 : 1);
  if (const auto found = learnt.find(allocation.id); found != learnt.end() && fits(memory.find(found->second)))
    return memory.find(found->second);
  for (const ArgumentPointer& pointer : side.pointers())
    if (const ArgumentPointer* other = pointer.allocation == &allocation ? twin(side, pointer) : nullptr)
      if (fits(other->allocation)) return other->allocation;
  for (const Allocation* other : {memory.find(allocation.id), memory.holding(allocation.address)})
    if (fits(other)) return other;
  for (const auto& [id, entry] : memory.entries())
    if (!allocation.name.empty() && fits(&entry.allocation)) return &entry.allocation;
  return nullptr;
}

bool LaunchPair::is_same_pointer(std::uint64_t ours, std::uint64_t theirs) const {
  const Allocation* our_target = first.cursor().memory().holding(ours);
  const Allocation* their_target = our_target ? second.cursor().memory().holding(theirs) : nullptr;
  return their_target != nullptr && ours - our_target->address == theirs - their_target->address &&
         counterpart(first, *our_target) == their_target;
}

void LaunchPair::equate_pointers(ByteView ours, Bytes& theirs) const {
  const auto [start, end] = first.cursor().memory().bounds();
  std::optional<std::vector<std::pair<const Allocation*, std::uint64_t>>> moves;
  const auto moved_with_argument = [&](std::uint64_t our_word, std::uint64_t their_word) {
    if (!moves) {
      moves.emplace();
      for (const ArgumentPointer& pointer : first.pointers())
        if (has_moved({pointer.allocation, &pointer}))
          moves->emplace_back(pointer.allocation, twin(first, pointer)->value - pointer.value);
    }
    return std::ranges::count(*moves, std::pair{first.cursor().memory().holding(our_word), their_word - our_word}) != 0;
  };
  for (std::size_t at = 0; at + 8 <= std::min(ours.size(), theirs.size()); at += 8) {
    std::uint64_t our_word = 0;
    std::memcpy(&our_word, &ours[at], sizeof our_word);
    if (our_word - start >= end - start) continue;
    if (const auto their_word = load<std::uint64_t>(theirs, at);
        is_same_pointer(our_word, their_word) || moved_with_argument(our_word, their_word))
      store(theirs, at, our_word);
  }
}

bool LaunchPair::addresses_differ() const {
  const auto differs = [&](const Allocation& ours) {
    const Allocation* theirs = counterpart(first, ours);
    return theirs == nullptr || theirs->address != ours.address;
  };
  return std::ranges::any_of(first.pointers(), [&](const ArgumentPointer& one) { return differs(*one.allocation); }) ||
         std::ranges::any_of(first.touched(),
                             [&](const auto& one) { return differs(*one.second[0].buffer.allocation); });
}

bool LaunchPair::has_moved(const Buffer& buffer) const {
  constexpr std::uint64_t kAllocatorsAlignment = 256;
  const ArgumentPointer* ours = buffer.pointer;
  const ArgumentPointer* theirs = ours ? twin(first, *ours) : nullptr;
  if (theirs == nullptr || (ours->value - theirs->value) % kAllocatorsAlignment != 0) return false;
  const Allocation* expected = counterpart(first, *ours->allocation);
  if (offset_of(*ours) != offset_of(*theirs)) return true;
  if (expected == theirs->allocation) return counterpart(second, *expected) != ours->allocation;
  if (first.cursor().memory().block_at(ours->value) != nullptr) return true;
  // Another whole allocation is the wrong buffer, unless those who read it go there too.
  return expected == nullptr || offset_of(*ours) != 0 || may_move() || known_.has_several_streams ||
         !known_.is_left_behind(ours->allocation->id, theirs->allocation->id);
}

}  // namespace reprise::diff
