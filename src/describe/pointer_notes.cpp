#include "describe/pointer_notes.hpp"

#include "base/quantity.hpp"
#include "describe/stacks.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::describe {
namespace {

std::string allocation_text(const capture::Allocation& allocation) {
  return fmt::format("{} ({})", analysis::allocation_label(allocation), format_size(allocation.size));
}

std::string at_text(const std::optional<capture::PythonLine>& line) {
  return line ? fmt::format(" at {}:{}", line->file, line->line) : "";
}

}  // namespace

PointerNotes::PointerNotes(const capture::Cursor& cursor) : cursor_{cursor} {
  const capture::Launch& launch = cursor.launch();
  if (!has_failed(launch) && !launch.caught) return;
  const capture::Kernel& kernel = cursor.process().kernel(launch);
  for (const capture::ArgumentPointer& pointer : capture::argument_pointers(kernel, launch, cursor.memory()))
    pointers_.push_back({pointer.argument, pointer.offset, pointer.value, false});
  for (const auto& [argument, at, address, is_pointer, is_likely] : invalid_pointers(cursor))
    (is_likely ? pointers_ : unexplained_).push_back({argument, at, address, true, !is_pointer});
  std::vector<std::uint64_t> addresses;
  addresses.reserve(pointers_.size());
  for (const Pointer& pointer : pointers_) addresses.push_back(pointer.address);
  freed_ = last_freed_at(cursor, addresses);
}

Lines PointerNotes::sure_lines(std::uint32_t argument) const {
  const auto pointer = std::ranges::find(pointers_, argument, &Pointer::argument);
  if (pointer == pointers_.end() || cursor_.kernel().parameters[argument].size != sizeof pointer->address) return {};
  return pointer->is_invalid ? lines(argument) : freed_block_lines(pointer->address);
}

Lines PointerNotes::freed_block_lines(std::uint64_t address) const {
  if (cursor_.memory().blocks().empty() || cursor_.memory().block_at(address) != nullptr) return {};
  const std::vector<capture::BlockLife> lives = blocks_that_held(cursor_, address);
  if (lives.empty() || !lives[0].free) return {};
  const analysis::KnownTensor tensor = tensor_of(cursor_.labels(), lives[0].block);
  return {fmt::format("it points to no live tensor; the last recorded there was {}{}, and freed{}", tensor_text(tensor),
                      allocated_text(tensor), at_text(cursor_.labels().line(lives[0].free->site)))};
}

Lines PointerNotes::lines(std::uint32_t argument) const {
  Lines lines;
  for (const auto& [own_argument, at, address, is_invalid, is_in_struct] : pointers_) {
    if (own_argument != argument) continue;
    const auto freed = freed_.find(address);
    if (is_invalid) {
      lines.push_back(
          is_in_struct
              ? fmt::format("{:#x}, at byte {}, is in no allocation; it may be a pointer, or padding", address, at)
              : fmt::format("{:#x} is in no allocation", address));
      const auto [below, above, past, before] = neighbours_of(cursor_.memory(), address);
      if (below != nullptr)
        lines.push_back(fmt::format("  {} past the end of {}", format_size(past), allocation_text(*below)));
      if (above != nullptr)
        lines.push_back(fmt::format("  {} before {}", format_size(before), allocation_text(*above)));
    }
    if (cursor_.kernel().parameters[argument].size == sizeof address) extend(lines, freed_block_lines(address));
    if (freed == freed_.end()) continue;
    const auto& [allocation, call, next_launch, stack, site] = freed->second;
    const std::uint64_t age = cursor_.launch().number - next_launch;
    lines.push_back(fmt::format(
        "{} {}, which was freed{} {}", is_invalid ? "  STALE: it lay in" : fmt::format("{:#x} earlier lay in", address),
        allocation_text(allocation), (call.empty() ? "" : " by " + call) + at_text(cursor_.labels().line(site)),
        age == 0 ? "just before this launch" : counted(age, "launch") + " ago"));
    for (const std::string& line : stack_lines(cursor_.process(), stack, "freed from")) lines.push_back("  " + line);
  }
  if (const auto first = std::ranges::find(unexplained_, argument, &Pointer::argument); first != unexplained_.end())
    lines.push_back(fmt::format(
        "{} of it could be padding, numbers or addresses outside GPU memory; the first is {:#x}, at byte {}",
        counted(std::ranges::count(unexplained_, argument, &Pointer::argument), "word"), first->address, first->at));
  return lines;
}

Json PointerNotes::json(std::uint32_t argument) const {
  Json list = Json::array();
  for (const auto& [own_argument, at, address, is_invalid, is_in_struct] : pointers_) {
    const auto freed = freed_.find(address);
    if (own_argument != argument || (!is_invalid && freed == freed_.end())) continue;
    Json object{{"at", at},
                {"address", fmt::format("{:#x}", address)},
                {"live", !is_invalid},
                {"below", nullptr},
                {"above", nullptr},
                {"freed", nullptr}};
    const auto [below, above, past, before] =
        is_invalid ? neighbours_of(cursor_.memory(), address) : capture::Neighbours{};
    if (below != nullptr) object["below"] = {{"allocation", below->id}, {"distance", past}};
    if (above != nullptr) object["above"] = {{"allocation", above->id}, {"distance", before}};
    if (freed != freed_.end())
      object["freed"] = {{"allocation", freed->second.allocation.id},
                         {"call", freed->second.call},
                         {"launches_ago", cursor_.launch().number - freed->second.next_launch},
                         {"stack", stack_json(cursor_.process(), freed->second.stack)}};
    list.push_back(std::move(object));
  }
  return list;
}

}  // namespace reprise::describe
