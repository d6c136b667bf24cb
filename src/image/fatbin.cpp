#include "image/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "image/cubin.hpp"

namespace reprise::image {
namespace {

constexpr std::uint32_t kWrapperMagic = 0x466243b1;
constexpr std::uint32_t kFatbinMagic = 0xba55ed50;
constexpr std::uint64_t kLargestCode = std::uint64_t{1} << 30;

// What nvcc hands to the runtime: see the toolkit's fatbinary_section.h.
struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const void* fatbin;
};

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t entries_size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t payload_size;
  std::uint32_t compressed_size;
  std::uint32_t unknown[2];
  std::uint32_t architecture;
  std::uint64_t name;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t raw_size;
};
static_assert(sizeof(EntryHeader) == 64);

constexpr std::uint16_t kPtx = 1;
constexpr std::uint16_t kCubin = 2;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kOneArchitecture = 0x100000;  // sm_90a
constexpr std::uint64_t kOneFamily = 0x200000;        // sm_100f

struct Entry {
  EntryHeader header;
  ByteView whole;
};

bool is_fatbin(ByteView image) {
  return image.size() >= sizeof(FatbinHeader) && load<std::uint32_t>(image) == kFatbinMagic;
}

std::vector<Entry> entries_of(ByteView fatbin) {
  const auto header = load<FatbinHeader>(fatbin);
  std::vector<Entry> entries;
  for (ByteView rest = slice(fatbin, header.header_size, header.entries_size); rest.size() >= sizeof(EntryHeader);) {
    const auto entry = load<EntryHeader>(rest);
    if (entry.header_size < sizeof entry) fail("a fatbin entry has a header of only {} bytes", entry.header_size);
    const ByteView payload = slice(rest, entry.header_size, entry.payload_size);
    entries.push_back({entry, rest.first(entry.header_size + payload.size())});
    rest = rest.subspan(entries.back().whole.size());
  }
  return entries;
}

bool runs_on(const EntryHeader& entry, std::uint32_t architecture) {
  if (entry.flags & kOneArchitecture) return entry.architecture == architecture;
  const bool same_family = entry.architecture / 10 == architecture / 10;
  return entry.architecture <= architecture && (same_family || (entry.kind == kPtx && !(entry.flags & kOneFamily)));
}

Bytes expand(const Entry& entry) {
  const ByteView payload = entry.whole.subspan(entry.header.header_size);
  if (!(entry.header.flags & (kLz4 | kZstd))) return copy_of(payload);
  if (entry.header.raw_size > kLargestCode) fail("a fatbin entry claims {} bytes", entry.header.raw_size);
  const ByteView packed = slice(payload, 0, entry.header.compressed_size);
  Bytes raw(entry.header.raw_size);
  const std::size_t size = entry.header.flags & kZstd
                               ? ZSTD_decompress(raw.data(), raw.size(), packed.data(), packed.size())
                               : LZ4_decompress_safe(text_of(packed).data(), reinterpret_cast<char*>(raw.data()),
                                                     static_cast<int>(packed.size()), static_cast<int>(raw.size()));
  if (size > raw.size()) fail("a fatbin entry does not decompress");
  raw.resize(size);
  return raw;
}

}  // namespace

ByteView measure(const void* image) {
  const auto* start = static_cast<const std::byte*>(image);
  const ByteView magic{start, sizeof(std::uint32_t)};
  if (load<std::uint32_t>(magic) == kWrapperMagic) return measure(load<Wrapper>({start, sizeof(Wrapper)}).fatbin);
  if (load<std::uint32_t>(magic) == kFatbinMagic) {
    const auto header = load<FatbinHeader>({start, sizeof(FatbinHeader)});
    return {start, header.header_size + header.entries_size};
  }
  return {start, is_cubin(magic) ? cubin_size({start, kLargestCode}) : std::strlen(static_cast<const char*>(image))};
}

Bytes trim(ByteView image, std::span<const std::uint32_t> architectures) {
  if (!is_fatbin(image)) return copy_of(image);
  auto header = load<FatbinHeader>(image);
  header.header_size = sizeof header;
  Bytes trimmed(sizeof header);
  for (const Entry& entry : entries_of(image)) {
    const auto fits = [&](std::uint32_t architecture) { return runs_on(entry.header, architecture); };
    if (entry.header.kind != kCubin || std::ranges::any_of(architectures, fits)) append(trimmed, entry.whole);
  }
  header.entries_size = trimmed.size() - sizeof header;
  store(trimmed, 0, header);
  return trimmed;
}

std::vector<Code> code_of_kind(ByteView image, std::uint32_t architecture, CodeKind kind) {
  if (!is_fatbin(image))
    return is_cubin(image) == (kind == CodeKind::cubin) ? std::vector<Code>{{kind, copy_of(image)}}
                                                        : std::vector<Code>{};
  std::vector<Entry> usable = entries_of(image);
  std::erase_if(usable, [&](const Entry& entry) {
    return entry.header.kind != (kind == CodeKind::cubin ? kCubin : kPtx) || !runs_on(entry.header, architecture);
  });
  const auto rank = [](const Entry& entry) {
    return std::tuple{entry.header.architecture, (entry.header.flags & kOneArchitecture) != 0,
                      (entry.header.flags & kOneFamily) != 0};
  };
  const auto best = std::ranges::max_element(usable, {}, rank);
  std::vector<Code> code;
  for (const Entry& entry : usable)
    if (rank(entry) == rank(*best)) code.push_back({kind, expand(entry)});
  return code;
}

std::vector<Code> choose_code(ByteView image, std::uint32_t architecture) {
  std::vector<Code> code = code_of_kind(image, architecture, CodeKind::cubin);
  if (code.empty()) code = code_of_kind(image, architecture, CodeKind::ptx);
  return code;
}

std::size_t index_of_kernel(const std::vector<Code>& code, std::string_view symbol) {
  std::size_t index = 0;
  while (index + 1 < code.size() && text_of(code[index].bytes).find(symbol) == std::string_view::npos) ++index;
  return index;
}

}  // namespace reprise::image
