#include "report/launch_details.hpp"

#include "base/quantity.hpp"
#include "driver/attributes.hpp"
#include "image/kernel_name.hpp"
#include "report/common.hpp"

namespace reprise::report {
namespace {

using capture::ArgumentPointer;
using capture::Cursor;

std::vector<ArgumentPointer> pointers_of(const Cursor& cursor) {
  return capture::argument_pointers(cursor.process().kernel(cursor.launch()), cursor.launch(), cursor.memory());
}

std::vector<diff::Difference> changes_of(const Cursor& cursor) {
  const auto pointers = pointers_of(cursor);
  diff::DifferenceTally tally{pointers};
  for (const capture::ChunkChange& change : cursor.after().chunks) {
    const capture::Allocation& allocation = *cursor.memory().find(change.allocation);
    if (cursor.process().info().state != capture::StateLevel::full) {
      tally.add_whole(allocation, change.chunk);
      continue;
    }
    const auto read = [&](Hash hash) {
      return cursor.process().chunks().read(hash, chunk_size(allocation, change.chunk));
    };
    tally.add(allocation, change.chunk, read(cursor.memory().hash(allocation.id, change.chunk)), read(change.hash));
  }
  return tally.differences();
}

std::string attribute_value(const capture::LaunchAttribute& attribute) {
  if (attribute.value.size() == sizeof(capture::Dimensions))
    return dimensions_text(load<capture::Dimensions>(attribute.value));
  return attribute.value.size() == sizeof(int) ? std::to_string(load<int>(attribute.value)) : to_hex(attribute.value);
}

// Launch attributes, function attributes and limits, by name.
std::vector<std::pair<std::string, std::string>> settings_of(const capture::Launch& launch) {
  std::vector<std::pair<std::string, std::string>> settings;
  for (const auto& attribute : launch.attributes)
    settings.emplace_back(launch_attribute_name(attribute.id), attribute_value(attribute));
  for (const auto& [id, value] : launch.function_attributes)
    settings.emplace_back(function_attribute_name(id), std::to_string(value));
  for (const auto& [id, value] : launch.limits) settings.emplace_back(limit_name(id), std::to_string(value));
  return settings;
}

// The capture has no types, so a number is shown both ways.
std::string value_text(ByteView bytes) {
  constexpr std::size_t kMostShown = 32;
  if (bytes.size() == 4)
    return fmt::format("{:#010x} (int {}, float {:g})", load<std::uint32_t>(bytes), load<std::int32_t>(bytes),
                       load<float>(bytes));
  if (bytes.size() == 8)
    return fmt::format("{:#x} (int {}, double {:g})", load<std::uint64_t>(bytes), load<std::int64_t>(bytes),
                       load<double>(bytes));
  return fmt::format("{}: {}{}", counted(bytes.size(), "byte"), to_hex(bytes.first(std::min(kMostShown, bytes.size()))),
                     bytes.size() > kMostShown ? "..." : "");
}

std::string pointer_text(const ArgumentPointer& pointer) {
  return fmt::format("{:#x} -> {} ({}) + {}", pointer.value, diff::allocation_label(*pointer.allocation),
                     format_size(pointer.allocation->size), pointer.value - pointer.allocation->address);
}

void print_arguments(const Cursor& cursor) {
  const auto& parameters = cursor.process().kernel(cursor.launch()).parameters;
  const auto pointers = pointers_of(cursor);
  for (std::uint32_t index = 0; index < parameters.size(); ++index) {
    const ByteView bytes = capture::argument_bytes(cursor.launch(), parameters[index]);
    std::vector<ArgumentPointer> own = pointers;
    std::erase_if(own, [&](const ArgumentPointer& pointer) { return pointer.argument != index; });
    const bool is_pointer = bytes.size() == sizeof(std::uint64_t) && !own.empty();
    print_line(fmt::format("argument {:<2} {}", index, is_pointer ? pointer_text(own.front()) : value_text(bytes)));
    for (const ArgumentPointer& pointer : own)
      if (!is_pointer) print_line(fmt::format("              at byte {}: {}", pointer.offset, pointer_text(pointer)));
  }
}

}  // namespace

std::string dimensions_text(const capture::Dimensions& dimensions) {
  const auto [x, y, z] = dimensions;
  return z != 1 ? fmt::format("{}x{}x{}", x, y, z) : y != 1 ? fmt::format("{}x{}", x, y) : std::to_string(x);
}

std::string graph_text(const capture::Launch& launch) {
  if (!launch.graph) return {};
  const auto& [graph, number, node] = *launch.graph;
  return fmt::format("graph {}, launch {}, {}", graph, number,
                     node ? fmt::format("node {}", *node) : "as one step: " + launch.opaque);
}

std::string launch_problem(const capture::Launch& launch) {
  return launch.gap.empty() && launch.before && !launch.after ? "it faulted, or never finished" : launch.gap;
}

void print_launch(const Cursor& cursor) {
  const capture::Launch& launch = cursor.launch();
  const capture::Process& process = cursor.process();
  print_line(fmt::format("launch      {}, by {} on stream {} of {}", to_string({process.number(), launch.number}),
                         launch.call, launch.stream, process.context(launch).name));
  print_line("kernel      " + demangle(process.kernel(launch).symbol));
  if (launch.graph) print_line("part of     " + graph_text(launch));
  if (launch.opaque.empty())
    print_line(fmt::format("geometry    grid {}, block {}, {} of dynamic shared memory", dimensions_text(launch.grid),
                           dimensions_text(launch.block), format_size(launch.shared)));
  for (const auto& [name, value] : settings_of(launch)) print_line(fmt::format("setting     {} {}", name, value));
  print_arguments(cursor);
  if (const std::string problem = launch_problem(launch); !problem.empty()) print_line("no result   " + problem);
  if (launch.overlapped && launch.after) print_line(fmt::format("note        {}", capture::kOverlapped));
  if (!launch.after) return;
  print_line(cursor.after().chunks.empty() ? "changed     nothing" : "changed");
  print_differences(changes_of(cursor), "before", "after");
}

Json launch_details_json(const Cursor& cursor) {
  const capture::Launch& launch = cursor.launch();
  const capture::Kernel& kernel = cursor.process().kernel(launch);
  Json arguments = Json::array();
  for (const capture::Parameter& parameter : kernel.parameters)
    arguments.push_back({{"offset", parameter.offset},
                         {"size", parameter.size},
                         {"bytes", to_hex(capture::argument_bytes(launch, parameter))},
                         {"pointers", Json::array()}});
  for (const ArgumentPointer& pointer : pointers_of(cursor))
    arguments[pointer.argument]["pointers"].push_back({{"at", pointer.offset},
                                                       {"allocation", pointer.allocation->id},
                                                       {"kind", name_of(pointer.allocation->kind)},
                                                       {"size", pointer.allocation->size},
                                                       {"offset", pointer.value - pointer.allocation->address}});
  Json settings = Json::object();
  for (const auto& [name, value] : settings_of(launch)) settings[name] = value;
  return {{"symbol", kernel.symbol},
          {"call", launch.call},
          {"settings", settings},
          {"arguments", arguments},
          {"changes", launch.after ? differences_json(changes_of(cursor)) : Json{}}};
}

}  // namespace reprise::report
