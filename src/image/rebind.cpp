#include "image/rebind.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "image/cubin.hpp"
#include "image/variables.hpp"

namespace reprise::image {
namespace {

// The same from sm_75 to sm_120. The 32-bit ones are an instruction's immediate operand, four bytes into it.
constexpr std::uint32_t kAddress64 = 2;
constexpr std::uint32_t kGenericAddress64 = 4;
constexpr std::uint32_t kLow32 = 0x38;
constexpr std::uint32_t kHigh32 = 0x39;
constexpr std::array<std::uint32_t, 4> kWholeAddresses{kAddress64, kGenericAddress64, 0x10001,
                                                       0x10002};  // Mercury's too

// Mercury's code is packed in a way that is not documented.
bool is_in_mercury_code(const Cubin& cubin, const Cubin::Relocation& relocation) {
  return cubin.sections()[relocation.target].name.starts_with(".nv.capmerc");
}

void patch(std::span<std::byte> section, const Cubin::Relocation& relocation, std::uint64_t address) {
  const std::uint64_t value = address + relocation.addend;
  if (std::ranges::count(kWholeAddresses, relocation.type) != 0) {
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
  std::vector<Cubin::Relocation> relocations = view.relocations();
  std::ranges::copy(view.mercury_relocations(), std::back_inserter(relocations));
  for (const Cubin::Relocation& relocation : relocations) {
    Bytes& table = kept[relocation.table];
    const auto address = addresses.find(relocation.symbol->name);
    if (relocation.symbol->space == Cubin::Space::global && address != addresses.end() &&
        !is_in_mercury_code(view, relocation)) {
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
  for (const Cubin::Relocation& relocation : view.mercury_relocations())
    hazards.variables_in_mercury_code |= relocation.symbol->space == Cubin::Space::global &&
                                         !is_literal(relocation.symbol->name) && is_in_mercury_code(view, relocation);
  return hazards;
}

}  // namespace reprise::image
