#include "capture/write/process_writer.hpp"

#include <fcntl.h>

#include <ctime>

#include "capture/format/line_codec.hpp"
#include "capture/format/process_list.hpp"

namespace reprise::capture {
namespace {

// A rank's first process gets the rank's number, and its others the same places in later rounds of all the ranks.
ProcessFiles claim_process(const fs::path& capture, const std::optional<Rank>& rank) {
  for (std::uint32_t number = rank ? rank->number : 0;; number += rank ? rank->count.value_or(1) : 1) {
    ProcessFiles files{capture, number};
    if (create_folder(files.folder(), Access::group_if_shared)) return files;
  }
}

// Another process of the run may be publishing its manifest at this moment, or holding the lock on the process list.
bool is_unclaimed(const fs::path& folder) {
  return std::ranges::all_of(fs::directory_iterator{folder}, [](const fs::directory_entry& entry) {
    return entry.path().extension() == ".draft" ||
           (entry.path().filename() == process_list_path({}) && entry.file_size() == 0);
  });
}

}  // namespace

Manifest new_manifest(std::string run, std::vector<std::string> command) {
  Manifest manifest;
  manifest.written_by = "reprise " REPRISE_VERSION;
  manifest.run = std::move(run);
  manifest.started = std::time(nullptr);
  manifest.command = std::move(command);
  return manifest;
}

bool create_or_join(const fs::path& folder, const Manifest& manifest, Access access) {
  std::error_code error;
  if (fs::exists(folder, error) && !fs::is_directory(folder, error)) return false;
  create_folder(folder, access);
  if (is_unclaimed(folder) && publish_file(manifest_path(folder), bytes_of(encode_line(manifest)))) return true;
  try {
    return read_manifest(manifest_path(folder)).run == manifest.run;
  } catch (const Error&) {
    return false;
  }
}

ProcessWriter::ProcessWriter(const fs::path& capture, const ProcessInfo& info, ChunkWriter::Admit admit,
                             const std::optional<Rank>& rank)
    : ProcessWriter{claim_process(capture, rank), info, std::move(admit)} {}

ProcessWriter::ProcessWriter(const ProcessFiles& files, const ProcessInfo& info, ChunkWriter::Admit admit)
    : LogWriter{File::create(files.journal()), File::create(files.states()), File::create(files.launch_table())},
      files_{files},
      chunks_{files_, std::move(admit)} {
  // Tells readers that the process lives. Unlike flock, this lock is not inherited by a forked child.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  fcntl(journal().descriptor(), F_SETLK, &lock);
  ProcessList{files_.folder().parent_path()}.add({files_.number()});
  publish_file(files_.info(), bytes_of(encode_line(info)));
}

void ProcessWriter::seal(std::map<std::string, std::string> libraries) {
  Seal seal = finish();
  seal.libraries = std::move(libraries);
  chunks_.finish(seal);
  publish_file(files_.seal(), bytes_of(encode_line(seal)));
}

}  // namespace reprise::capture
