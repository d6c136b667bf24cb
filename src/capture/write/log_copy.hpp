#pragma once

#include "capture/read/chunk_reader.hpp"
#include "capture/write/process_writer.hpp"

namespace reprise::capture {

// Joins the segments of a log of checkpoints, each of which begins where the last ends. It copies the chunks that they
// need, and leaves out the counts. Throws Damage.
void copy_log(std::span<const ProcessFiles> segments, const ChunkReader& chunks, ProcessWriter& writer,
              const std::function<void(std::uint64_t done, std::uint64_t total)>& progress);

}  // namespace reprise::capture
