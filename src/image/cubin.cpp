#include "image/cubin.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace reprise::image {
namespace {

constexpr std::uint32_t kMercuryRelocations = SHT_LOPROC + 0x82;
constexpr std::uint32_t kMercurySymbols = SHT_LOPROC + 0x85;

std::vector<Cubin::Section> read_sections(ByteView bytes) {
  const auto header = load<Elf64_Ehdr>(bytes);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) fail("the cubin is not a 64-bit ELF file");
  // With 65,280 sections or more, the first one holds the count.
  const std::uint64_t count =
      header.e_shnum != 0 || header.e_shoff == 0 ? header.e_shnum : load<Elf64_Shdr>(bytes, header.e_shoff).sh_size;
  std::vector<Cubin::Section> sections;
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t offset = header.e_shoff + i * sizeof(Elf64_Shdr);
    sections.push_back({{}, load<Elf64_Shdr>(bytes, offset), offset});
  }
  return sections;
}

}  // namespace

bool is_cubin(ByteView image) { return text_of(image).starts_with(ELFMAG); }

std::uint64_t cubin_size(ByteView image) {
  const auto header = load<Elf64_Ehdr>(image);
  std::uint64_t size = header.e_phoff + std::uint64_t{header.e_phnum} * header.e_phentsize;
  const auto sections = read_sections(image);
  size = std::max(size, header.e_shoff + sections.size() * sizeof(Elf64_Shdr));
  // The tables come last in what NVIDIA's tools write. In a relocatable cubin, sections for shared and uninitialised
  // memory have private types and a size without any bytes, so only a known type may extend the file.
  for (const Cubin::Section& section : sections)
    if (section.header.sh_type != SHT_NULL && section.header.sh_type != SHT_NOBITS && section.header.sh_type < SHT_LOOS)
      size = std::max(size, section.header.sh_offset + section.header.sh_size);
  return size;
}

Cubin::Cubin(ByteView bytes) : bytes_{bytes}, sections_{read_sections(bytes)} {
  std::uint32_t names = load<Elf64_Ehdr>(bytes).e_shstrndx;
  if (names == SHN_XINDEX && !sections_.empty()) names = sections_[0].header.sh_link;
  for (Section& section : sections_) section.name = string_at(names, section.header.sh_name);

  symbols_ = read_symbols(SHT_SYMTAB);
  if (symbols_.empty()) symbols_ = read_symbols(SHT_DYNSYM);  // of a stripped library
  mercury_symbols_ = read_symbols(kMercurySymbols);
}

std::vector<Cubin::Symbol> Cubin::read_symbols(std::uint32_t table_type) const {
  const auto table = std::ranges::find(sections_, table_type, [](const Section& one) { return one.header.sh_type; });
  const ByteView entries = table == sections_.end() ? ByteView{} : contents(*table);
  std::vector<Symbol> symbols;
  for (std::uint64_t offset = 0; offset + sizeof(Elf64_Sym) <= entries.size(); offset += sizeof(Elf64_Sym)) {
    const auto entry = load<Elf64_Sym>(entries, offset);
    symbols.push_back({string_at(table->header.sh_link, entry.st_name), entry, space_of(entry.st_shndx)});
  }
  return symbols;
}

std::uint32_t Cubin::architecture() const {
  constexpr unsigned kFirstWithSecondByte = 8;
  const auto header = load<Elf64_Ehdr>(bytes_);
  return header.e_flags >> (header.e_ident[EI_ABIVERSION] >= kFirstWithSecondByte ? 8 : 0) & 0xff;
}

ByteView Cubin::contents(const Section& section) const {
  return slice(bytes_, section.header.sh_offset, section.header.sh_size);
}

std::string_view Cubin::string_at(std::uint32_t table, std::uint64_t offset) const {
  if (table >= sections_.size()) fail("the cubin names a string table that it lacks");
  const ByteView strings = contents(sections_[table]);
  const std::string_view rest = text_of(slice(strings, offset, strings.size() - std::min(offset, strings.size())));
  return rest.substr(0, rest.find('\0'));
}

Cubin::Space Cubin::space_of(std::uint32_t section) const {
  const std::string_view name = section < sections_.size() ? sections_[section].name : "";
  if (name == ".nv.global" || name == ".nv.global.init" || name == ".nv.merc.nv.global.init") return Space::global;
  return name == ".nv.constant3" ? Space::constant : Space::other;
}

std::vector<Cubin::Relocation> Cubin::read_relocations(bool is_mercury, std::string_view section) const {
  const std::vector<Symbol>& symbols = is_mercury ? mercury_symbols_ : symbols_;
  std::vector<Relocation> relocations;
  for (std::uint32_t table = 0; table < sections_.size(); ++table) {
    const Elf64_Shdr& header = sections_[table].header;
    if (is_mercury ? header.sh_type != kMercuryRelocations : header.sh_type != SHT_REL && header.sh_type != SHT_RELA)
      continue;
    if (header.sh_info >= sections_.size()) fail("the cubin relocates a section that it lacks");
    const std::string_view target = sections_[header.sh_info].name;
    const auto is_in = [&](std::string_view prefix) { return target.starts_with(prefix); };
    const bool is_debug =
        std::ranges::any_of(std::array{".debug", ".nv_debug", ".nv.merc.debug", ".nv.merc.nv_debug"}, is_in);
    if (section.empty() ? is_debug : target != section) continue;

    const bool in_place = header.sh_type == SHT_REL;
    const std::size_t entry_size = in_place ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
    for (ByteView rest = contents(sections_[table]); rest.size() >= entry_size; rest = rest.subspan(entry_size)) {
      const auto entry = load<Elf64_Rel>(rest);
      if (ELF64_R_SYM(entry.r_info) >= symbols.size()) fail("the cubin relocates against a symbol that it lacks");
      relocations.push_back({table, header.sh_info, entry.r_offset,
                             static_cast<std::uint32_t>(ELF64_R_TYPE(entry.r_info)),
                             &symbols[ELF64_R_SYM(entry.r_info)], in_place ? 0 : load<Elf64_Rela>(rest).r_addend,
                             in_place, rest.first(entry_size)});
    }
  }
  return relocations;
}

}  // namespace reprise::image
