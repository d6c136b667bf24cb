#include "report/verbs/history_report.hpp"

#include "analysis/last_writers.hpp"
#include "base/quantity.hpp"
#include "capture/memory/nearby_allocations.hpp"
#include "describe/tensor_text.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

using Kind = analysis::Writer::Kind;

std::string entry_text(std::uint32_t process, const analysis::HistoryEntry& entry, std::uint64_t pointer,
                       bool has_bytes) {
  const auto& [writer, span] = entry.change;
  const std::string id = to_string({process, writer->launch});
  const std::string bytes = fmt::format("bytes {} to {}", span.start - pointer, span.end - 1 - pointer);
  const std::string changed = (has_bytes ? "changed " : "changed the chunk that holds ") + bytes;
  switch (writer->kind) {
    case Kind::launch:
      return fmt::format("{} {} {}{}", id, short_name(writer->kernel->symbol), changed,
                         writer->overlapped ? ", unless the work that ran beside it did"
                         : entry.is_shared  ? ", unless another that shares this memory did meanwhile"
                                            : "");
    case Kind::copy:
      return fmt::format("before {}, {} wrote {}{}", id, writer->copy.name, writer->copy.rows ? "rows in " : "", bytes);
    case Kind::allocation:
      return fmt::format("before {}, the allocation was made or first seen", id);
    default:
      return fmt::format("before {}, the host or work that was not recorded {}", id, changed);
  }
}

Json entry_json(std::uint32_t process, const analysis::HistoryEntry& entry, std::uint64_t pointer) {
  const auto& [writer, span] = entry.change;
  const LaunchId id{process, writer->launch};
  Json object = writer->kind == Kind::launch ? KernelNames{}.identify(id, writer->kernel->symbol)
                                             : Json{{"before", to_string(id)}};
  object.update({{"kind", name_of(writer->kind)}, {"start", span.start - pointer}, {"end", span.end - pointer}});
  object.update(origin_json(writer->origin));
  if (writer->kind == Kind::copy) object["call"] = writer->copy.name;
  return object;
}

std::string life_text(const capture::Process& process, const capture::BlockLife& life) {
  const analysis::KnownTensor tensor = tensor_of(process.labels(), life.block);
  std::string text = fmt::format("{} took this place before {}{}", tensor_text(tensor),
                                 to_string({process.number(), life.block.next_launch}), allocated_text(tensor));
  if (!life.free) return text;
  text += "; freed before " + to_string({process.number(), life.free->next_launch});
  const auto line = process.labels().line(life.free->site);
  return line ? fmt::format("{}, at {}:{}", text, line->file, line->line) : text;
}

Json life_json(const capture::Process& process, const capture::BlockLife& life) {
  Json object = tensor_json(tensor_of(process.labels(), life.block));
  object.update({{"allocated_before", to_string({process.number(), life.block.next_launch})},
                 {"freed_before", life.free ? Json(to_string({process.number(), life.free->next_launch})) : Json{}},
                 {"freed_at", life.free ? encode(process.labels().line(life.free->site)) : Json{}}});
  return object;
}

}  // namespace

std::size_t print_history(const capture::Cursor& cursor, std::uint32_t argument, std::uint64_t size, bool as_json) {
  const capture::Process& process = cursor.process();
  const capture::Launch& launch = cursor.launch();
  const capture::Kernel& kernel = process.kernel(launch);
  if (argument >= kernel.parameters.size())
    fail("--history: {} has {}, numbered from 0", short_name(kernel.symbol),
         counted(kernel.parameters.size(), "argument"));
  auto pointers = invalid_pointers(cursor.memory(), capture::argument_bytes(launch, kernel.parameters[argument]));
  for (const capture::ArgumentPointer& pointer : capture::argument_pointers(kernel, launch, cursor.memory()))
    if (pointer.argument == argument) pointers.emplace_back(pointer.offset, pointer.value);
  std::ranges::sort(pointers);

  Json histories = Json::array();
  for (const auto& [at, address] : pointers) {
    const auto writers = analysis::history_of(process, launch.number, {address, address + size});
    if (writers.empty() && kernel.parameters[argument].size > sizeof address) continue;
    histories.push_back({{"at", at}, {"address", fmt::format("{:#x}", address)}, {"writers", Json::array()}});
    for (const analysis::HistoryEntry& entry : writers)
      histories.back()["writers"].push_back(entry_json(process.number(), entry, address));
    auto lives =
        cursor.memory().blocks().empty() ? std::vector<capture::BlockLife>{} : blocks_that_held(cursor, address);
    // A block that a copy filled is logged before its operator has returned the tensor.
    if (const auto now = analysis::tensor_at(cursor, address); now && !lives.empty() && !lives[0].block.tensor)
      lives[0].block.tensor = now->layout;
    histories.back()["tensors"] = Json::array();
    for (const capture::BlockLife& life : lives) histories.back()["tensors"].push_back(life_json(process, life));
    if (as_json) continue;
    print_line(fmt::format("the {} at {:#x}, from byte {} of argument {}; {}", format_size(size), address, at, argument,
                           writers.empty() ? "no allocation was ever seen there" : "the latest change first:"));
    for (const analysis::HistoryEntry& entry : writers) {
      print_indented({entry_text(process.number(), entry, address, process.info().state == capture::StateLevel::full)});
      const analysis::Writer& writer = *entry.change.writer;
      for (const std::string& line : origin_lines(writer.origin, writer.kind == Kind::copy ? "called" : "launched"))
        print_indented({"    " + line});
    }
    for (const capture::BlockLife& life : lives) print_indented({life_text(process, life)});
  }
  if (!as_json && !process.info().on.empty())
    print_line("Only the launches that --on kept were searched; raise --keep to look further back.");
  if (as_json)
    fmt::print("{}\n", json_text({{"id", to_string({process.number(), launch.number})},
                                  {"argument", argument},
                                  {"size", size},
                                  {"history", histories}}));
  return histories.size();
}

}  // namespace reprise::report
