#include "image/line_table.hpp"

#include <elfutils/libdw.h>

#include <algorithm>
#include <memory>

#include "base/libdw.hpp"
#include "image/cubin.hpp"

namespace reprise::image {
namespace {

// Each function's rows start at address 0 until they are relocated. This gives each section a range of its own.
std::uint64_t address_in(std::uint64_t section, std::uint64_t offset) { return (section << 32) + offset; }

Bytes with_relocated_lines(const Cubin& cubin, ByteView bytes) {
  Bytes relocated = copy_of(bytes);
  for (const Cubin::Relocation& one : cubin.relocations_of(".debug_line")) {
    const std::uint64_t at = cubin.sections()[one.target].header.sh_offset + one.offset;
    const std::uint64_t addend = one.addend_in_place ? load<std::uint64_t>(bytes, at) : one.addend;
    store(relocated, at, address_in(one.symbol->entry.st_shndx, one.symbol->entry.st_value + addend));
  }
  return relocated;
}

bool is_of_library(std::string_view file) {
  return std::ranges::any_of(
      std::array{"-packages/", "/targets/", "/include/crt/", "/include/cccl/", "/cuda/include/", "/usr/include/"},
      [&](const char* part) { return file.find(part) != std::string_view::npos; });
}

SourceLine line_of_user(Dwarf_Lines* rows, Dwarf_Line* row) {
  constexpr int kDeepestInlining = 64;
  std::optional<SourceLine> innermost;
  for (int depth = 0; row != nullptr && depth < kDeepestInlining; ++depth) {
    int number = 0;
    REPRISE_DW(dwarf_lineno)(row, &number);
    const char* file = REPRISE_DW(dwarf_linesrc)(row, nullptr, nullptr);
    SourceLine line{file != nullptr ? file : "", static_cast<std::uint32_t>(number)};
    if (!is_of_library(line.file)) return line;
    if (!innermost) innermost = std::move(line);
    const auto caller_of = REPRISE_DW(dwarf_linecontext);  // from elfutils 0.186 on
    row = caller_of != nullptr ? caller_of(rows, row) : nullptr;
  }
  return innermost.value();
}

}  // namespace

std::optional<SourceLine> source_line(ByteView bytes, std::string_view symbol, std::uint64_t offset) {
  const Cubin cubin{bytes};
  const auto text = std::ranges::find(cubin.sections(), ".text." + std::string{symbol}, &Cubin::Section::name);
  if (text == cubin.sections().end() || offset >= text->header.sh_size || libdw() == nullptr) return std::nullopt;
  const std::uint64_t wanted = address_in(text - cubin.sections().begin(), offset);

  Bytes image = with_relocated_lines(cubin, bytes);
  REPRISE_DW(elf_version)(EV_CURRENT);
  const std::unique_ptr<Elf, decltype(&elf_end)> elf{
      REPRISE_DW(elf_memory)(reinterpret_cast<char*>(image.data()), image.size()), REPRISE_DW(elf_end)};
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf{
      REPRISE_DW(dwarf_begin_elf)(elf.get(), DWARF_C_READ, nullptr), REPRISE_DW(dwarf_end)};
  Dwarf_Addr nearest = wanted - offset;
  std::pair<Dwarf_Lines*, Dwarf_Line*> found{};
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* rows = nullptr;
  std::size_t count = 0;
  const auto next_rows = REPRISE_DW(dwarf_next_lines);
  const auto row_at = REPRISE_DW(dwarf_onesrcline);
  const auto address_of = REPRISE_DW(dwarf_lineaddr);
  for (Dwarf_Off at = 0; dwarf && next_rows(dwarf.get(), at, &at, &unit, nullptr, nullptr, &rows, &count) == 0;) {
    for (std::size_t i = 0; i < count; ++i) {
      Dwarf_Addr address = 0;
      address_of(row_at(rows, i), &address);
      if (address >= nearest && address <= wanted) nearest = address, found = {rows, row_at(rows, i)};
    }
  }
  if (found.second == nullptr) return std::nullopt;
  const SourceLine line = line_of_user(found.first, found.second);
  return line.line != 0 && !line.file.empty() ? std::optional{line} : std::nullopt;
}

}  // namespace reprise::image
