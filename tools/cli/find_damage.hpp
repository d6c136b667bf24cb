#pragma once

#include "capture/capture.hpp"

namespace reprise::cli {

// Checks every stored byte, behind a progress bar, and gives the first thing wrong.
std::optional<std::string> find_damage(const capture::Capture& capture);

}  // namespace reprise::cli
