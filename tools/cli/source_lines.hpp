#pragma once

#include "capture/format/records.hpp"

namespace reprise::cli {

// "main.cpp:12". Nothing without libdw or debug information, or if the file has been built again since.
std::string source_line_of(const capture::Frame& frame);

}  // namespace reprise::cli
