#include "describe/launch_details.hpp"

#include <set>

#include "analysis/values.hpp"
#include "base/quantity.hpp"
#include "describe/launch_checks.hpp"
#include "describe/pointer_notes.hpp"
#include "describe/stacks.hpp"
#include "describe/tensor_text.hpp"
#include "driver/attributes.hpp"

namespace reprise::describe {
namespace {

using analysis::LaunchBuffers;
using capture::ArgumentPointer;
using capture::Cursor;

std::vector<diff::Difference> changes_of(const LaunchBuffers& buffers) {
  std::vector<analysis::ChunkKey> chunks;
  for (const capture::ChunkChange& change : buffers.cursor().after().chunks)
    chunks.push_back({change.allocation, change.chunk});
  if (!buffers.has_bytes()) return diff::compare_hashes(buffers, chunks);
  return diff::compare_bytes(buffers, chunks, [&](analysis::ChunkKey chunk) {
    const Bytes before = buffers.before(chunk);
    return diff::ChunkVersions{before, before, before, buffers.after(chunk)};
  });
}

// What a pointer leads to, as far as the capture tells.
struct Contents {
  std::optional<bool> is_written;
  numeric::TypeGuess type;
  std::optional<numeric::Statistics> statistics;
  std::optional<analysis::KnownTensor> tensor;
};

Contents contents_of(const LaunchBuffers& buffers, const ArgumentPointer& pointer) {
  const capture::Launch& launch = buffers.cursor().launch();
  const analysis::Buffer buffer = buffers.buffer_of(pointer);
  Contents contents{{}, buffers.type_of(buffer), {}, analysis::tensor_at(buffers.cursor(), pointer.value)};
  if (!launch.before || !launch.skip_reason.empty() || !buffers.cursor().in_scope(*pointer.allocation)) return contents;
  if (launch.after) contents.is_written = buffers.is_written(buffer);
  if (buffers.has_bytes() && contents.type.certainty != numeric::Certainty::unknown)
    contents.statistics =
        (contents.is_written == true ? analysis::written_statistics : analysis::passed_statistics)(buffers, buffer);
  return contents;
}

std::string statistics_text(const numeric::Statistics& values, bool is_written, bool is_tensor) {
  std::string text =
      is_written ? counted(values.count, "value") + " changed" : "the first " + counted(values.count, "value");
  // Nothing says where an input ends, so what is counted may belong to a neighbour.
  if (!is_written && !is_tensor && values.finite() != values.count) text += ", which may run past its end";
  if (values.finite() != 0)
    text += fmt::format(": min {:.6g}, max {:.6g}, mean {:.6g}", values.min, values.max, values.mean);
  for (const auto& [count, name] :
       {std::pair{values.zeros, "zero"}, {values.nan, "NaN"}, {values.inf, "+Inf"}, {values.negative_inf, "-Inf"}})
    if (count != 0) text += fmt::format("; {} {}", count, name);
  return text;
}

void add_contents(Lines& lines, const Contents& contents) {
  if (const auto& tensor = contents.tensor)
    lines.push_back("              " + tensor_text(*tensor) + strides_text(*tensor) + allocated_text(*tensor));
  const std::string_view direction = !contents.is_written ? "" : *contents.is_written ? "written; " : "not changed; ";
  lines.push_back(fmt::format("              {}{}", direction, type_text(contents.type.type, contents.type.certainty)));
  if (contents.statistics)
    lines.push_back("              " +
                    statistics_text(*contents.statistics, contents.is_written == true, contents.tensor.has_value()));
}

std::string attribute_value(const capture::LaunchAttribute& attribute) {
  if (attribute.value.size() == sizeof(capture::Dimensions))
    return dimensions_text(load<capture::Dimensions>(attribute.value));
  return attribute.value.size() == sizeof(int) ? std::to_string(load<int>(attribute.value)) : to_hex(attribute.value);
}

// Launch attributes, function attributes and limits, by name.
std::vector<std::pair<std::string, std::string>> settings_of(const capture::Launch& launch) {
  std::vector<std::pair<std::string, std::string>> settings;
  settings.reserve(launch.attributes.size() + launch.function_attributes.size() + launch.limits.size());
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
  return fmt::format("{:#x} -> {} ({}) + {}", pointer.value, analysis::allocation_label(*pointer.allocation),
                     format_size(pointer.allocation->size), pointer.value - pointer.allocation->address);
}

void add_arguments(Lines& lines, const LaunchBuffers& buffers) {
  const Cursor& cursor = buffers.cursor();
  const auto& parameters = cursor.process().kernel(cursor.launch()).parameters;
  const PointerNotes notes{cursor};
  for (std::uint32_t index = 0; index < parameters.size(); ++index) {
    const ByteView bytes = capture::argument_bytes(cursor.launch(), parameters[index]);
    std::vector<ArgumentPointer> own = buffers.pointers();
    std::erase_if(own, [&](const ArgumentPointer& pointer) { return pointer.argument != index; });
    const bool is_pointer = bytes.size() == sizeof(std::uint64_t) && !own.empty();
    lines.push_back(
        fmt::format("argument {:<2} {}", index, is_pointer ? pointer_text(own.front()) : value_text(bytes)));
    for (const ArgumentPointer& pointer : own) {
      if (!is_pointer)
        lines.push_back(fmt::format("            at byte {}: {}", pointer.offset, pointer_text(pointer)));
      if (analysis::is_left_over(cursor, pointer.value)) {
        lines.emplace_back("              its operator does not have that tensor, so this may be only padding");
      } else {
        add_contents(lines, contents_of(buffers, pointer));
      }
    }
    for (const std::string& line : notes.lines(index)) lines.push_back("              " + line);
  }
}

void add_stacks(Lines& lines, const LaunchBuffers& buffers) {
  const auto add = [&](std::optional<std::uint32_t> stack, const std::string& heading) {
    std::ranges::move(stack_lines(buffers.cursor().process(), stack, heading), std::back_inserter(lines));
  };
  add(buffers.cursor().launch().stack, "launched from");
  std::set<std::uint32_t> listed;
  for (const ArgumentPointer& pointer : buffers.pointers())
    if (listed.insert(pointer.allocation->id).second)
      add(pointer.allocation->stack, analysis::allocation_label(*pointer.allocation) + " was made from");
}

}  // namespace

std::string graph_text(const capture::Launch& launch) {
  if (!launch.graph) return {};
  const capture::GraphPlace& place = *launch.graph;
  return fmt::format("graph {}, launch {}, {}", place.graph, place.launch,
                     place.node ? fmt::format("node {}", *place.node) : "as one step: " + launch.opaque);
}

std::string launch_problem(const capture::Launch& launch) {
  return has_failed(launch) ? "it faulted, or never finished" : launch.skip_reason;
}

Lines launch_lines(const LaunchBuffers& buffers) {
  Lines lines;
  const Cursor& cursor = buffers.cursor();
  const capture::Launch& launch = cursor.launch();
  const capture::Process& process = cursor.process();
  lines.push_back(fmt::format("launch      {}, by {} on stream {} of {}", to_string({process.number(), launch.number}),
                              launch.call, launch.stream, process.context(launch).name));
  if (const std::string site = site_text(origin_of(process, launch)); !site.empty())
    lines.push_back("from        " + site);
  lines.push_back("kernel      " + demangle(process.kernel(launch).symbol));
  for (const std::string& range : launch.ranges) lines.push_back("inside      " + range);
  for (const auto caught = launch.caught.value_or(capture::Catch{}); const std::string& line : caught.details)
    lines.push_back("caught      " + line);
  if (launch.graph) lines.push_back("part of     " + graph_text(launch));
  for (const capture::StoredNode& node : launch.nodes)
    if (node.kernel)
      lines.push_back(fmt::format(
          "{:12}{}{}", fmt::format("node {}", node.number),
          printable(short_name(process.kernel(launch_of(launch, node)).symbol)),
          node.inside ? fmt::format(", in body {} of node {}", node.inside->index, node.inside->node) : ""));
  if (launch.opaque.empty())
    lines.push_back(fmt::format("geometry    grid {}, block {}, {} of dynamic shared memory",
                                dimensions_text(launch.grid), dimensions_text(launch.block),
                                format_size(launch.shared)));
  extend(lines, resource_lines(process, launch));
  for (const auto& [name, value] : settings_of(launch)) lines.push_back(fmt::format("setting     {} {}", name, value));
  add_arguments(lines, buffers);
  if (const std::string problem = launch_problem(launch); !problem.empty()) lines.push_back("no result   " + problem);
  if (launch.overlapped && launch.after) lines.push_back(fmt::format("note        {}", capture::kOverlapped));
  if (launch.after) {
    lines.emplace_back(cursor.after().chunks.empty() ? "changed     nothing" : "changed");
    for (const std::string& line : change_lines(changes_of(buffers))) lines.push_back("    " + line);
  }
  add_stacks(lines, buffers);
  return lines;
}

Json launch_json(KernelNames& names, const capture::Process& process, const capture::Launch& launch) {
  Json object = names.identify({process.number(), launch.number}, process.kernel(launch).symbol);
  object.update(site_json(origin_of(process, launch)));
  object["grid"] = launch.grid;
  object["block"] = launch.block;
  object["shared"] = launch.shared;
  object["stream"] = launch.stream;
  object["graph"] = encode(launch.graph);
  object["opaque"] = text_or_null(launch.opaque);
  object["overlapped"] = launch.overlapped.value_or(false);
  object["caught"] =
      launch.caught ? Json{{"event", name_of(launch.caught->event)}, {"details", launch.caught->details}} : Json{};
  object["reason"] = text_or_null(launch_problem(launch));
  return object;
}

Json launch_details_json(const LaunchBuffers& buffers) {
  const Cursor& cursor = buffers.cursor();
  const capture::Launch& launch = cursor.launch();
  const capture::Kernel& kernel = cursor.process().kernel(launch);
  const PointerNotes notes{cursor};
  Json arguments = Json::array();
  for (const capture::Parameter& parameter : kernel.parameters)
    arguments.push_back({{"offset", parameter.offset},
                         {"size", parameter.size},
                         {"bytes", to_hex(capture::argument_bytes(launch, parameter))},
                         {"pointers", Json::array()},
                         {"suspect_pointers", notes.json(static_cast<std::uint32_t>(arguments.size()))}});
  for (const ArgumentPointer& pointer : buffers.pointers()) {
    const auto [is_written, type, statistics, tensor] = contents_of(buffers, pointer);
    arguments[pointer.argument]["pointers"].push_back(
        {{"at", pointer.offset},
         {"address", fmt::format("{:#x}", pointer.value)},
         {"allocation", pointer.allocation->id},
         {"kind", name_of(pointer.allocation->kind)},
         {"size", pointer.allocation->size},
         {"offset", pointer.value - pointer.allocation->address},
         {"direction", is_written ? Json(*is_written ? "written" : "passed") : Json{}},
         {"dtype", name_of(type.type)},
         {"certainty", name_of(type.certainty)},
         {"statistics", encode(statistics)},
         {"tensor", tensor ? tensor_json(*tensor) : Json{}},
         {"allocated_at", encode(cursor.labels().line(pointer.allocation->site))},
         {"stack", stack_json(cursor.process(), pointer.allocation->stack)}});
  }
  Json changes = launch.after ? differences_json(changes_of(buffers)) : Json{};
  for (Json& change : changes) change.erase("standing");
  Json tensors = Json::array();
  for (const auto& [tensor, argument, is_written] : tensors_of(buffers)) {
    tensors.push_back(tensor_json(tensor));
    tensors.back().update({{"argument", encode(argument)}, {"written", encode(is_written)}});
  }
  Json copies = Json::array();
  for (const capture::Call& copy : cursor.copies()) {
    copies.push_back({{"call", copy.name}, {"size", encode(copy.size)}});
    copies.back().update(site_json(origin_of(cursor.process(), copy)));
  }
  Json settings = Json::object();
  for (const auto& [name, value] : settings_of(launch)) settings[name] = value;
  Json details{
      {"symbol", kernel.symbol}, {"call", launch.call},    {"ranges", launch.ranges},
      {"settings", settings},    {"arguments", arguments}, {"tensors", tensors},
      {"copies", copies},        {"changes", changes},     {"stack", stack_json(cursor.process(), launch.stack)}};
  details.update(resources_json(cursor.process(), launch));
  return details;
}

}  // namespace reprise::describe
