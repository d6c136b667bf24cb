#pragma once

// One launch with all its memory at hand: what another tool's file holds, and what an imported capture does.

#include "capture/read/capture.hpp"

namespace reprise::imported {

inline constexpr std::uint64_t kLargestImport = std::uint64_t{16} << 30;

struct Region {
  capture::Allocation allocation;
  Bytes before;
  Bytes after;
};

struct ImportedLaunch {
  capture::ProcessInfo info;
  capture::Context context;
  Bytes code;
  std::vector<capture::TextureReference> textures;
  capture::Kernel kernel;
  capture::Launch launch;
  std::vector<Region> regions;  // in the order of their ids, which start at 0
};

// Into an empty folder.
void write_imported_launch(const ImportedLaunch& whole, const fs::path& folder);

// Null unless the capture was imported, and is whole.
const capture::Process* imported_process(const capture::Capture& capture);
// Throws Damage.
ImportedLaunch read_imported_launch(const capture::Process& process);

}  // namespace reprise::imported
