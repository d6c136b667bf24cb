#include "replay/verdict/skip_reasons.hpp"

#include "capture/memory/nearby_allocations.hpp"

namespace reprise::replay {
namespace {

using capture::Allocation;
using capture::Cursor;

std::optional<SkipReason> unrecorded_state(const Cursor& cursor, const image::Hazards& hazards) {
  if (hazards.device_heap) return SkipReason{"its module uses malloc on the device, whose heap cannot be recorded"};
  if (hazards.function_addresses_in_code)
    return SkipReason{"its module was linked with -rdc and takes a function's address in code, which moves"};
  if (hazards.variables_in_mercury_code)
    return SkipReason{
        "its module was built with -rdc or -G for Blackwell, so its variables may not be at their addresses"};
  for (const capture::Note& note : cursor.process().notes())
    if (!note.unsupported_call.empty() && note.next_launch <= cursor.launch().number)
      return SkipReason{fmt::format("it may depend on {}, which is not recorded", note.unsupported_call)};
  if (cursor.launch().overlapped) return SkipReason{std::string{capture::kOverlapped}};
  return std::nullopt;
}

std::optional<SkipReason> outsider_may_have_written(const Allocation& allocation) {
  if (!is_shared(allocation.kind)) return std::nullopt;
  return SkipReason{fmt::format("{} may have written {} while it ran",
                                is_host_writable(allocation.kind) ? "the host" : "another process or GPU",
                                analysis::allocation_label(allocation))};
}

// Whether the recording holds the address of a __constant__ variable where it differs.
bool is_constant_address(const Cursor& cursor, const diff::Difference& difference) {
  const auto chunk = static_cast<std::uint32_t>(difference.offset / kChunkSize);
  const Bytes recorded = cursor.process().chunks().read(cursor.hash_after(difference.allocation, chunk), kChunkSize);
  const Allocation* target =
      cursor.memory().holding(load<std::uint64_t>(recorded, round_down(difference.offset % kChunkSize, 8)));
  return target != nullptr && target->kind == capture::MemoryKind::constant;
}

}  // namespace

std::string reason_for_whole_graph(const capture::Launch& launch) {
  return fmt::format("it is a whole graph, which only {} can compare: {}",
                     launch.nodes.empty() ? "diff" : "replay and diff", launch.opaque);
}

std::optional<std::string> reason_not_to_run(const capture::Process& process, const capture::Launch& launch,
                                             bool takes_graphs) {
  if (!launch.skip_reason.empty()) return launch.skip_reason;
  if (!launch.opaque.empty() && (launch.nodes.empty() || !takes_graphs)) return reason_for_whole_graph(launch);
  if (process.info().state == capture::StateLevel::full && launch.before) return std::nullopt;
  return fmt::format("it was recorded with --state {}; replay needs --state full", name_of(process.info().state));
}

std::string unreached_memory(const Cursor& cursor) {
  return cursor.process().info().scope == capture::Scope::all
             ? "pinned or shared memory that no pointer leads to, or another context's, which is not recorded"
             : "memory that no pointer leads to, which was not recorded; record with --scope all";
}

std::optional<SkipReason> invalid_pointer(const Cursor& cursor, bool takes_unlikely) {
  std::vector<capture::InvalidPointer> words = invalid_pointers(cursor);
  std::erase_if(words, [&](const capture::InvalidPointer& word) {
    return cursor.memory().holding(word.address - 1) != nullptr || (!word.is_likely && !takes_unlikely);
  });
  const auto word = std::ranges::max_element(words, {}, [](const capture::InvalidPointer& one) {
    return std::pair{one.is_pointer, one.is_likely};
  });
  if (word == words.end()) return std::nullopt;
  return SkipReason{
      fmt::format("argument {} ({:#x}{}) points to no allocation that was recorded", word->argument, word->address,
                  word->is_pointer ? "" : fmt::format(" at byte {}, if that is a pointer", word->at)),
      word->argument};
}

std::optional<SkipReason> skip_reason_for_hang(const Cursor& cursor, const image::Hazards& hazards) {
  if (!cursor.launch().after) return std::nullopt;  // it did not finish when it was recorded either
  for (const capture::ChunkChange& change : cursor.after().chunks)
    if (auto skip = outsider_may_have_written(*cursor.memory().find(change.allocation))) return skip;
  // It may be polling for a write that was undone before it ended.
  const capture::Kernel& kernel = cursor.process().kernel(cursor.launch());
  for (const capture::ArgumentPointer& pointer : capture::argument_pointers(kernel, cursor.launch(), cursor.memory()))
    if (auto skip = outsider_may_have_written(*pointer.allocation)) return SkipReason{skip->reason, pointer.argument};
  return unrecorded_state(cursor, hazards);
}

std::optional<SkipReason> skip_reason_for_fault(const Cursor& cursor, const image::Hazards& hazards) {
  if (!cursor.launch().after) return std::nullopt;
  if (auto skip = invalid_pointer(cursor, true)) return skip;
  if (auto skip = unrecorded_state(cursor, hazards)) return skip;
  for (const auto& [id, entry] : cursor.memory().entries()) {
    const Allocation& allocation = entry.allocation;
    if (cursor.in_scope(allocation)) continue;
    if (allocation.context == cursor.launch().context) return SkipReason{"it may use " + unreached_memory(cursor)};
    if (is_host_writable(allocation.kind) || cursor.launch().peers)
      return SkipReason{"it may use another context's memory through a pointer that is not among its arguments"};
  }
  return std::nullopt;
}

std::optional<SkipReason> skip_reason_for_difference(const Cursor& cursor, const image::Hazards& hazards,
                                                     const std::vector<diff::Difference>& differences) {
  // The launch may also have read what the host wrote, so this excuses its other differences too.
  for (const diff::Difference& difference : differences) {
    if (auto skip = outsider_may_have_written(*cursor.memory().find(difference.allocation)))
      return SkipReason{skip->reason, difference.argument};
  }
  const auto is_address = [&](const diff::Difference& difference) { return is_constant_address(cursor, difference); };
  if (!differences.empty() && std::ranges::all_of(differences, is_address))
    return SkipReason{"it stores the address of a __constant__ variable, which moves", differences[0].argument};
  if (std::ranges::any_of(cursor.launch().nodes, [](const capture::StoredNode& node) { return node.host.has_value(); }))
    return SkipReason{"the graph has a host function, which a replay leaves out"};
  return unrecorded_state(cursor, hazards);
}

}  // namespace reprise::replay
