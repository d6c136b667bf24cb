#pragma once

#include "capture/format/layout.hpp"
#include "capture/write/chunk_writer.hpp"
#include "capture/write/job.hpp"
#include "capture/write/log_writer.hpp"

namespace reprise::capture {

Manifest new_manifest(std::string run, std::vector<std::string> command);

// Makes `folder` a capture if it is absent or empty. False when it holds anything but a capture of the same run.
bool create_or_join(const fs::path& folder, const Manifest& manifest, Access access = Access::owner);

// Writes one process's part of a capture. Only chunks() is thread-safe. A chunk must be stored before a state or a
// line names it.
class ProcessWriter : public LogWriter {
 public:
  // Takes the number of its rank, or else the lowest that is free.
  ProcessWriter(const fs::path& capture, const ProcessInfo& info, ChunkWriter::Admit admit,
                const std::optional<Rank>& rank = {});

  const ProcessFiles& files() const { return files_; }
  ChunkWriter& chunks() { return chunks_; }

  // Marks the process as complete. Nothing may be written afterwards.
  void seal(std::map<std::string, std::string> libraries = {});

 private:
  ProcessWriter(const ProcessFiles& files, const ProcessInfo& info, ChunkWriter::Admit admit);

  ProcessFiles files_;
  ChunkWriter chunks_;
};

}  // namespace reprise::capture
