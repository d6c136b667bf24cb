#pragma once

// Accesses outside the memory that a launch was given.

#include "check/experiments.hpp"
#include "check/findings.hpp"
#include "check/ownership.hpp"

namespace reprise::checking {

inline constexpr std::string_view kGraphKeepsAddresses =
    "a graph keeps the addresses that it was captured with, so its tensors must outlive it";

std::optional<Region> nearest_given(const capture::LaunchMemory& scene, const Ownership::Given& given,
                                    std::uint64_t address);
// "2.0 GiB before i8[524400, 4096], allocated at model.py:16"
std::string distance_text(const Region& region, std::uint64_t address);

// Those of the scene's launch, once the pointers in what it read have been followed too.
ByteSet outside_of(const capture::LaunchMemory& scene, const Ownership& ownership, Ownership::Given& given,
                   const Observation& seen, Experiments& experiments);

// An out-of-bounds or a use-after-free, by the first of those bytes.
Finding stray_access(const capture::LaunchMemory& scene, const Ownership::Given& given, const Work& work,
                     const ByteSet& bytes, bool is_write);

}  // namespace reprise::checking
