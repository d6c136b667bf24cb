#include "image/instructions.hpp"

#include <bitset>
#include <set>

#include "image/cubin.hpp"

namespace reprise::image {

// An instruction has 16 bytes, of which the low 9 bits say what it does. nvdisasm gives these the same numbers from
// sm_75 to sm_120.
Instructions instructions_of(ByteView bytes, std::string_view symbol) {
  constexpr std::size_t kInstructionSize = 16;
  constexpr unsigned kEntryPoint = 0x10;  // in a symbol's st_other
  const Cubin cubin{bytes};
  std::set<std::size_t> other_kernels;
  for (const Cubin::Symbol& one : cubin.symbols())
    if (one.is_function() && (one.entry.st_other & kEntryPoint) != 0 && one.name != symbol)
      other_kernels.insert(one.entry.st_shndx);

  std::bitset<512> used;
  for (std::size_t index = 0; index < cubin.sections().size(); ++index) {
    if (!cubin.sections()[index].name.starts_with(".text.") || other_kernels.contains(index)) continue;
    const ByteView code = cubin.contents(cubin.sections()[index]);
    for (std::size_t at = 0; at + kInstructionSize <= code.size(); at += kInstructionSize)
      used.set(load<std::uint16_t>(code, at) % used.size());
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
          .releases_dependents = used[0x2d]};
}

}  // namespace reprise::image
