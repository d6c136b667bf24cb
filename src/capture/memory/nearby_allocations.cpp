#include "capture/memory/nearby_allocations.hpp"

#include <list>
#include <set>

#include "capture/memory/arguments.hpp"
#include "image/kernel_name.hpp"

namespace reprise::capture {

Neighbours neighbours_of(const MemoryState& memory, std::uint64_t address) {
  Neighbours nearest;
  for (const auto& [id, entry] : memory.entries()) {
    const Allocation& allocation = entry.allocation;
    const bool is_below = allocation.address <= address;
    const Allocation*& side = is_below ? nearest.below : nearest.above;
    if (side == nullptr || (allocation.address > side->address) == is_below) side = &allocation;
  }
  if (nearest.below != nullptr) nearest.past_below = address - nearest.below->address - nearest.below->size;
  if (nearest.above != nullptr) nearest.before_above = nearest.above->address - address;
  return nearest;
}

std::map<std::uint64_t, FreedAllocation> last_freed_at(const Cursor& cursor,
                                                       const std::vector<std::uint64_t>& addresses) {
  std::map<std::uint64_t, FreedAllocation> freed;
  std::map<std::uint32_t, Allocation> holders;
  std::set<std::uint64_t> since_last_launch;
  for (JournalReader journal = cursor.process().journal(); !addresses.empty() && journal.offset() <= cursor.line();) {
    const auto record = journal.next();
    if (!record) break;
    if (const auto* allocation = std::get_if<Allocation>(&*record))
      if (std::ranges::any_of(addresses, [&](std::uint64_t address) { return allocation->holds(address); }))
        holders[allocation->id] = *allocation;
    if (const auto* free = std::get_if<Free>(&*record); free != nullptr && holders.contains(free->id)) {
      for (const std::uint64_t address : addresses) {
        if (free->divided || !holders[free->id].holds(address)) continue;
        freed[address] = {
            holders[free->id], {}, free->next_launch.value_or(cursor.launch().number), free->stack, free->site};
        since_last_launch.insert(address);
      }
      holders.erase(free->id);
    }
    // A call is logged once it has returned, so after what it freed.
    const auto* call = std::get_if<Call>(&*record);
    for (const std::uint64_t address : since_last_launch) {
      FreedAllocation& last = freed[address];
      if (call != nullptr && last.call.empty() && call->address == last.allocation.address) last.call = call->name;
    }
    if (std::holds_alternative<Launch>(*record)) since_last_launch.clear();
  }
  return freed;
}

std::vector<BlockLife> blocks_that_held(const Cursor& cursor, std::uint64_t address) {
  constexpr std::size_t kMostBlocks = 3;
  std::list<BlockLife> lives;
  for (JournalReader journal = cursor.process().journal(); journal.offset() <= cursor.line();) {
    const auto record = journal.next();
    if (!record) break;
    if (const auto* block = std::get_if<Block>(&*record); block != nullptr && block->holds(address)) {
      const auto known = std::ranges::find(lives, block->id, [](const BlockLife& life) { return life.block.id; });
      known == lives.end() ? lives.push_front({*block}) : lives.splice(lives.begin(), lives, known);
      lives.resize(std::min(lives.size(), kMostBlocks));
    }
    const auto* free = std::get_if<BlockFree>(&*record);
    if (free != nullptr && !lives.empty() && lives.front().block.address == free->address && !lives.front().free)
      lives.front().free = *free;
  }
  return {lives.begin(), lives.end()};
}

std::vector<std::pair<std::uint32_t, std::uint64_t>> invalid_pointers(const MemoryState& memory, ByteView argument) {
  constexpr std::uint64_t kSmall = 1 << 14;
  std::vector<std::pair<std::uint32_t, std::uint64_t>> words;
  for (std::uint32_t at = 0; at + 8 <= argument.size(); at += 8) {
    const auto value = load<std::uint64_t>(argument, at);
    const std::uint64_t high = value >> 32;
    const std::uint64_t low = value & UINT32_MAX;
    const bool is_two_sizes = high < kSmall && low != 0 && low < kSmall;
    if (high != 0 && value < std::uint64_t{1} << 47 && !is_two_sizes && !memory.holding(value))
      words.emplace_back(at, value);
  }
  return words;
}

std::vector<std::uint32_t> invalid_arguments(const Kernel& kernel, const Launch& launch, const MemoryState& memory) {
  std::vector<std::uint32_t> arguments;
  for (std::uint32_t argument = 0; argument < kernel.parameters.size(); ++argument) {
    const ByteView bytes = argument_bytes(launch, kernel.parameters[argument]);
    if (bytes.size() != sizeof(void*) || invalid_pointers(memory, bytes).empty()) continue;
    const std::vector<std::string> types = parameter_types(kernel.symbol);
    if (types.size() != kernel.parameters.size() || types[argument].find('*') != std::string::npos)
      arguments.push_back(argument);
  }
  return arguments;
}

std::vector<InvalidPointer> invalid_pointers(const Cursor& cursor) {
  constexpr std::uint64_t kNear = 2 << 20;
  const Kernel& kernel = cursor.kernel();
  const std::vector<std::uint32_t> pointers = invalid_arguments(kernel, cursor.launch(), cursor.memory());
  std::vector<InvalidPointer> words;
  std::vector<std::uint64_t> addresses;
  for (std::uint32_t argument = 0; argument < kernel.parameters.size(); ++argument) {
    for (const auto& [at, address] :
         invalid_pointers(cursor.memory(), argument_bytes(cursor.launch(), kernel.parameters[argument]))) {
      words.push_back({argument, at, address, std::ranges::count(pointers, argument) != 0});
      addresses.push_back(address);
    }
  }
  const auto freed = last_freed_at(cursor, addresses);
  for (InvalidPointer& word : words) {
    const auto [below, above, past, before] = neighbours_of(cursor.memory(), word.address);
    word.is_likely = word.is_pointer || freed.contains(word.address) ||
                     (past < kNear && !is_host_writable(below->kind)) ||
                     (before < kNear && !is_host_writable(above->kind));
  }
  return words;
}

}  // namespace reprise::capture
