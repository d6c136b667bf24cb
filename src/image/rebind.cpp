#include "image/rebind.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "image/cubin.hpp"

namespace reprise::image {
namespace {

// Seen in sm_90 cubins. The 32-bit ones are an instruction's immediate operand, four bytes into it.
constexpr std::uint32_t kAddress64 = 2;
constexpr std::uint32_t kGenericAddress64 = 4;
constexpr std::uint32_t kLow32 = 0x38;
constexpr std::uint32_t kHigh32 = 0x39;

void patch(std::span<std::byte> section, const Cubin::Relocation& relocation, std::uint64_t address) {
  const std::uint64_t value = address + relocation.addend;
  if (relocation.type == kAddress64 || relocation.type == kGenericAddress64) {
    const std::uint64_t in_place = relocation.addend_in_place ? load<std::uint64_t>(section, relocation.offset) : 0;
    store(section, relocation.offset, value + in_place);
  } else if (relocation.type == kLow32 || relocation.type == kHigh32) {
    store(section, relocation.offset + 4, static_cast<std::uint32_t>(relocation.type == kLow32 ? value : value >> 32));
  } else {
    fail("its code refers to the variable {} through relocation type {:#x}, which reprise does not know",
         relocation.symbol->name, relocation.type);
  }
}

}  // namespace

void rebind(Bytes& cubin, const VariableAddresses& addresses) {
  const Bytes original = cubin;
  const Cubin view{original};
  const auto writable = [&](std::uint32_t section) {
    const ByteView contents = view.contents(view.sections()[section]);
    return std::span{cubin}.subspan(contents.data() - original.data(), contents.size());
  };

  std::map<std::uint32_t, Bytes> kept;
  for (const Cubin::Relocation& relocation : view.relocations()) {
    Bytes& table = kept[relocation.table];
    const auto address = addresses.find(relocation.symbol->name);
    if (relocation.symbol->space == Cubin::Space::global && address != addresses.end()) {
      patch(writable(relocation.target), relocation, address->second);
    } else {
      append(table, relocation.entry);
    }
  }
  for (const auto& [table, entries] : kept) {
    std::ranges::copy(entries, writable(table).begin());
    store(cubin, view.sections()[table].header_offset + offsetof(Elf64_Shdr, sh_size), Elf64_Xword{entries.size()});
  }
}

Hazards hazards_of(ByteView cubin) {
  const Cubin view{cubin};
  Hazards hazards;
  for (const Cubin::Symbol& symbol : view.symbols())
    hazards.device_heap |= symbol.entry.st_shndx == SHN_UNDEF && symbol.name == "malloc";
  for (const Cubin::Relocation& relocation : view.relocations()) {
    // A function takes its own address to make the return address of each call.
    const Cubin::Symbol& symbol = *relocation.symbol;
    hazards.function_addresses_in_code |= symbol.is_function() && relocation.type == kLow32 &&
                                          symbol.entry.st_shndx != SHN_UNDEF &&
                                          symbol.entry.st_shndx != relocation.target;
  }
  // From sm_100 on, a cubin also holds a second form of its code, with relocations of its own.
  for (const Cubin::Section& section : view.sections())
    hazards.unknown_relocation_tables |=
        section.name.starts_with(".nv.merc.rela.nv.constant.pic") || section.name.starts_with(".nv.merc.rela.text");
  return hazards;
}

}  // namespace reprise::image
