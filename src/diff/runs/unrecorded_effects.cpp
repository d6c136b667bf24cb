#include "diff/runs/unrecorded_effects.hpp"

#include <algorithm>

namespace reprise::diff {
namespace {

// The first that may be an output, and leads neither into an allocation, nor to the end of one or to just below one.
std::optional<std::uint32_t> argument_to_nowhere(const LaunchBuffers& side) {
  constexpr std::uint64_t kLowestPlausible = std::uint64_t{1} << 40;
  constexpr std::uint64_t kFarthestBase = 1 << 20;
  const capture::Cursor& cursor = side.cursor();
  for (std::uint32_t argument = 0; argument < cursor.kernel().parameters.size(); ++argument) {
    const ByteView bytes = capture::argument_bytes(cursor.launch(), cursor.kernel().parameters[argument]);
    const std::string& type = side.type_name(argument);
    if (bytes.size() != sizeof(void*) || numeric::points_to_const(type) ||
        (!type.empty() && type.find('*') == std::string::npos))
      continue;
    const auto value = load<std::uint64_t>(bytes);
    if (value < kLowestPlausible || value >= kHostAddressEnd || cursor.memory().holding(value) != nullptr ||
        cursor.memory().holding(value - 1) != nullptr)
      continue;
    const auto is_just_above = [&](const auto& entry) {
      return entry.second.allocation.address - value <= kFarthestBase && cursor.in_scope(entry.second.allocation);
    };
    const auto is_left_out = [&](const auto& entry) { return !cursor.in_scope(entry.second.allocation); };
    // With all memory in scope, what it changed shows where the pointer leads.
    if (std::ranges::none_of(cursor.memory().entries(), is_just_above) &&
        (cursor.after().chunks.empty() || std::ranges::any_of(cursor.memory().entries(), is_left_out)))
      return argument;
  }
  return std::nullopt;
}

}  // namespace

std::string unrecorded_output(const LaunchPair& pair) {
  for (const LaunchBuffers* side : {&pair.first, &pair.second}) {
    const capture::Module* module = side->cursor().process().module(side->cursor().launch());
    if (module != nullptr && module->heap) return "its module uses the device heap, which is not recorded";
    if (const auto argument = argument_to_nowhere(*side))
      return fmt::format("argument {} points into no allocation, so what it wrote there is not recorded", *argument);
  }
  if (!pair.first.cursor().after().chunks.empty() || !pair.second.cursor().after().chunks.empty()) return {};
  for (const auto& [id, entry] : pair.second.cursor().memory().entries())
    if (is_shared(entry.allocation.kind) && !pair.second.cursor().in_scope(entry.allocation))
      return fmt::format("it changed nothing that is recorded; a write to {}, which no pointer leads to, would not be",
                         allocation_label(entry.allocation));
  return {};
}

std::string untested_overlap(const Work& ours, const Work& theirs, std::optional<bool> has_other_code) {
  constexpr std::string_view kUndone = "recording makes it wait for the launch before it, which can hide a race";
  if (ours.is_dependent != theirs.is_dependent)
    return fmt::format("it is a dependent launch only in the {} run; {}", ours.is_dependent ? "first" : "second",
                       kUndone);
  if (has_other_code == false) return {};
  const std::string_view changed = has_other_code ? "its code" : "its module";
  if (ours.is_dependent) return fmt::format("it is a dependent launch, and {} changed; {}", changed, kUndone);
  if (!theirs.has_dependent) return {};
  return fmt::format(
      "{} changed, and recording keeps the dependent launch after it from starting early, which can hide a race",
      changed);
}

bool may_be_written_by_others(const LaunchPair& pair, const std::array<Timeline*, 2>& runs,
                              const OutputComparison& outputs, const LaunchChanges& changes) {
  return outputs.may_be_timing && std::ranges::any_of(outputs.differences, [&](const Difference& difference) {
           if (!is_shared(difference.kind)) return false;
           const capture::Allocation* theirs =
               pair.counterpart(pair.first, *pair.first.cursor().memory().find(difference.allocation));
           return changes.none() || is_only_read(pair, difference) ||
                  runs[0]->filled_by_others.contains(difference.allocation) ||
                  (theirs != nullptr && runs[1]->filled_by_others.contains(theirs->id));
         });
}

bool is_only_read(const LaunchPair& pair, const Difference& difference) {
  const capture::Allocation* ours = pair.first.cursor().memory().find(difference.allocation);
  return is_shared(difference.kind) && pair.first.only_reads(ours) &&
         pair.second.only_reads(pair.counterpart(pair.first, *ours));
}

}  // namespace reprise::diff
