#pragma once

// A replay that goes otherwise than its recording is a finding only if the replay had all that the launch had. These
// give the reason to skip it when it may not have.

#include "capture/read/cursor.hpp"
#include "diff/compare/difference.hpp"
#include "image/rebind.hpp"

namespace reprise::replay {

struct SkipReason {
  std::string reason;
  std::optional<std::uint32_t> argument{};
};

// Why the launch cannot be run at all. Only a plain replay `takes_graphs` that are stored whole.
std::optional<std::string> reason_not_to_run(const capture::Process& process, const capture::Launch& launch,
                                             bool takes_graphs = false);
std::string reason_for_whole_graph(const capture::Launch& launch);

std::optional<SkipReason> skip_reason_for_hang(const capture::Cursor& cursor, const image::Hazards& hazards);
std::optional<SkipReason> skip_reason_for_fault(const capture::Cursor& cursor, const image::Hazards& hazards);
std::optional<SkipReason> skip_reason_for_difference(const capture::Cursor& cursor, const image::Hazards& hazards,
                                                     const std::vector<diff::Difference>& differences);

// Names the memory that lies outside a launch's scope, with the remedy if there is one.
std::string unreached_memory(const capture::Cursor& cursor);

// The first argument that looks like a pointer and lies in no live allocation. A word of a struct that is more
// likely padding counts only on request.
std::optional<SkipReason> invalid_pointer(const capture::Cursor& cursor, bool takes_unlikely = false);

}  // namespace reprise::replay
