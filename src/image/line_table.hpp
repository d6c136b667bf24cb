#pragma once

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/fields.hpp"

namespace reprise::image {

struct SourceLine {
  std::string file;
  std::uint32_t line = 0;
  REPRISE_FIELDS(file, line)
  bool operator==(const SourceLine&) const = default;
};

// Of the instruction at that offset in a kernel's code. Where that comes from a library's inlined function, it is the
// line that calls it. Nothing if the cubin has no lines. Throws an Error if they are damaged.
std::optional<SourceLine> source_line(ByteView cubin, std::string_view symbol, std::uint64_t offset);

}  // namespace reprise::image
