#include "capture/format/state_change.hpp"

#include <algorithm>

#include "capture/format/layout.hpp"

namespace reprise::capture {
namespace {

constexpr std::uint32_t kStateMagic = 0x54535052;  // "RPST"
constexpr std::uint32_t kFollowsUnrecordedWork = 1;
constexpr std::uint32_t kHasPlace = 2;

// A record's checksums hold wherever it lies, so its flags say where that should be.
std::uint32_t place_flags(std::uint64_t offset) { return static_cast<std::uint32_t>(offset & ~3U) | kHasPlace; }

struct Header {
  std::uint64_t check;  // of the rest of the header
  std::uint32_t magic;
  std::uint32_t flags;
  std::uint32_t chunk_count;
  std::uint32_t reached_count;
  std::uint64_t body_check;
};
static_assert(sizeof(Header) == 32 && sizeof(ChunkChange) == 24);

std::uint64_t header_check(const Header& header) { return checksum(object_bytes(header).subspan(sizeof header.check)); }

template <class T>
std::vector<T> load_list(ByteView bytes) {
  std::vector<T> list(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span{list}).begin());
  return list;
}

}  // namespace

Bytes encode_state(const StateChange& change, std::uint64_t offset) {
  Bytes record(sizeof(Header));
  append(record, std::as_bytes(std::span{change.chunks}));
  append(record, std::as_bytes(std::span{change.reached}));
  Header header{0,
                kStateMagic,
                place_flags(offset) | (change.follows_unrecorded_work ? kFollowsUnrecordedWork : 0),
                static_cast<std::uint32_t>(change.chunks.size()),
                static_cast<std::uint32_t>(change.reached.size()),
                checksum(ByteView{record}.subspan(sizeof(Header)))};
  header.check = header_check(header);
  store(record, 0, header);
  return record;
}

ByteView StateReader::bytes_at(std::uint64_t offset, std::uint64_t size) {
  constexpr std::uint64_t kAhead = 16 << 10;
  if (offset < start_ || offset - start_ > window_.size() || size > window_.size() - (offset - start_)) {
    const std::uint64_t end = file_.size();
    window_ = file_.read(offset, std::max(size, std::min(kAhead, end - std::min(offset, end))));
    start_ = offset;
  }
  return ByteView{window_}.subspan(offset - start_, size);
}

StoredState StateReader::read(std::uint64_t offset) {
  try {
    const auto header = load<Header>(bytes_at(offset, sizeof(Header)));
    if (header.magic != kStateMagic || header.check != header_check(header)) fail("its header's checksum is wrong");
    if ((header.flags & kHasPlace) != 0 && (header.flags & ~kFollowsUnrecordedWork) != place_flags(offset))
      fail("it belongs elsewhere");
    const std::uint64_t chunks_size = std::uint64_t{header.chunk_count} * sizeof(ChunkChange);
    const ByteView body = bytes_at(offset + sizeof header, chunks_size + header.reached_count * sizeof(std::uint32_t));
    if (checksum(body) != header.body_check) fail("its checksum is wrong");
    return {{load_list<ChunkChange>(body.first(chunks_size)), load_list<std::uint32_t>(body.subspan(chunks_size)),
             (header.flags & kFollowsUnrecordedWork) != 0},
            offset + sizeof header + body.size()};
  } catch (const Error& error) {
    fail<Damage>("{} is damaged in the record at byte {} ({}); copy or record the capture again", path().string(),
                 offset, error.what());
  }
}

}  // namespace reprise::capture
