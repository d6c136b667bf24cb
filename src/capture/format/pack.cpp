#include "capture/format/pack.hpp"

#include <zstd.h>

#include <memory>

#include <algorithm>
#include <bitset>

#include "capture/format/layout.hpp"

namespace reprise::capture {
namespace {

constexpr std::uint32_t kPackMagic = 0x4b435052;  // "RPCK"
constexpr int kNormalLevel = 1;
constexpr int kHurriedLevel = -20;  // finds runs and repeats, and passes over noise at the speed of a copy

std::uint64_t header_check(const PackHeader& header) {
  return checksum(object_bytes(header).subspan(sizeof header.check));
}

[[noreturn]] void damaged(const File& pack, std::uint64_t offset, std::string_view why) {
  fail<Damage>("{} is damaged in the record at byte {} ({}); copy or record the capture again", pack.path().string(),
               offset, why);
}

// Looks at a sample, so that what will not compress costs next to nothing.
class Sample {
 public:
  explicit Sample(ByteView bytes) {
    const std::size_t step = std::max<std::size_t>(round_down(bytes.size() / kPlaces, 16), 16) + 16;
    // What the GPU has just written is in no cache, and the misses would otherwise come one at a time.
    for (std::size_t at = 0; at < bytes.size(); at += step) __builtin_prefetch(&bytes[at]);
    for (std::size_t at = 0; at + 16 <= bytes.size(); at += step, ++places_) {
      const auto words = load<std::array<std::uint32_t, 4>>(bytes, at);
      repeats_ += words[0] == words[2] || words[1] == words[3];
      for (std::size_t plane = 0; plane < 4; ++plane)
        values_[plane].set(words[0] >> 8 * plane & 0xff).set(words[1] >> 8 * plane & 0xff);
    }
  }

  bool has_runs() const { return repeats_ * 4 >= places_; }
  // Whether that byte of each 4 takes far fewer values than noise would, as a float's exponent does.
  bool is_narrow(std::size_t plane) const { return values_.at(plane).count() <= places_; }

 private:
  static constexpr std::size_t kPlaces = 64;
  std::size_t places_ = 0;
  std::size_t repeats_ = 0;
  std::array<std::bitset<256>, 4> values_;
};

Codec choose_codec(ByteView bytes, Effort effort) {
  if (bytes.size() < kChunkSize) return Codec::zstd;
  const Sample sample{bytes};
  if (sample.has_runs()) return Codec::zstd;
  if (effort == Effort::hurried) return Codec::raw;
  if (!sample.is_narrow(0) && sample.is_narrow(3))
    return sample.is_narrow(1) ? Codec::zstd_planes_of_2 : Codec::zstd_planes_of_4;
  return sample.is_narrow(0) || sample.is_narrow(1) || sample.is_narrow(2) ? Codec::zstd : Codec::raw;
}

std::size_t plane_count(Codec codec) {
  return codec == Codec::zstd_planes_of_4 ? 4 : codec == Codec::zstd_planes_of_2 ? 2 : 1;
}

// Rows become columns. Splitting into planes and joining them are each other's transpose.
void transpose(ByteView from, std::size_t rows, std::size_t columns, std::byte* to) {
  if (rows > columns) {
    for (std::size_t column = 0; column < columns; ++column)
      for (std::size_t row = 0; row < rows; ++row) to[column * rows + row] = from[row * columns + column];
    return;
  }
  for (std::size_t row = 0; row < rows; ++row)
    for (std::size_t column = 0; column < columns; ++column) to[column * rows + row] = from[row * columns + column];
}

// A frame for each plane, since each has statistics of its own.
ByteView compress(ByteView bytes, std::size_t planes, int level, Bytes& buffer) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor{ZSTD_createCCtx(), &ZSTD_freeCCtx};
  const std::size_t plane_size = bytes.size() / planes;
  const std::size_t room = planes * ZSTD_compressBound(plane_size);
  buffer.resize(std::max(buffer.size(), room + bytes.size()));
  if (planes > 1) {
    transpose(bytes, plane_size, planes, &buffer[room]);
    bytes = ByteView{buffer}.subspan(room, bytes.size());
  }
  std::size_t used = 0;
  for (std::size_t plane = 0; plane < planes; ++plane) {
    const std::size_t size =
        ZSTD_compressCCtx(compressor.get(), &buffer[used], room - used, &bytes[plane * plane_size], plane_size, level);
    if (ZSTD_isError(size)) fail("cannot compress a chunk: {}", ZSTD_getErrorName(size));
    used += size;
  }
  return ByteView{buffer}.first(used);
}

void flip_by(Bytes& bytes, ByteView mask) {
  for (std::size_t i = 0; i < std::min(bytes.size(), mask.size()); ++i) bytes[i] ^= mask[i];
}

constexpr std::string_view kCutShort = "it is cut short or zeroed";

// `bytes` are those of the pack from `offset` on.
std::optional<PackHeader> header_in(ByteView bytes, const File& pack, std::uint64_t offset, std::uint64_t pack_size) {
  if (bytes.size() < sizeof(PackHeader)) return std::nullopt;
  const auto header = load<PackHeader>(bytes);
  if (std::ranges::count(object_bytes(header), std::byte{0}) == sizeof header) return std::nullopt;
  if (header.magic != kPackMagic || header.check != header_check(header))
    damaged(pack, offset, "its header's checksum is wrong");
  if (header.size > kChunkSize || header.stored_size > header.size || header.codec > Codec::difference ||
      header.size % plane_count(header.codec) != 0)
    damaged(pack, offset, "its size or codec is impossible");
  if (offset + sizeof header + header.stored_size > pack_size) return std::nullopt;
  return header;
}

Bytes decode_chunk(const PackHeader& header, Bytes bytes, const File& pack, std::uint64_t offset,
                   const ReadBase& read_base) {
  if (header.codec != Codec::raw) {
    if (checksum(bytes) != header.stored_check) damaged(pack, offset, "its checksum is wrong");
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> expander{ZSTD_createDCtx(), &ZSTD_freeDCtx};
    const Bytes payload = std::exchange(bytes, Bytes(header.size));
    const bool is_difference = header.codec == Codec::difference;
    if (is_difference && (!read_base || payload.size() < sizeof(Hash)))
      damaged(pack, offset, "it is a difference from no whole chunk");
    const ByteView frame = ByteView{payload}.subspan(is_difference ? sizeof(Hash) : 0);
    if (ZSTD_decompressDCtx(expander.get(), bytes.data(), bytes.size(), frame.data(), frame.size()) != header.size)
      damaged(pack, offset, "it does not decompress");
    if (is_difference) flip_by(bytes, read_base(load<Hash>(payload)));
    if (const std::size_t planes = plane_count(header.codec); planes > 1) {
      const Bytes split = std::exchange(bytes, Bytes(header.size));
      transpose(split, planes, split.size() / planes, bytes.data());
    }
  }
  if (hash_bytes(bytes) != header.hash) damaged(pack, offset, "its hash is wrong");
  return bytes;
}

}  // namespace

PackHeader raw_header(Hash hash, std::uint32_t size) {
  PackHeader header{0, kPackMagic, Codec::raw, hash, size, size, hash.low};
  header.check = header_check(header);
  return header;
}

EncodedChunk encode_chunk(const Chunk& chunk, Effort effort, Bytes& buffer) {
  const auto size = static_cast<std::uint32_t>(chunk.bytes.size());
  EncodedChunk encoded{raw_header(chunk.hash, size), chunk.bytes};
  if (const Codec codec = choose_codec(chunk.bytes, effort); codec != Codec::raw) {
    const ByteView frames =
        compress(chunk.bytes, plane_count(codec), effort == Effort::normal ? kNormalLevel : kHurriedLevel, buffer);
    // A small gain is not worth the reader's time.
    if (frames.size() < size - size / 32)
      encoded = {{0, kPackMagic, codec, chunk.hash, size, static_cast<std::uint32_t>(frames.size()), checksum(frames)},
                 frames};
  }
  encoded.header.check = header_check(encoded.header);
  return encoded;
}

EncodedChunk encode_difference(const Chunk& chunk, const Chunk& base, Bytes& buffer) {
  Bytes flipped = copy_of(chunk.bytes);
  flip_by(flipped, base.bytes);
  Bytes payload = copy_of(object_bytes(base.hash));
  append(payload, compress(flipped, 1, kNormalLevel, buffer));
  EncodedChunk encoded = encode_chunk(chunk, Effort::normal, buffer);
  if (encoded.payload.size() <= payload.size()) return encoded;
  buffer = std::move(payload);
  encoded = {{0, kPackMagic, Codec::difference, chunk.hash, encoded.header.size,
              static_cast<std::uint32_t>(buffer.size()), checksum(buffer)},
             buffer};
  encoded.header.check = header_check(encoded.header);
  return encoded;
}

std::optional<PackHeader> read_pack_header(const File& pack, std::uint64_t offset) {
  Bytes bytes(sizeof(PackHeader));
  bytes.resize(pack.read_some(offset, bytes));
  return header_in(bytes, pack, offset, pack.size());
}

std::uint64_t list_records(const File& pack, std::uint64_t offset,
                           const std::function<void(std::uint64_t, const PackHeader&)>& visit) {
  // A system call for each small record would take longer than all the rest.
  constexpr std::size_t kSmallRecord = 8 << 10;
  constexpr std::size_t kWindow = 256 << 10;
  const std::uint64_t size = pack.size();
  Bytes window;
  std::uint64_t start = offset;
  for (bool was_small = false;;) {
    if (offset + sizeof(PackHeader) > start + window.size()) {
      window.resize(was_small ? kWindow : sizeof(PackHeader));
      window.resize(pack.read_some(start = offset, window));
    }
    const auto header = header_in(ByteView{window}.subspan(offset - start), pack, offset, size);
    if (!header) return offset;
    visit(offset, *header);
    offset += sizeof(PackHeader) + header->stored_size;
    was_small = header->stored_size <= kSmallRecord;
  }
}

void verify_records(const File& pack, std::uint64_t start, std::uint64_t end, Verification depth,
                    const ReadBase& read_base) {
  const Bytes records = pack.read(start, end - start);
  for (std::uint64_t offset = start; offset < end;) {
    const ByteView record = ByteView{records}.subspan(offset - start);
    const auto header = header_in(record, pack, offset, end);
    if (!header) damaged(pack, offset, kCutShort);
    const ByteView payload = slice(record, sizeof(PackHeader), header->stored_size);
    const bool stands_alone = header->codec != Codec::raw && header->codec != Codec::difference;
    if (depth == Verification::contents || !stands_alone || checksum(payload) != header->stored_check)
      decode_chunk(*header, copy_of(payload), pack, offset, read_base);
    offset += sizeof(PackHeader) + header->stored_size;
  }
}

Bytes read_chunk(const File& pack, std::uint64_t offset, Hash expected, const ReadBase& read_base) {
  const auto header = read_pack_header(pack, offset);
  if (!header) damaged(pack, offset, kCutShort);
  if (header->hash != expected) damaged(pack, offset, "its hash is wrong");
  return decode_chunk(*header, pack.read(offset + sizeof(PackHeader), header->stored_size), pack, offset, read_base);
}

}  // namespace reprise::capture
