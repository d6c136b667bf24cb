#pragma once

// Each gives one reader some bytes, and uses what it read as reprise would. An Error is the right answer to bad input.
// Any other exception, like a crash, a hang or a huge allocation, is a fault.

#include "base/bytes.hpp"

namespace reprise::fuzz {

// A capture in one file, or several files that each follow a line "\n>>> NAME\n". Checksums are put right first, or
// hardly any input would get past them.
void read_capture(ByteView input);
void read_fatbin(ByteView input);
void read_cubin(ByteView input);
void read_ocelot(ByteView input);
void read_xla(ByteView input);
// Without its first line and its checksum, which are added.
void read_golden(ByteView input);

}  // namespace reprise::fuzz
