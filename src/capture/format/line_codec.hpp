#pragma once

// Records as checksummed lines of JSON.

#include <optional>
#include <string>

#include "base/file.hpp"
#include "capture/format/records.hpp"

namespace reprise::capture {

inline constexpr std::uint64_t kLongestLine = 64 << 20;

// With the newline.
std::string encode_line(const Record& record);
std::string encode_line(const Manifest& manifest);
std::string encode_line(const ProcessInfo& info);
std::string encode_line(const Seal& seal);
std::string encode_line(const ProcessListEntry& entry);

// Without the newline. Nothing for a type of record that this version does not know; an Error for a bad line.
std::optional<Record> decode_record(std::string_view line);

// With the newline. `file` is for the message.
ProcessListEntry decode_process_list_entry(std::string_view line, const fs::path& file);

Manifest read_manifest(const fs::path& file);
ProcessInfo read_process_info(const fs::path& file);
Seal read_seal(const fs::path& file);

}  // namespace reprise::capture
