#include "diff/runs/run_changes.hpp"

#include <set>

#include "base/quantity.hpp"
#include "image/cubin.hpp"
#include "image/fatbin.hpp"

namespace reprise::diff {
namespace {

using Settings = std::map<std::string, std::string>;

// The kernel's own machine code and constants. Nothing, if the image does not hold them apart.
std::optional<Bytes> machine_code(const capture::Process& process, const capture::Launch& launch,
                                  const capture::Module& module) {
  const std::string& symbol = process.kernel(launch).symbol;
  for (const image::Code& code :
       image::choose_code(process.chunks().read_image(module), process.context(launch).architecture)) {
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

std::optional<bool> has_other_code(const LaunchPair& pair, const capture::Launch& our_launch,
                                   const capture::Launch& their_launch) {
  const capture::Process& first = pair.first.cursor().process();
  const capture::Process& second = pair.second.cursor().process();
  const capture::Module* ours = first.module(our_launch);
  const capture::Module* theirs = second.module(their_launch);
  if (demangle(stable_symbol(first.kernel(our_launch).symbol)) !=
      demangle(stable_symbol(second.kernel(their_launch).symbol)))
    return true;
  if (ours == nullptr || theirs == nullptr || ours->chunks == theirs->chunks) return false;
  if (!pair.has_bytes()) return std::nullopt;
  const auto code = machine_code(first, our_launch, *ours);
  const auto other_code = machine_code(second, their_launch, *theirs);
  return code && other_code ? std::optional{*code != *other_code} : std::nullopt;
}

// Addresses and the handles of conditions may differ between two runs of the same graph.
Bytes arguments_as_in_first(const LaunchPair& pair, const capture::StoredNode& ours,
                            const capture::StoredNode& theirs) {
  Bytes arguments = theirs.arguments;
  pair.equate_pointers(ours.arguments, arguments);
  const auto is_handle = [](const LaunchBuffers& side, std::uint64_t word) {
    return std::ranges::any_of(side.cursor().launch().nodes, [&](const capture::StoredNode& node) {
      return node.condition && node.condition->handle == word;
    });
  };
  for (std::size_t at = 0; at + 8 <= std::min(ours.arguments.size(), arguments.size()); at += 8)
    if (const auto word = load<std::uint64_t>(ours.arguments, at);
        word != load<std::uint64_t>(arguments, at) && is_handle(pair.first, word) &&
        is_handle(pair.second, load<std::uint64_t>(arguments, at)))
      store(arguments, at, word);
  return arguments;
}

bool has_other_scalars(const capture::Kernel& kernel, ByteView ours, ByteView theirs) {
  return ours.size() != theirs.size() || std::ranges::any_of(kernel.parameters, [&](const capture::Parameter& one) {
           return one.size <= 8 && one.offset + one.size <= ours.size() &&
                  !std::ranges::equal(ours.subspan(one.offset, one.size), theirs.subspan(one.offset, one.size));
         });
}

// Of a node that is no kernel, or null.
const char* other_work_of(const LaunchPair& pair, const capture::StoredNode& ours, const capture::StoredNode& theirs) {
  const auto is_same_place = [&](std::optional<std::uint64_t> our, std::optional<std::uint64_t> their) {
    // Memory that no snapshot has may lie anywhere.
    if (!our || !their || pair.first.scene().memory().holding(*our) == nullptr)
      return our.has_value() == their.has_value();
    return *our == *their || pair.is_same_pointer(*our, *their);
  };
  const auto are_same = [&](const capture::Call& our, const capture::Call& their) {
    return our.size == their.size && our.value == their.value && is_same_place(our.address, their.address) &&
           is_same_place(our.source, their.source);
  };
  if (!std::ranges::equal(ours.copies, theirs.copies, are_same))
    return "a copy or a memset, has another size, value or address";
  const auto terms = [](const capture::StoredNode& node) {
    const capture::Condition condition = node.condition.value_or(capture::Condition{});
    return std::tuple{node.condition.has_value(), condition.type, condition.initial, condition.flags};
  };
  return terms(ours) != terms(theirs) ? "a conditional node, has another kind or default value" : nullptr;
}

// A struct's padding holds whatever was on the host's stack, most often its addresses.
bool is_host_address(const capture::Cursor& cursor, std::uint64_t word) {
  return word >> 46 != 0 && word < kHostAddressEnd && cursor.memory().holding(word) == nullptr;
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

std::optional<bool> ChangeFinder::code(const LaunchPair& pair, const capture::Launch& ours,
                                       const capture::Launch& theirs) {
  const auto [entry, is_new] = has_other_code_.try_emplace({ours.kernel, theirs.kernel});
  if (is_new) entry->second = has_other_code(pair, ours, theirs);
  return entry->second;
}

std::optional<bool> ChangeFinder::code(const LaunchPair& pair) {
  const capture::Launch& ours = pair.first.cursor().launch();
  return ours.opaque.empty() ? code(pair, ours, pair.second.cursor().launch()) : find_in_graph(pair).code;
}

LaunchChanges ChangeFinder::find_in_graph(const LaunchPair& pair) {
  const capture::Launch& ours = pair.first.cursor().launch();
  const capture::Launch& theirs = pair.second.cursor().launch();
  LaunchChanges changes{.in_graph = std::vector<std::string>{}};
  std::vector<std::string>& lines = *changes.in_graph;
  if (ours.nodes.empty() || theirs.nodes.empty()) return changes;
  const auto are_alike = [](const capture::StoredNode& one, const capture::StoredNode& other) {
    return one.kernel.has_value() == other.kernel.has_value() && one.inside == other.inside && one.after == other.after;
  };
  if (!std::ranges::equal(ours.nodes, theirs.nodes, are_alike))
    return lines.emplace_back("the graph has other nodes or edges"), changes.code = true, changes;
  for (std::size_t index = 0; index < ours.nodes.size(); ++index) {
    const capture::StoredNode& our = ours.nodes[index];
    const capture::StoredNode& their = theirs.nodes[index];
    if (!our.kernel) {
      if (const char* what = other_work_of(pair, our, their))
        lines.push_back(fmt::format("node {}, {}", our.number, what)), changes.nodes = true;
      continue;
    }
    const capture::Launch launch = launch_of(ours, our);
    const std::optional<bool> has_changed = code(pair, launch, launch_of(theirs, their));
    const bool has_other_geometry =
        std::tie(our.grid, our.block, our.shared) != std::tie(their.grid, their.block, their.shared);
    if (changes.code != true && has_changed != false) changes.code = has_changed;
    changes.geometry |= has_other_geometry;
    const capture::Kernel& kernel = pair.first.cursor().process().kernel(launch);
    const Bytes arguments = arguments_as_in_first(pair, our, their);
    changes.nodes |= has_other_scalars(kernel, our.arguments, arguments);
    const char* what = has_changed == true          ? "other code"
                       : has_other_geometry         ? "another geometry"
                       : arguments != our.arguments ? "other bytes in its arguments"
                       : !has_changed               ? "a module that changed"
                                                    : nullptr;
    if (what != nullptr)
      lines.push_back(fmt::format("node {}, {}, has {}", our.number, short_name(kernel.symbol), what));
  }
  return changes;
}

LaunchChanges ChangeFinder::find(const LaunchPair& pair) {
  const capture::Launch& ours = pair.first.cursor().launch();
  const capture::Launch& theirs = pair.second.cursor().launch();
  if (!ours.opaque.empty()) return find_in_graph(pair);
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
