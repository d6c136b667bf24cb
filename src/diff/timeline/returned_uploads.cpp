#include "diff/timeline/returned_uploads.hpp"

namespace reprise::diff {
namespace {

std::optional<std::uint64_t> sum_of(std::optional<std::uint64_t> one, std::optional<std::uint64_t> other) {
  return one && other ? std::optional{*one + *other} : std::nullopt;
}

}  // namespace

std::optional<bool> ReturnedBytes::equals(const ReturnedBytes& other) const {
  if (checksum && other.checksum) return checksum == other.checksum;
  if (by_chunks && other.by_chunks && offset == other.offset) return by_chunks == other.by_chunks;
  return std::nullopt;
}

std::optional<ReturnedBytes> ReturnedUploads::add_copy(const capture::MemoryState& memory, const capture::Call& call,
                                                       bool is_upload) {
  constexpr std::size_t kMostUploads = 256;
  const std::uint64_t size = call.size.value();
  const auto meets = [&](const Upload& upload, std::optional<std::uint64_t> start) {
    return start && *start < upload.range.end && upload.range.start < *start + size &&
           memory.find(upload.allocation) != nullptr;
  };
  std::optional<ReturnedBytes> read;
  for (const Upload& upload : uploads_) {
    if (!meets(upload, call.source)) continue;
    const auto& [checksum, by_chunks, offset] = upload.bytes;
    read = !read ? upload.bytes
                 : ReturnedBytes{sum_of(read->checksum, checksum), sum_of(read->by_chunks, by_chunks), read->offset};
  }
  std::erase_if(uploads_, [&](const Upload& upload) { return meets(upload, call.address); });
  const capture::Allocation* target = is_upload ? memory.holding(call.address.value()) : nullptr;
  if (target == nullptr || is_shared(target->kind)) return read;
  if (uploads_.size() == kMostUploads) uploads_.erase(uploads_.begin());
  uploads_.push_back({{*call.address, *call.address + size},
                      target->id,
                      {call.contents, {}, (*call.address - target->address) % kChunkSize}});
  return read;
}

void ReturnedUploads::add_launch(const capture::Cursor& cursor) {
  if (!cursor.launch().after) return clear();
  const std::vector<capture::ChunkChange>& changes = cursor.after().chunks;
  std::erase_if(uploads_, [&](Upload& upload) {
    const capture::Allocation* allocation = cursor.memory().find(upload.allocation);
    if (allocation == nullptr) return true;
    const auto first = static_cast<std::uint32_t>((upload.range.start - allocation->address) / kChunkSize);
    const std::uint64_t last = (std::min(upload.range.end - allocation->address, allocation->size) - 1) / kChunkSize;
    const auto change =
        std::ranges::lower_bound(changes, std::pair{allocation->id, first}, {}, [](const capture::ChunkChange& one) {
          return std::pair{one.allocation, one.chunk};
        });
    if (change != changes.end() && change->allocation == allocation->id && change->chunk <= last) return true;
    if (upload.bytes.by_chunks || !cursor.in_scope(*allocation)) return false;
    std::uint64_t sum = 0;
    for (const auto& [chunk, hash] : cursor.memory().entries().at(allocation->id).chunks.nonzero())
      sum += chunk >= first && chunk <= last ? hash.low * (2 * (chunk - first) + 1) : 0;
    upload.bytes.by_chunks = sum;
    return false;
  });
}

}  // namespace reprise::diff
