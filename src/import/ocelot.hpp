#pragma once

// The kernel checkpoints that GPU Ocelot's PassThroughDevice wrote. docs/internals/format.md describes them.

#include "import/imported_launch.hpp"

namespace reprise::imported {

// Throws an Error that names the line or the key.
ImportedLaunch read_ocelot(std::string_view text);

}  // namespace reprise::imported
