#pragma once

#include <map>
#include <string>

namespace reprise::capture {

// The driver and the GPU libraries that this process has loaded, as "libcublas" -> "libcublas.so.13, build 1a2b3c4d".
// Others are left out, since captures get shared.
std::map<std::string, std::string> loaded_gpu_libraries();

}  // namespace reprise::capture
