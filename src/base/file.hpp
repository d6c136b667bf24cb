#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.hpp"

namespace reprise {

namespace fs = std::filesystem;

// An open file. Every failure is an Error that names it.
class File {
 public:
  // The path may lead through an archive, to one of its members.
  static File open(const fs::path& path);
  // Nothing, if the file exists already. A new file is its owner's alone, unless its folder is set up for a group.
  static std::optional<File> try_create(const fs::path& path);
  static File create(const fs::path& path);
  // To write and read. It loses its name at once, so it goes with the process however that ends.
  static File create_nameless(const fs::path& path);
  static File open_to_write(const fs::path& path);
  static File open_to_append(const fs::path& path);

  File(int descriptor, fs::path path);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const fs::path& path() const { return path_; }
  std::uint64_t size() const;

  void append(ByteView bytes) const { append(std::vector{bytes}); }
  // In one call, of at most 1024 pieces.
  void append(std::vector<ByteView> pieces) const { write_at(-1, std::move(pieces)); }
  // An offset of -1 stands for where the last append ended.
  void write_at(std::int64_t offset, std::vector<ByteView> pieces) const;
  void clear() const;
  // It does on ext4 and overlays, by sparing them the accounts that delayed allocation keeps for each block.
  bool gains_from_preallocation() const;
  // Takes room on the disk for a write to come, and leaves the size as it is. A lack of room is for that write to tell.
  // If the write fails or is killed, the room stays taken past the file's end.
  void preallocate(std::uint64_t offset, std::uint64_t size) const;
  // Fewer bytes than asked for only at the end of the file.
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> into) const;
  Bytes read(std::uint64_t offset, std::uint64_t size) const;

 private:
  using Identity = std::pair<std::uint64_t, std::uint64_t>;  // device, inode

  void check_still_ours() const;
  static std::optional<File> open_member(const fs::path& path);
  friend std::optional<std::uint64_t> size_if_present(const fs::path& path);

  int descriptor_;
  // The recorded program may close a descriptor that it does not own, and get the number for a file of its own.
  Identity identity_;
  fs::path path_;
  // Of a member, in its archive.
  std::uint64_t start_ = 0;
  std::optional<std::uint64_t> size_;
};

// These see into archives too.
std::optional<std::uint64_t> size_if_present(const fs::path& path);
inline bool is_present(const fs::path& path) { return size_if_present(path).has_value(); }
std::vector<std::string> names_in(const fs::path& folder);

// Refuses a file above `limit` without reading it.
Bytes read_file(const fs::path& path, std::uint64_t limit);
inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
// For a file that the user typed: it may be a pipe, and loses the byte-order mark that some editors write.
std::string read_text_file(const fs::path& path, std::uint64_t limit);
// A pipe gives its bytes once. For one, this is a copy that any process of this user can read while this one lives.
fs::path rereadable(const fs::path& path, std::uint64_t limit = std::uint64_t{16} << 30);

enum class Access { owner, group_if_shared };
// With the parents that it lacks. False, if it exists already.
bool create_folder(const fs::path& path, Access access);

// For a file that may have gigabytes, of which little is read. Copies share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const File& file);
  ByteView bytes() const { return {start_.get(), size_}; }

 private:
  std::size_t size_;
  std::shared_ptr<const std::byte> start_;
};

// For the name of a draft.
std::string random_tag();

// Makes a file appear whole or not at all. False, if it exists already.
bool publish_file(const fs::path& path, ByteView contents);

// The text for errno.
std::string system_error();

}  // namespace reprise
