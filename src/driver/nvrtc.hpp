#pragma once

#include <string>
#include <vector>

#include "base/file.hpp"

namespace reprise {

// Builds a cubin with NVRTC, which is loaded on first use. Each of `instances`, such as "scale<float>", is made even
// if the source does not use it. Throws an Error that holds the build log.
Bytes compile_cuda(const fs::path& file, const std::string& source, const std::vector<std::string>& instances,
                   std::uint32_t architecture, const std::vector<std::string>& options);

}  // namespace reprise
