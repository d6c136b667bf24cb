#include "capture/pack.hpp"

#include <zstd.h>

#include <memory>

#include <algorithm>

#include "capture/layout.hpp"

namespace reprise::capture {
namespace {

constexpr std::uint32_t kMagic = 0x4b435052;  // "RPCK"
constexpr int kNormalLevel = 1;
constexpr int kHurriedLevel = -20;  // finds runs and repeats, and passes over noise at the speed of a copy

std::uint64_t header_check(const PackHeader& header) {
  return checksum(object_bytes(header).subspan(sizeof header.check));
}

[[noreturn]] void damaged(const File& pack, std::uint64_t offset, std::string_view why) {
  fail<Damage>("{} is damaged in the record at byte {} ({}); copy or record the capture again", pack.path().string(),
               offset, why);
}

}  // namespace

void encode_chunk(Hash hash, ByteView bytes, Effort effort, Bytes& record) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor{ZSTD_createCCtx(), &ZSTD_freeCCtx};
  record.resize(sizeof(PackHeader) + ZSTD_compressBound(bytes.size()));
  const std::span payload = std::span{record}.subspan(sizeof(PackHeader));
  const std::size_t compressed =
      ZSTD_compressCCtx(compressor.get(), payload.data(), payload.size(), bytes.data(), bytes.size(),
                        effort == Effort::normal ? kNormalLevel : kHurriedLevel);
  const auto size = static_cast<std::uint32_t>(bytes.size());
  PackHeader header{0, kMagic, Codec::raw, hash, size, size, hash.low};
  // A small gain is not worth the reader's time.
  if (!ZSTD_isError(compressed) && compressed < size - size / 32) {
    header.codec = Codec::zstd;
    header.stored_size = static_cast<std::uint32_t>(compressed);
    header.stored_check = checksum(payload.first(compressed));
  } else {
    std::ranges::copy(bytes, payload.begin());
  }
  header.check = header_check(header);
  store(record, 0, header);
  record.resize(sizeof header + header.stored_size);
}

std::optional<PackHeader> read_pack_header(const File& pack, std::uint64_t offset) {
  PackHeader header{};
  if (pack.read_some(offset, std::as_writable_bytes(std::span{&header, 1})) != sizeof header) return std::nullopt;
  if (header.magic != kMagic || header.check != header_check(header))
    damaged(pack, offset, "its header's checksum is wrong");
  if (header.size > kChunkSize || header.stored_size > header.size || header.codec > Codec::zstd)
    damaged(pack, offset, "its size or codec is impossible");
  if (offset + sizeof header + header.stored_size > pack.size()) return std::nullopt;
  return header;
}

Bytes read_chunk(const File& pack, std::uint64_t offset, Hash expected) {
  const auto header = read_pack_header(pack, offset);
  if (!header) damaged(pack, offset, "it is cut short");
  Bytes bytes = pack.read(offset + sizeof(PackHeader), header->stored_size);
  if (header->codec == Codec::zstd) {
    if (checksum(bytes) != header->stored_check) damaged(pack, offset, "its checksum is wrong");
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> expander{ZSTD_createDCtx(), &ZSTD_freeDCtx};
    const Bytes frame = std::exchange(bytes, Bytes(header->size));
    if (ZSTD_decompressDCtx(expander.get(), bytes.data(), bytes.size(), frame.data(), frame.size()) != bytes.size())
      damaged(pack, offset, "it does not decompress");
  }
  if (header->hash != expected || hash_bytes(bytes) != expected) damaged(pack, offset, "its hash is wrong");
  return bytes;
}

}  // namespace reprise::capture
