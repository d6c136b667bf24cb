#pragma once

#include "import/imported_launch.hpp"
#include "results/replay_result.hpp"

namespace reprise::imported {

// Far from any program's heap, stack and libraries, so a replay can have them.
inline constexpr std::uint64_t kRelocatedStart = 0x2000'0000'0000;
inline constexpr std::uint64_t kVariablesStart = 0x2100'0000'0000;

// The next address from `end` that leaves a gap, in which a replay sees overruns.
std::uint64_t place_after(std::uint64_t end);

// Moves the allocations. Nothing says which words are pointers, so every aligned 8 bytes that lie in an allocation, or
// just past it, count as one.
results::Relocation relocate(ImportedLaunch& whole);

}  // namespace reprise::imported
