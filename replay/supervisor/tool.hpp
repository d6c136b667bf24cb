#pragma once

#include <string>
#include <vector>

namespace reprise::replay {

// Divides the text of --under as a shell would. For NVIDIA's tools, it adds the options that keep them to the replayed
// kernel, unless the user gave those.
std::vector<std::string> tool_command(const std::string& text);

}  // namespace reprise::replay
