#pragma once

// What differs between two runs, apart from memory.

#include "diff/runs/launch_pair.hpp"

namespace reprise::diff {

struct LaunchChanges {
  std::optional<bool> code = false;  // nothing, if its module changed and the capture cannot tell where
  bool geometry = false;
  std::vector<std::uint32_t> arguments{};
  std::vector<std::uint32_t> structs{};  // arguments with other bytes, which may be only their padding
  std::optional<std::vector<std::string>>
      in_graph{};      // for a whole graph, a line for each node that is known to differ
  bool nodes = false;  // their arguments, copies or conditions do, and not only in padding

  bool any() const { return code == true || geometry || nodes || !arguments.empty(); }
  // Apart from such structs.
  bool none() const { return code == false && !any(); }
};

class ChangeFinder {
 public:
  LaunchChanges find(const LaunchPair& pair);
  std::optional<bool> code(const LaunchPair& pair);

 private:
  std::optional<bool> code(const LaunchPair& pair, const capture::Launch& ours, const capture::Launch& theirs);
  LaunchChanges find_in_graph(const LaunchPair& pair);

  std::map<std::pair<std::uint32_t, std::uint32_t>, std::optional<bool>>
      has_other_code_;  // by the ids of the two kernels
};

// A line for each thing that differs in GPU, driver, libraries or CUDA's variables.
std::vector<std::string> setting_changes(const capture::Process& first, const capture::Process& second);
bool have_other_architectures(const capture::Process& first, const capture::Process& second);

}  // namespace reprise::diff
