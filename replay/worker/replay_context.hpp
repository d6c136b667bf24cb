#pragma once

#include "replay/memory/gpu_memory.hpp"
#include "replay/memory/textures.hpp"
#include "replay/supervisor/protocol.hpp"
#include "replay/worker/launcher.hpp"

namespace reprise::replay {

// All that a worker keeps on the GPU to run the launch that its cursor stands on.
struct ReplayContext {
  ReplayContext(const Gpu& on, AddressSpace& space, capture::Cursor& walk, const Job& job)
      : gpu{on},
        cursor{walk},
        memory{on, space, walk, job.reach_first},
        modules{on},
        launcher{on, memory.scanner(), job.settings.has_tool},
        textures{on, walk},
        unsafe_patterns{job.unsafe_patterns} {}

  const Gpu& gpu;
  capture::Cursor& cursor;
  GpuMemory memory;
  Modules modules;
  Launcher launcher;
  Textures textures;
  std::vector<std::string> unsafe_patterns;
};

// What to use in place of a launch's recorded code and geometry.
struct Variant {
  const NewCode::Match* code = nullptr;
  std::optional<capture::Dimensions> grid{};
  std::optional<capture::Dimensions> block{};
  std::optional<std::uint32_t> shared{};
  const NewCode* for_nodes = nullptr;  // of a whole graph, for which `code` stands

  bool is_as_recorded() const { return code == nullptr && !grid && !block && !shared; }
  // Whether that is so but for the file that the code comes from.
  bool changes_nothing() const { return (code == nullptr || code->is_same_module) && !grid && !block && !shared; }
};

class WholeGraph;

// A variant that is loaded.
struct Setup {
  Modules::Function function;
  capture::Launch launch;
  bool is_as_recorded;
  std::shared_ptr<const WholeGraph> graph{};  // to launch in place of the function
};

}  // namespace reprise::replay
