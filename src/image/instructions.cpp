#include "image/instructions.hpp"

#include <bitset>
#include <set>

#include "image/cubin.hpp"

namespace reprise::image {
namespace {

// A plain load may return an old value for ever, so no thread can wait with one.
bool is_plain_load(std::uint64_t high_word, std::uint32_t architecture) {
  const unsigned ordering = high_word >> 13 & 0xf;
  return architecture < 80 ? ordering < 0b1000 : ordering == 0 || ordering == 0b0100;
}

}  // namespace

// An instruction has 16 bytes, of which the low 9 bits say what it does. nvdisasm gives these the same numbers from
// sm_75 to sm_120.
Instructions instructions_of(ByteView bytes, std::string_view symbol) {
  constexpr std::size_t kInstructionSize = 16;
  constexpr unsigned kEntryPoint = 0x10;  // in a symbol's st_other
  constexpr unsigned kRelease = 0x2d;
  constexpr unsigned kWait = 0x2e;
  const Cubin cubin{bytes};
  std::set<std::size_t> other_kernels;
  for (const Cubin::Symbol& one : cubin.symbols())
    if (one.is_function() && (one.entry.st_other & kEntryPoint) != 0 && one.name != symbol)
      other_kernels.insert(one.entry.st_shndx);

  std::bitset<512> used;
  bool has_ordered_loads = false;
  bool releases_first = false;
  for (std::size_t index = 0; index < cubin.sections().size(); ++index) {
    if (!cubin.sections()[index].name.starts_with(".text.") || other_kernels.contains(index)) continue;
    const ByteView code = cubin.contents(cubin.sections()[index]);
    for (std::size_t at = 0; at + kInstructionSize <= code.size(); at += kInstructionSize) {
      const std::size_t operation = load<std::uint16_t>(code, at) % used.size();
      used.set(operation);
      releases_first |= operation == kRelease && !used[kWait];
      if (operation == 0x180 || operation == 0x181)
        has_ordered_loads |= !is_plain_load(load<std::uint64_t>(code, at + 8), cubin.architecture());
    }
  }
  const auto any_in = [&](std::size_t first, std::size_t last) {
    return (used >> first << (used.size() - 1 - (last - first))).any();
  };
  return {.copies_async = used[0x1ae],
          .loads_by_tma = used[0x1b4],
          .stores_by_tma = used[0x1b5],
          .reduces_by_tma = used[0x1b6],
          .reads_textures = any_in(0x160, 0x16d) || any_in(0x193, 0x1a0),
          .writes_surfaces = any_in(0x193, 0x196) || any_in(0x19b, 0x1a0),
          .releases_dependents = used[kRelease],
          .waits_first = used[kWait] && !releases_first,
          .orders_blocks = has_ordered_loads || used[0x192] || used[0x1c7],
          .has_atomics = any_in(0x18a, 0x18e) || any_in(0x1a3, 0x1a3) || any_in(0x1a6, 0x1a9)};
}

}  // namespace reprise::image
