#include "diff/runs/run_changes.hpp"

#include <set>

#include "base/quantity.hpp"
#include "image/cubin.hpp"
#include "image/fatbin.hpp"

namespace reprise::diff {
namespace {

using Settings = std::map<std::string, std::string>;

// The kernel's own machine code and constants. Nothing, if the image does not hold them apart.
std::optional<Bytes> machine_code(const capture::Cursor& cursor, const capture::Module& module) {
  const capture::Process& process = cursor.process();
  const std::string& symbol = process.kernel(cursor.launch()).symbol;
  for (const image::Code& code :
       image::choose_code(process.chunks().read_image(module), process.context(cursor.launch()).architecture)) {
    if (code.kind != image::CodeKind::cubin) continue;
    const image::Cubin cubin{code.bytes};
    Bytes own;
    for (const image::Cubin::Section& section : cubin.sections())
      if (section.name == ".text." + symbol || section.name == ".nv.constant2." + symbol)
        append(own, cubin.contents(section));
    // What it calls in another section may be what changed.
    const auto is_callee = [&](const image::Cubin::Relocation& relocation) {
      return relocation.symbol->is_function() && relocation.symbol->name != symbol &&
             cubin.sections()[relocation.target].name == ".text." + symbol;
    };
    if (!own.empty()) return std::ranges::any_of(cubin.relocations(), is_callee) ? std::nullopt : std::optional{own};
  }
  return std::nullopt;
}

std::optional<bool> has_other_code(const LaunchPair& pair) {
  const capture::Module* ours = pair.first.cursor().process().module(pair.first.cursor().launch());
  const capture::Module* theirs = pair.second.cursor().process().module(pair.second.cursor().launch());
  if (demangle(stable_symbol(pair.first.symbol())) != demangle(stable_symbol(pair.second.symbol()))) return true;
  if (ours == nullptr || theirs == nullptr || ours->chunks == theirs->chunks) return false;
  if (!pair.has_bytes()) return std::nullopt;
  const auto code = machine_code(pair.first.cursor(), *ours);
  const auto other_code = machine_code(pair.second.cursor(), *theirs);
  return code && other_code ? std::optional{*code != *other_code} : std::nullopt;
}

// A struct's padding holds whatever was on the host's stack, most often its addresses.
bool is_host_address(const capture::Cursor& cursor, std::uint64_t word) {
  return word >> 46 == 1 && cursor.memory().holding(word) == nullptr;
}

bool are_same_argument(const LaunchPair& pair, std::uint32_t argument, ByteView ours, Bytes theirs) {
  if (ours.size() != theirs.size()) return false;
  for (const capture::ArgumentPointer& pointer : pair.first.pointers()) {
    const capture::ArgumentPointer* twin = pointer.argument == argument ? pair.twin(pair.first, pointer) : nullptr;
    if (twin != nullptr &&
        (pair.is_same_pointer(pointer.value, twin->value) || is_left_over(pair.first.cursor(), pointer.value) ||
         (pair.may_move() && pair.has_moved({pointer.allocation, &pointer}))))
      store(theirs, pointer.offset, pointer.value);
  }
  for (std::size_t at = 0; at + 8 <= ours.size(); at += 8)
    if (is_host_address(pair.first.cursor(), load<std::uint64_t>(ours, at)) &&
        is_host_address(pair.second.cursor(), load<std::uint64_t>(theirs, at)))
      store(theirs, at, load<std::uint64_t>(ours, at));
  return std::ranges::equal(ours, theirs);
}

bool may_have_padding(const LaunchBuffers& side, std::uint32_t argument) {
  const std::string& type = side.type_name(argument);
  const std::uint32_t size = side.cursor().kernel().parameters[argument].size;
  if (type.empty()) return size > 8 || !std::has_single_bit(size);
  const bool is_pointer = type.find('*', type.find_last_of(">)") + 1) != std::string::npos;
  return !is_pointer && !numeric::type_hints({}, type + "*").declared;
}

std::set<std::uint32_t> architectures_of(const capture::Process& process) {
  std::set<std::uint32_t> all;
  for (const auto& [id, context] : process.contexts()) all.insert(context.architecture);
  return all;
}

Settings settings_of(const capture::Process& process, bool with_libraries) {
  Settings settings = process.info().environment;
  if (with_libraries) settings.merge(process.libraries());
  const std::uint32_t driver = process.info().driver_version;
  settings["driver"] = "for CUDA " + cuda_version_text(driver);
  std::set<std::string> gpus;
  for (const auto& [id, context] : process.contexts())
    gpus.insert(fmt::format("{} (sm_{})", context.name, context.architecture));
  for (const std::string& gpu : gpus) settings["GPU"] += (gpu == *gpus.begin() ? "" : ", ") + gpu;
  return settings;
}

}  // namespace

std::optional<bool> ChangeFinder::code(const LaunchPair& pair) {
  const auto [entry, is_new] =
      has_other_code_.try_emplace({pair.first.cursor().launch().kernel, pair.second.cursor().launch().kernel});
  if (is_new) entry->second = has_other_code(pair);
  return entry->second;
}

LaunchChanges ChangeFinder::find(const LaunchPair& pair) {
  const capture::Launch& ours = pair.first.cursor().launch();
  const capture::Launch& theirs = pair.second.cursor().launch();
  LaunchChanges changes;
  changes.code = code(pair);
  changes.geometry = std::tie(ours.grid, ours.block, ours.shared) != std::tie(theirs.grid, theirs.block, theirs.shared);
  const auto& our_parameters = pair.first.cursor().process().kernel(ours).parameters;
  const auto& their_parameters = pair.second.cursor().process().kernel(theirs).parameters;
  for (std::uint32_t index = 0; index < std::max(our_parameters.size(), their_parameters.size()); ++index) {
    if (index >= std::min(our_parameters.size(), their_parameters.size()) ||
        our_parameters[index].size != their_parameters[index].size) {
      changes.arguments.push_back(index);
    } else if (!are_same_argument(pair, index, capture::argument_bytes(ours, our_parameters[index]),
                                  copy_of(capture::argument_bytes(theirs, their_parameters[index])))) {
      (may_have_padding(pair.first, index) ? changes.structs : changes.arguments).push_back(index);
    }
  }
  return changes;
}

std::vector<std::string> setting_changes(const capture::Process& first, const capture::Process& second) {
  const bool both_list_libraries = !first.libraries().empty() && !second.libraries().empty();
  Settings ours = settings_of(first, both_list_libraries);
  Settings theirs = settings_of(second, both_list_libraries);
  for (const auto& [name, value] : theirs) ours.try_emplace(name, "none");
  std::vector<std::string> lines;
  for (const auto& [name, value] : ours)
    if (const std::string& other = theirs.try_emplace(name, "none").first->second; other != value)
      lines.push_back(fmt::format("{}: {} in the first run, {} in the second", name, value, other));
  return lines;
}

bool have_other_architectures(const capture::Process& first, const capture::Process& second) {
  return architectures_of(first) != architectures_of(second);
}

}  // namespace reprise::diff
