#pragma once

#include <link.h>

#include <map>
#include <string>

#include "base/bytes.hpp"

namespace reprise::interpose {

// The driver and the GPU libraries that this process has loaded, as "libcublas" -> "libcublas.so.13, build 1a2b3c4d".
// Others are left out, since captures get shared.
std::map<std::string, std::string> loaded_gpu_libraries();

// Empty if it has none.
ByteView build_id(const dl_phdr_info& library);

}  // namespace reprise::interpose
