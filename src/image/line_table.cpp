// Runs the line programs of DWARF 2 to 4, with NVIDIA's extension for inlined calls. libdw could, but machines with
// GPUs seldom have it.

#include "image/line_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "image/cubin.hpp"

namespace reprise::image {
namespace {

// Each function's rows start at address 0 until they are relocated. This gives each section a range of its own.
std::uint64_t address_in(std::uint64_t section, std::uint64_t offset) { return (section << 32) + offset; }

Bytes relocated_lines(const Cubin& cubin) {
  constexpr std::string_view kSection = ".debug_line";
  const auto section = std::ranges::find(cubin.sections(), kSection, &Cubin::Section::name);
  if (section == cubin.sections().end()) return {};
  Bytes lines = copy_of(cubin.contents(*section));
  for (const Cubin::Relocation& one : cubin.relocations_of(kSection)) {
    const std::uint64_t addend = one.addend_in_place ? load<std::uint64_t>(lines, one.offset) : one.addend;
    store(lines, one.offset, address_in(one.symbol->entry.st_shndx, one.symbol->entry.st_value + addend));
  }
  return lines;
}

class DwarfBytes {
 public:
  explicit DwarfBytes(ByteView bytes) : rest_{bytes} {}

  bool is_at_end() const { return rest_.empty(); }
  ByteView take(std::uint64_t size) {
    const ByteView taken = slice(rest_, 0, size);
    rest_ = rest_.subspan(size);
    return taken;
  }
  template <class T>
  T fixed() {
    return load<T>(take(sizeof(T)));
  }
  // LEB128. A signed one comes in two's complement.
  std::uint64_t number(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return is_signed && byte >= 0x40 ? value | ~std::uint64_t{0} << (shift + 7) : value;
    }
    fail("the cubin's line table has a number that is too long");
  }
  std::string_view text() {
    const std::string_view text = text_of(take(text_of(rest_).find('\0')));
    return take(1), text;
  }

 private:
  ByteView rest_;
};

struct LineRow {
  std::uint64_t address = 0;
  std::uint64_t file = 1;
  std::uint64_t line = 1;
  std::uint64_t caller = 0;  // the row of the call that was inlined here, from 1 within the sequence
};

class LineProgram {
 public:
  explicit LineProgram(ByteView unit) : code_{unit} {
    const auto version = code_.fixed<std::uint16_t>();
    if (version < 2 || version > 4) fail("the cubin's line table is of DWARF {}", version);
    DwarfBytes header{code_.take(code_.fixed<std::uint32_t>())};
    instruction_size_ = header.fixed<std::uint8_t>();
    header.take(version == 4 ? 2 : 1);
    line_base_ = header.fixed<std::int8_t>();  // NOLINT(bugprone-signed-char-misuse): it is signed
    line_range_ = std::max<std::uint8_t>(1, header.fixed<std::uint8_t>());
    operand_counts_ = header.take(header.fixed<std::uint8_t>() - 1U);
    std::vector<std::string_view> folders;
    for (std::string_view folder; !(folder = header.text()).empty();) folders.push_back(folder);
    for (std::string_view name; !(name = header.text()).empty(); header.number(), header.number()) {
      const std::uint64_t folder = header.number() - 1;
      files_.emplace_back(folder < folders.size() && !name.starts_with('/') ? folders[folder] : "", name);
    }
  }

  // The rows of the next function, or none at the end.
  std::vector<LineRow> next_sequence() {
    std::vector<LineRow> rows;
    for (LineRow row; !code_.is_at_end() && step(row, rows);) continue;
    return rows;
  }
  bool is_at_end() const { return code_.is_at_end(); }

  std::string file(std::uint64_t number) const {
    if (number - 1 >= files_.size()) return {};
    const auto [folder, name] = files_[number - 1];
    return folder.empty() ? std::string{name} : fmt::format("{}/{}", folder, name);
  }

 private:
  enum Opcode : std::uint8_t { extended, copy, advance_pc, advance_line, set_file, const_add_pc = 8, fixed_advance_pc };
  enum ExtendedOpcode : std::uint8_t { end_sequence = 1, set_address, nvidia_inlined_call = 0x90 };

  // False at the end of a sequence.
  bool step(LineRow& row, std::vector<LineRow>& rows) {
    const auto opcode = code_.fixed<std::uint8_t>();
    const auto advance = [&](unsigned special) {
      row.address += (special - operand_counts_.size() - 1) / line_range_ * instruction_size_;
    };
    if (opcode > operand_counts_.size()) {
      advance(opcode);
      row.line += line_base_ + (opcode - operand_counts_.size() - 1) % line_range_;
      return rows.push_back(row), true;
    }
    switch (opcode) {
      case extended: {
        DwarfBytes operands{code_.take(code_.number())};
        const auto kind = operands.fixed<std::uint8_t>();
        if (kind == set_address) row.address = operands.fixed<std::uint64_t>();
        if (kind == nvidia_inlined_call) row.caller = operands.number();
        return kind != end_sequence;
      }
      case copy:
        rows.push_back(row);
        break;
      case advance_pc:
        row.address += code_.number() * instruction_size_;
        break;
      case advance_line:
        row.line += code_.number(true);
        break;
      case set_file:
        row.file = code_.number();
        break;
      case const_add_pc:
        advance(UINT8_MAX);
        break;
      case fixed_advance_pc:
        row.address += code_.fixed<std::uint16_t>();
        break;
      default:
        for (auto left = std::to_integer<int>(operand_counts_[opcode - 1]); left > 0; --left) code_.number();
    }
    return true;
  }

  DwarfBytes code_;
  std::uint64_t instruction_size_;
  std::int64_t line_base_;
  std::uint64_t line_range_;
  ByteView operand_counts_;
  std::vector<std::pair<std::string_view, std::string_view>> files_;  // each with its folder
};

bool is_of_library(std::string_view file) {
  return std::ranges::any_of(std::array{"-packages/", "/targets/", "/include/crt/", "/include/cccl/", "/cuda/include/",
                                        "/bin/../include/", "/usr/include/"},
                             [&](const char* part) { return file.find(part) != std::string_view::npos; });
}

// A caller's row comes before those that are inlined into it.
SourceLine line_of_user(const LineProgram& program, std::span<const LineRow> rows) {
  const auto line_of = [&](const LineRow& row) {
    return SourceLine{program.file(row.file), static_cast<std::uint32_t>(row.line)};
  };
  for (std::span up = rows; !up.empty(); up = up.first(up.back().caller < up.size() ? up.back().caller : 0))
    if (SourceLine line = line_of(up.back()); !is_of_library(line.file)) return line;
  return line_of(rows.back());
}

}  // namespace

std::optional<SourceLine> source_line(ByteView bytes, std::string_view symbol, std::uint64_t offset) {
  const Cubin cubin{bytes};
  const auto text = std::ranges::find(cubin.sections(), ".text." + std::string{symbol}, &Cubin::Section::name);
  if (text == cubin.sections().end() || offset >= text->header.sh_size) return std::nullopt;
  const std::uint64_t wanted = address_in(text - cubin.sections().begin(), offset);
  std::uint64_t nearest = wanted - offset;
  SourceLine found;
  const Bytes lines = relocated_lines(cubin);
  for (DwarfBytes units{lines}; !units.is_at_end();) {
    for (LineProgram program{units.take(units.fixed<std::uint32_t>())}; !program.is_at_end();) {
      const std::vector<LineRow> rows = program.next_sequence();
      std::size_t count = 0;
      for (std::size_t i = 0; i < rows.size(); ++i)
        if (rows[i].address >= nearest && rows[i].address <= wanted) nearest = rows[i].address, count = i + 1;
      if (count != 0) found = line_of_user(program, std::span{rows}.first(count));
    }
  }
  return found.line != 0 && !found.file.empty() ? std::optional{found} : std::nullopt;
}

}  // namespace reprise::image
