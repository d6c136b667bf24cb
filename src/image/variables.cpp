#include "image/variables.hpp"

#include <algorithm>
#include <unordered_map>

#include "image/cubin.hpp"
#include "image/ptx_tokens.hpp"

namespace reprise::image {
namespace {

constexpr unsigned kManagedFlag = 4;  // in st_other

std::vector<Variable> cubin_variables(ByteView bytes) {
  const Cubin cubin{bytes};
  std::vector<Variable> variables;
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::pair<std::size_t, std::uint64_t>> places;  // -> index, size
  for (const Cubin::Symbol& symbol : cubin.symbols()) {
    if (!symbol.is_variable()) continue;
    places[{symbol.entry.st_shndx, symbol.entry.st_value}] = {variables.size(), symbol.entry.st_size};
    variables.push_back({std::string{symbol.name}, symbol.space == Cubin::Space::constant ? VariableKind::constant
                                                   : symbol.entry.st_other & kManagedFlag ? VariableKind::managed
                                                                                          : VariableKind::global});
  }
  if (variables.empty()) return variables;
  for (const Cubin::Relocation& relocation : cubin.relocations()) {
    auto place = places.upper_bound({relocation.target, relocation.offset});
    if (!relocation.symbol->is_function() || place == places.begin()) continue;
    const auto& [start, variable] = *--place;
    const std::uint64_t offset = relocation.offset - start.second;
    if (start.first == relocation.target && offset + sizeof(std::uint64_t) <= variable.second)
      variables[variable.first].function_offsets.push_back(offset);
  }
  return variables;
}

// Outside braces and parentheses, ".global" or ".const" begins a declaration of one or more names.
std::vector<Variable> ptx_variables(std::string_view ptx) {
  std::vector<Variable> variables;
  bool declaring = false;
  VariableKind kind = VariableKind::global;
  bool name_is_next = false;
  int depth = 0;
  PtxTokens tokens{ptx};
  for (std::string_view token = tokens.next(); !token.empty(); token = tokens.next()) {
    const char first = token[0];
    if (first == '{' || first == '(' || first == '[') {
      ++depth;
    } else if (first == '}' || first == ')' || first == ']') {
      --depth;
    } else if (declaring && token == ".managed") {
      kind = VariableKind::managed;
    } else if (depth != 0) {
      continue;
    } else if (token == ".global" || token == ".const") {
      declaring = true;
      kind = token == ".global" ? VariableKind::global : VariableKind::constant;
      name_is_next = true;
    } else if (first == ';' || token == ".texref" || token == ".surfref" || token == ".samplerref") {
      declaring = false;
    } else if (first == ',') {
      name_is_next = true;
    } else if (declaring && name_is_next && first != '.' && (first < '0' || first > '9')) {
      variables.push_back({std::string{token}, kind});
      name_is_next = false;
    }
  }
  return variables;
}

}  // namespace

std::vector<Variable> variables_of(const Code& code) {
  auto variables = code.kind == CodeKind::cubin ? cubin_variables(code.bytes) : ptx_variables(text_of(code.bytes));
  std::unordered_map<std::string, int> uses;
  for (const Variable& variable : variables) ++uses[variable.name];
  std::erase_if(variables, [&](const Variable& variable) { return uses[variable.name] > 1; });
  return variables;
}

bool uses_heap(const Code& code) {
  if (code.kind == CodeKind::ptx) return text_of(code.bytes).find(") malloc") != std::string_view::npos;
  const Cubin cubin{code.bytes};
  return std::ranges::any_of(cubin.symbols(), [](const Cubin::Symbol& symbol) {
    return symbol.entry.st_shndx == SHN_UNDEF && symbol.name == "malloc";
  });
}

Bytes InitialValue::whole() const {
  Bytes all = bytes;
  all.resize(size);
  return all;
}

InitialValues initial_values(ByteView cubin) {
  const Cubin view{cubin};
  InitialValues values;
  for (const Cubin::Symbol& symbol : view.symbols()) {
    if (!symbol.is_variable()) continue;
    const Cubin::Section& section = view.sections()[symbol.entry.st_shndx];
    ByteView bytes;
    if (section.name != ".nv.global" && section.header.sh_type != SHT_NOBITS)
      bytes = slice(view.contents(section), symbol.entry.st_value, symbol.entry.st_size);
    while (!bytes.empty() && bytes.back() == std::byte{0}) bytes = bytes.first(bytes.size() - 1);
    values[std::string{symbol.name}] = {symbol.entry.st_size, copy_of(bytes), symbol.space == Cubin::Space::constant};
  }
  return values;
}

}  // namespace reprise::image
