#include "capture/roster.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "capture/layout.hpp"
#include "capture/line_codec.hpp"

namespace reprise::capture {

void add_to_roster(const fs::path& capture, const RosterEntry& entry) {
  const File roster = File::open_to_append(roster_path(capture));
  // On a network file system, appends are whole only under a lock.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  TEMP_FAILURE_RETRY(fcntl(roster.descriptor(), F_SETLKW, &lock));
  roster.append(bytes_of(encode_line(entry)));
}

std::vector<RosterEntry> read_roster(const fs::path& capture) {
  std::vector<RosterEntry> entries;
  if (!fs::exists(roster_path(capture))) return entries;
  const Bytes contents = read_file(roster_path(capture), kLongestLine);
  for (std::string_view rest = text_of(contents); !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    entries.push_back(decode_roster_entry(line, roster_path(capture)));
    rest.remove_prefix(line.size());
  }
  return entries;
}

}  // namespace reprise::capture
