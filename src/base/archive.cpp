#include "base/archive.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <set>

#include "base/error.hpp"

namespace reprise {
namespace {

constexpr std::size_t kBlock = 512;
constexpr std::size_t kMostMembers = 1 << 14;

struct Header {
  std::array<char, 100> name;
  std::array<char, 8> mode, owner, group;
  std::array<char, 12> size, time;
  std::array<char, 8> checksum;
  char type;
  std::array<char, 100> link;
  std::array<char, 5> magic;
  std::array<char, 250> rest;
};
static_assert(sizeof(Header) == kBlock);

constexpr std::array kMagic{'u', 's', 't', 'a', 'r'};

std::uint64_t checksum_of(Header header) {
  header.checksum.fill(' ');
  const auto bytes = std::bit_cast<std::array<unsigned char, kBlock>>(header);
  return std::accumulate(bytes.begin(), bytes.end(), std::uint64_t{});
}

void put_octal(std::span<char> field, std::uint64_t value) {
  fmt::format_to_n(field.data(), field.size() - 1, "{:0{}o}", value, field.size() - 1);
}

std::uint64_t octal(std::span<const char> field) {
  std::uint64_t value = 0;
  std::from_chars(field.data(), field.data() + field.size(), value, 8);
  return value;
}

Header header_at(const File& archive, std::uint64_t offset) {
  Header header{};
  archive.read_some(offset, std::as_writable_bytes(std::span{&header, 1}));
  return header;
}

// Zeros end an archive, but a header that was wiped must not.
bool is_zero_from(const File& archive, std::uint64_t offset) {
  for (; offset < archive.size(); offset += kBlock)
    if (checksum_of(header_at(archive, offset)) != checksum_of({})) return false;
  return true;
}

}  // namespace

void write_archive(const fs::path& folder, const File& archive) {
  constexpr std::uint64_t kPiece = 8 << 20;
  for (const fs::path& path : std::set<fs::path>{fs::recursive_directory_iterator{folder}, {}}) {
    if (!fs::is_regular_file(path)) continue;
    const File member = File::open(path);
    Header header{};
    path.lexically_relative(folder).string().copy(header.name.data(), header.name.size());
    put_octal(header.mode, 0600);
    for (const auto field : std::initializer_list<std::span<char>>{header.owner, header.group, header.time})
      put_octal(field, 0);
    put_octal(header.size, member.size());
    std::tie(header.type, header.magic, header.rest[1], header.rest[2]) = std::tuple{'0', kMagic, '0', '0'};
    put_octal(header.checksum, checksum_of(header));
    archive.append(object_bytes(header));
    for (std::uint64_t at = 0; at < member.size(); at += kPiece)
      archive.append(member.read(at, std::min(kPiece, member.size() - at)));
    archive.append(Bytes(round_up(member.size(), kBlock) - member.size()));
  }
  archive.append(Bytes(2 * kBlock));
}

bool is_archive(const File& file) { return header_at(file, 0).magic == kMagic; }

std::map<std::string, ArchiveMember> list_archive(const File& archive) {
  std::map<std::string, ArchiveMember> members;
  for (std::uint64_t offset = 0, count = 0;; ++count) {
    if (offset + kBlock > archive.size()) fail("{} is cut short; copy it again", archive.path().string());
    const Header header = header_at(archive, offset);
    if (is_zero_from(archive, offset)) return members;
    if (header.magic != kMagic || octal(header.checksum) != checksum_of(header) || count == kMostMembers)
      fail("{} is damaged at byte {}; copy it again", archive.path().string(), offset);
    const fs::path name{header.name.begin(), std::ranges::find(header.name, '\0')};
    if (header.type == '0') members[name.lexically_normal()] = {offset + kBlock, octal(header.size)};
    offset += kBlock + round_up(octal(header.size), kBlock);
  }
}

}  // namespace reprise
