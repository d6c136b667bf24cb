#include "capture/format/process_list.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "capture/format/layout.hpp"
#include "capture/format/line_codec.hpp"

namespace reprise::capture {
namespace {

// On a network file system, appends are whole only under a lock. It ends when the file is closed.
void lock(const File& file, short type) {
  struct flock request {};
  request.l_type = type;
  TEMP_FAILURE_RETRY(fcntl(file.descriptor(), F_SETLKW, &request));
}

std::vector<ProcessListEntry> entries_of(const File& file) {
  if (file.size() > kLongestLine)
    fail<Damage>("{} is larger than any list of processes; copy or record the capture again", file.path().string());
  std::vector<ProcessListEntry> entries;
  const Bytes contents = file.read(0, file.size());
  for (std::string_view rest = text_of(contents); !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    entries.push_back(decode_process_list_entry(line, file.path()));
    rest.remove_prefix(line.size());
  }
  return entries;
}

}  // namespace

ProcessList::ProcessList(const fs::path& capture) : file_{File::open_to_append(process_list_path(capture))} {
  lock(file_, F_WRLCK);
}

std::vector<ProcessListEntry> ProcessList::entries() const { return entries_of(file_); }

void ProcessList::add(const ProcessListEntry& entry) const { file_.append(bytes_of(encode_line(entry))); }

void ProcessList::clear() const {
  if (ftruncate(file_.descriptor(), 0) != 0) fail("cannot write {}: {}", file_.path().string(), system_error());
}

std::vector<ProcessListEntry> read_process_list(const fs::path& capture) {
  if (!is_present(process_list_path(capture))) return {};
  const File file = File::open(process_list_path(capture));
  lock(file, F_RDLCK);
  return entries_of(file);
}

Launchers count_launchers(const std::vector<ProcessListEntry>& process_list) {
  Launchers launchers;
  for (const ProcessListEntry& entry : process_list) {
    launchers.expected = std::max(launchers.expected, entry.launchers.value_or(0));
    launchers.joined += !entry.launcher.empty();
    launchers.ended += !entry.ended.empty();
  }
  return launchers;
}

}  // namespace reprise::capture
