#include "replay/extract/standalone.hpp"

#include "base/shell.hpp"
#include "capture/format/indexer.hpp"
#include "capture/memory/arguments.hpp"
#include "capture/write/excerpt_writer.hpp"
#include "driver/attributes.hpp"
#include "image/kernel_name.hpp"
#include "replay/code/modules.hpp"
#include "replay/memory/address_space.hpp"

extern "C" const char reprise_standalone_source[];

namespace reprise::replay {
namespace {

using capture::AddressRange;
using capture::Cursor;
using Ranges = std::vector<AddressRange>;

// A C++ string. Octal escapes end by themselves, so no name can become code.
std::string literal(std::string_view text) {
  std::string escaped = "\"";
  for (const unsigned char letter : text)
    escaped += letter < ' ' || letter > '~' || letter == '"' || letter == '\\' || letter == '?'
                   ? fmt::format("\\{:03o}", letter)
                   : std::string(1, static_cast<char>(letter));
  return escaped + '"';
}

std::string byte_list(ByteView bytes) {
  constexpr std::size_t kPerLine = 16;
  std::string list;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    list += fmt::format("{}{:#04x}",
                        i == 0              ? ""
                        : i % kPerLine == 0 ? ",\n     "
                                            : ", ",
                        static_cast<unsigned>(bytes[i]));
  return '{' + list + '}';
}

std::string table(std::string_view declaration, const std::vector<std::string>& rows) {
  std::string text;
  for (const std::string& row : rows) text += "\n    " + row + ',';
  return fmt::format("static {} = {{{}{}}};\n", declaration, text, rows.empty() ? "" : "\n");
}

// Rounded outwards to the unit, and joined where they then meet.
std::string range_table(std::string_view name, Ranges ranges, std::uint64_t unit) {
  std::ranges::sort(ranges, {}, &AddressRange::start);
  Ranges joined;
  for (const auto& [start, end] : ranges) {
    if (joined.empty() || round_down(start, unit) > joined.back().end) joined.push_back({round_down(start, unit), 0});
    joined.back().end = std::max(joined.back().end, round_up(end, unit));
  }
  std::vector<std::string> rows;
  for (const auto& [start, end] : joined) rows.push_back(fmt::format("{{{:#x}, {}}}", start, end - start));
  return table(fmt::format("const std::vector<Range> {}", name), rows);
}

std::string setting_table(std::string_view name, const std::vector<capture::Setting>& settings,
                          std::string (*name_of)(std::uint32_t)) {
  std::vector<std::string> rows;
  rows.reserve(settings.size());
  for (const auto& [id, value] : settings)
    rows.push_back(fmt::format("{{{} /* {} */, size_t({})}}", id, name_of(id), value));
  return table(fmt::format("const std::vector<Setting> {}", name), rows);
}

std::string launch_text(const Cursor& cursor) {
  const capture::Launch& launch = cursor.launch();
  const capture::Kernel& kernel = cursor.process().kernel(launch);
  std::vector<std::string> arguments;
  for (const capture::Parameter& parameter : kernel.parameters) {
    Bytes bytes = copy_of(capture::argument_bytes(launch, parameter));
    bytes.resize(parameter.size);
    arguments.push_back(byte_list(bytes));
  }
  std::vector<std::string> attributes;
  for (const auto& [id, value] : launch.attributes)
    if (!holds_handle(id))
      attributes.push_back(
          fmt::format("{{{} /* {} */, {}}}", id, launch_attribute_name(id),
                      byte_list(ByteView{value}.first(std::min(value.size(), sizeof(CUlaunchAttributeValue))))));
  return fmt::format(
             "// {}\nstatic const char* const kSymbol = {};\n"
             "static const unsigned kGrid[] = {{{}, {}, {}}}, kBlock[] = {{{}, {}, {}}}, kSharedBytes = {};\n"
             "static const bool kHasResult = {};\n",
             literal(demangle(kernel.symbol)), literal(kernel.symbol), launch.grid[0], launch.grid[1], launch.grid[2],
             launch.block[0], launch.block[1], launch.block[2], launch.shared, launch.after.has_value()) +
         table("std::vector<std::vector<unsigned char>> arguments", arguments) +
         table("const std::vector<Attribute> kLaunchAttributes", attributes) +
         setting_table("kFunctionAttributes", launch.function_attributes, function_attribute_name) +
         setting_table("kLimits", launch.limits, limit_name);
}

// Writes the chunks that are not zero before or after, in the order of their addresses.
std::string write_memory(const Cursor& cursor, const fs::path& folder) {
  const capture::MemoryState& memory = cursor.memory();
  Ranges allocations;
  std::vector<std::string> constants;
  std::map<std::uint64_t, capture::ChunkChange> chunks;
  for (const auto& [id, entry] : memory.entries()) {
    const capture::Allocation& allocation = entry.allocation;
    allocations.push_back(allocation.extent());
    if (allocation.kind == capture::MemoryKind::constant &&
        allocation.module == cursor.process().kernel(cursor.launch()).module)
      constants.push_back(
          fmt::format("{{{}, {{{:#x}, {}}}}}", literal(allocation.name), allocation.address, allocation.size));
    for (const auto& [chunk, hash] : entry.chunks.nonzero())
      chunks[allocation.address + capture::chunk_offset(chunk)] = {id, chunk, hash};
  }
  for (const auto& [id, chunk, hash] : cursor.after().chunks)
    chunks.try_emplace(memory.find(id)->address + capture::chunk_offset(chunk), capture::ChunkChange{id, chunk, {}});

  const File before = File::create(folder / "before.bin");
  const auto after = cursor.launch().after ? std::optional{File::create(folder / "after.bin")} : std::nullopt;
  Ranges data;
  for (const auto& [address, chunk] : chunks) {
    const std::uint64_t size = chunk_size(*memory.find(chunk.allocation), chunk.chunk);
    data.push_back({address, address + size});
    before.append(cursor.process().chunks().read(chunk.hash, size));
    if (after) after->append(cursor.process().chunks().read(cursor.hash_after(chunk.allocation, chunk.chunk), size));
  }
  return range_table("kReserved", allocations, capture::kFootprintAlignment) +
         range_table("kMapped", allocations, kPage) +
         "// before.bin and after.bin hold these, one after another. All other memory is zero.\n" +
         range_table("kData", data, 1) + table("const std::vector<Constant> kConstants", constants);
}

void refuse_what_needs_reprise(const Cursor& cursor) {
  const capture::Module* module = cursor.process().module(cursor.launch());
  const auto is_code_address = [](const capture::FunctionPointer& pointer) { return pointer.value > UINT32_MAX; };
  std::multiset<std::uint32_t> physical;
  bool has_aliases = false;
  for (const auto& [id, entry] : cursor.memory().entries())
    if (const auto& memory = entry.allocation.physical) has_aliases |= physical.count(*physical.insert(*memory)) > 1;
  const char* what = !cursor.memory().textures().empty() ? "texture or surface objects"
                     : has_aliases                       ? "two mappings of the same memory"
                     : module != nullptr && std::ranges::any_of(module->function_pointers, is_code_address)
                         ? "pointers to functions that were linked with -rdc or -G"
                         : nullptr;
  if (what != nullptr)
    fail("the launch has {}, which a standalone program cannot set up; extract it without --standalone", what);
}

}  // namespace

void write_standalone(const Cursor& cursor, const fs::path& folder) {
  refuse_what_needs_reprise(cursor);
  File::create(folder / "kernel.cubin")
      .append(rebound_cubin(cursor, cursor.process().context(cursor.launch()).architecture));
  std::string source = reprise_standalone_source;
  for (const auto& [mark, text] : {std::pair<std::string_view, std::string>{"@BUILD@", kStandaloneBuild},
                                   {"@LAUNCH@", launch_text(cursor) + write_memory(cursor, folder)}})
    source.replace(source.find(mark), mark.size(), text);
  File::create(folder / "main.cpp").append(bytes_of(source));
}

}  // namespace reprise::replay
