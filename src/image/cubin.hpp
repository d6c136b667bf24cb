#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace reprise::image {

bool is_cubin(ByteView image);
// An ELF file does not state its own size: this is where its last part ends.
std::uint64_t cubin_size(ByteView image);

// A view of a cubin's sections, symbols and relocations. Throws an Error at anything that lies outside the bytes.
class Cubin {
 public:
  enum class Space { global, constant, other };

  struct Section {
    std::string_view name;
    Elf64_Shdr header;
    std::uint64_t header_offset;
  };

  struct Symbol {
    std::string_view name;
    Elf64_Sym entry;
    Space space;

    bool is_function() const { return ELF64_ST_TYPE(entry.st_info) == STT_FUNC; }
    // Older toolkits give variables the type STT_LOOS + 3.
    bool is_variable() const {
      const unsigned type = ELF64_ST_TYPE(entry.st_info);
      return space != Space::other && (type == STT_OBJECT || type >= STT_LOOS) && entry.st_size != 0;
    }
  };

  struct Relocation {
    std::uint32_t table;   // the section that lists it
    std::uint32_t target;  // the section that it patches
    std::uint64_t offset;
    std::uint32_t type;
    const Symbol* symbol;
    std::int64_t addend;
    bool addend_in_place;
    ByteView entry;
  };

  explicit Cubin(ByteView bytes);
  Cubin(Cubin&&) = delete;

  std::uint32_t architecture() const;
  const std::vector<Section>& sections() const { return sections_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  // Those of debug information are left out.
  std::vector<Relocation> relocations() const { return relocations_of({}); }
  // Those that patch the sections of that name.
  std::vector<Relocation> relocations_of(std::string_view section) const { return read_relocations(false, section); }
  // From sm_100 on, a cubin holds its code and data a second time, in a form that NVIDIA calls Mercury, from which the
  // driver can make the code again. That has symbols and relocations of its own.
  std::vector<Relocation> mercury_relocations() const { return read_relocations(true, {}); }

  ByteView contents(const Section& section) const;
  Space space_of(std::uint32_t section) const;

 private:
  std::string_view string_at(std::uint32_t table, std::uint64_t offset) const;
  std::vector<Symbol> read_symbols(std::uint32_t table_type) const;
  std::vector<Relocation> read_relocations(bool is_mercury, std::string_view section) const;

  ByteView bytes_;
  std::vector<Section> sections_;
  std::vector<Symbol> symbols_;
  std::vector<Symbol> mercury_symbols_;
};

}  // namespace reprise::image
