#pragma once

// Bytes that the host uploads, and reads back before any launch has changed them. They are no launch's result, so
// nothing else compares them.

#include "capture/read/cursor.hpp"

namespace reprise::diff {

// What is known of such bytes.
struct ReturnedBytes {
  std::optional<std::uint64_t> checksum;   // as the recorder took it
  std::optional<std::uint64_t> by_chunks;  // as a snapshot saw them, with their neighbours
  std::uint64_t offset = 0;                // in their first chunk

  // Nothing, if the two cannot be compared.
  std::optional<bool> equals(const ReturnedBytes& other) const;
};

class ReturnedUploads {
 public:
  // Gives them, if the copy reads any.
  std::optional<ReturnedBytes> add_copy(const capture::MemoryState& memory, const capture::Call& call, bool is_upload);
  void add_launch(const capture::Cursor& cursor);
  void clear() { uploads_.clear(); }

 private:
  struct Upload {
    capture::AddressRange range;
    std::uint32_t allocation;
    ReturnedBytes bytes;
  };
  std::vector<Upload> uploads_;  // the latest, that nothing has changed since
};

}  // namespace reprise::diff
