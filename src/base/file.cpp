#include "base/file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <system_error>

#include "base/archive.hpp"
#include "base/error.hpp"
#include "base/quantity.hpp"

namespace reprise {

namespace {

std::pair<std::uint64_t, std::uint64_t> identity_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return {status.st_dev, status.st_ino};
}

// Away from the numbers that the recorded program expects to get, standard output's among them if that is closed.
File out_of_the_way(int descriptor, const fs::path& path) {
  constexpr int kLowestDescriptor = 200;
  const File low{descriptor, path};
  const int high = fcntl(descriptor, F_DUPFD_CLOEXEC, kLowestDescriptor);
  if (high < 0) fail("cannot keep {} open: {}; raise ulimit -n", path.string(), system_error());
  return {high, path};
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// The group that the folder's owner has set it up for. The right to write does not tell by itself: /tmp gives it, and
// so does every folder under a umask of 002.
std::optional<gid_t> sharing_group(const fs::path& folder) {
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || (status.st_mode & S_IWGRP) == 0) return std::nullopt;
  const bool is_shared = (status.st_mode & S_ISGID) != 0 || (status.st_mode & S_IRWXO) == 0 ||
                         getxattr(folder.c_str(), "system.posix_acl_default", nullptr, 0) > 0;
  return is_shared ? std::optional{status.st_gid} : std::nullopt;
}

// The umask is the recorded program's, so what it took from the group is given back afterwards.
void share_with(gid_t group, const fs::path& path, mode_t mode) {
  if (chown(path.c_str(), static_cast<uid_t>(-1), group) == 0) chmod(path.c_str(), mode);
}

int create_exclusively(const fs::path& path, int flags) {
  const auto group = sharing_group(folder_of(path));
  const int descriptor = ::open(path.c_str(), flags | O_CREAT | O_EXCL | O_CLOEXEC, group ? 0660 : 0600);
  if (descriptor >= 0 && group) share_with(*group, path, 0660);
  return descriptor;
}

}  // namespace

File::File(int descriptor, fs::path path)
    : descriptor_{descriptor}, identity_{identity_of(descriptor)}, path_{std::move(path)} {}

std::string system_error() { return std::generic_category().message(errno); }

std::optional<File> File::open_member(const fs::path& path) {
  fs::path outer = path.parent_path();
  while (outer.has_relative_path() && !fs::is_regular_file(outer)) outer = outer.parent_path();
  if (!fs::is_regular_file(outer)) return std::nullopt;
  File file = open(outer);
  if (!is_archive(file)) return std::nullopt;
  const auto members = list_archive(file);
  const auto member = members.find(path.lexically_relative(outer));
  if (member == members.end()) return std::nullopt;
  std::tie(file.path_, file.start_, file.size_) = std::tie(path, member->second.start, member->second.size);
  return file;
}

std::optional<std::uint64_t> size_if_present(const fs::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) == 0) return status.st_size;
  const auto member = errno == ENOTDIR ? File::open_member(path) : std::nullopt;
  return member ? member->size_ : std::nullopt;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  if (fs::is_directory(folder)) {
    for (const fs::directory_entry& entry : fs::directory_iterator{folder}) names.push_back(entry.path().filename());
  } else {
    for (const auto& [name, member] : list_archive(File::open(folder))) names.push_back(name.substr(0, name.find('/')));
  }
  return names;
}

File File::open(const fs::path& path) {
  // O_NONBLOCK, so that a pipe in the file's place is an error and not a wait.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0 && errno == ENOTDIR) {
    if (auto member = open_member(path)) return std::move(*member);
    errno = ENOENT;
  }
  if (descriptor < 0) fail("cannot read {}: {}", path.string(), system_error());
  return {descriptor, path};
}

std::optional<File> File::try_create(const fs::path& path) {
  const int descriptor = create_exclusively(path, O_WRONLY);
  if (descriptor >= 0) return out_of_the_way(descriptor, path);
  if (errno == EEXIST) return std::nullopt;
  fail("cannot create {}: {}", path.string(), system_error());
}

File File::create(const fs::path& path) {
  if (auto file = try_create(path)) return std::move(*file);
  fail("cannot create {}: it exists already", path.string());
}

File File::create_nameless(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0 || ::unlink(path.c_str()) != 0) fail("cannot create {}: {}", path.string(), system_error());
  return out_of_the_way(descriptor, path);
}

File File::open_to_write(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) fail("cannot write {}: {}", path.string(), system_error());
  return out_of_the_way(descriptor, path);
}

File File::open_to_append(const fs::path& path) {
  int descriptor = create_exclusively(path, O_RDWR | O_APPEND);
  if (descriptor < 0 && errno == EEXIST) descriptor = ::open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC);
  if (descriptor < 0) fail("cannot write {}: {}", path.string(), system_error());
  return out_of_the_way(descriptor, path);
}

File::File(File&& other) noexcept
    : descriptor_{std::exchange(other.descriptor_, -1)},
      identity_{std::move(other.identity_)},
      path_{std::move(other.path_)},
      start_{other.start_},
      size_{other.size_} {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(identity_, other.identity_);
  std::swap(path_, other.path_);
  std::swap(start_, other.start_);
  std::swap(size_, other.size_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0 && identity_of(descriptor_) == identity_) ::close(descriptor_);
}

std::uint64_t File::size() const {
  if (size_) return *size_;
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail("cannot read {}: {}", path_.string(), system_error());
  return status.st_size;
}

void File::check_still_ours() const {
  if (identity_of(descriptor_) != identity_) fail("cannot write {}: the program closed its descriptor", path_.string());
}

void File::clear() const {
  check_still_ours();
  if (::ftruncate(descriptor_, 0) != 0) fail("cannot write {}: {}", path_.string(), system_error());
}

// It spares ext4 the accounts that delayed allocation keeps for each block. An overlay hides what it lies on, which may
// well be ext4. On tmpfs it is slower, and on a shared folder it could be a trip to the server.
bool File::gains_from_preallocation() const {
  struct statfs status {};
  fstatfs(descriptor_, &status);
  return status.f_type == EXT4_SUPER_MAGIC || status.f_type == OVERLAYFS_SUPER_MAGIC;
}

void File::preallocate(std::uint64_t offset, std::uint64_t size) const {
  check_still_ours();
  ::fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset), static_cast<off_t>(size));
}

void File::write_at(std::int64_t offset, std::vector<ByteView> pieces) const {
  for (;;) {
    std::vector<iovec> rest;
    for (const ByteView piece : pieces)
      if (!piece.empty()) rest.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
    if (rest.empty()) return;
    check_still_ours();
    const int count = static_cast<int>(rest.size());
    ssize_t written = TEMP_FAILURE_RETRY(offset < 0 ? ::writev(descriptor_, rest.data(), count)
                                                    : ::pwritev(descriptor_, rest.data(), count, offset));
    if (written < 0) fail("cannot write {}: {}", path_.string(), system_error());
    if (offset >= 0) offset += written;
    for (ByteView& piece : pieces) {
      const std::size_t taken = std::min<std::size_t>(written, piece.size());
      piece = piece.subspan(taken);
      written -= static_cast<ssize_t>(taken);
    }
  }
}

std::size_t File::read_some(std::uint64_t offset, std::span<std::byte> into) const {
  if (size_) into = into.first(std::min<std::uint64_t>(into.size(), *size_ - std::min(offset, *size_)));
  std::size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        ::pread(descriptor_, into.data() + done, into.size() - done, static_cast<off_t>(start_ + offset + done)));
    if (count < 0) fail("cannot read {}: {}", path_.string(), system_error());
    if (count == 0) break;
    done += count;
  }
  return done;
}

Bytes File::read(std::uint64_t offset, std::uint64_t size) const {
  // A large size is checked first because it may come from a damaged file.
  constexpr std::uint64_t kSmall = 1 << 20;
  if (const std::uint64_t end = size <= kSmall ? INT64_MAX / 2 : this->size(); offset <= end && size <= end - offset) {
    Bytes bytes(size);
    if (read_some(offset, bytes) == size) return bytes;
  }
  fail("{} is cut short: it lacks the {} bytes at offset {}", path_.string(), size, offset);
}

Bytes read_file(const fs::path& path, std::uint64_t limit) {
  const File file = File::open(path);
  if (file.size() > limit) fail("{} is larger than the limit of {}", path.string(), format_size(limit));
  return file.read(0, file.size());
}

std::string read_text_file(const fs::path& path, std::uint64_t limit) {
  const Bytes bytes = read_file(rereadable(path, limit), limit);
  const std::string_view text = text_of(bytes);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail("{} is in UTF-16; save it as UTF-8", path.string());
  return std::string{text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)};
}

fs::path rereadable(const fs::path& path, std::uint64_t limit) {
  if (std::error_code ignored; !fs::is_fifo(path, ignored)) return path;
  const File pipe{static_cast<int>(TEMP_FAILURE_RETRY(::open(path.c_str(), O_RDONLY | O_CLOEXEC))), path};
  if (pipe.descriptor() < 0) fail("cannot read {}: {}", path.string(), system_error());
  const File copy{memfd_create("reprise", MFD_CLOEXEC), path};
  Bytes piece(64 << 10);
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(pipe.descriptor(), piece.data(), piece.size()))) {
    if (count < 0) fail("cannot read {}: {}", path.string(), system_error());
    copy.append(ByteView{piece}.first(count));
    if (copy.size() > limit) fail("{} is larger than the limit of {}", path.string(), format_size(limit));
  }
  const int kept = fcntl(copy.descriptor(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (kept < 0) fail("cannot keep a copy of {}: {}; name a regular file", path.string(), system_error());
  return fmt::format("/proc/{}/fd/{}", getpid(), kept);
}

bool create_folder(const fs::path& path, Access access) {
  bool is_new = false;
  fs::path folder;
  for (const fs::path& part : path) {
    folder /= part;
    if (std::error_code ignored; fs::exists(folder, ignored)) continue;
    const auto group = access == Access::group_if_shared ? sharing_group(folder_of(folder)) : std::nullopt;
    is_new = mkdir(folder.c_str(), group ? 0770 : 0700) == 0;
    if (!is_new && errno != EEXIST) fail("cannot create {}: {}", path.string(), system_error());
    if (is_new && group) share_with(*group, folder, S_ISGID | 0770);
  }
  return is_new;
}

MappedFile::MappedFile(const File& file) : size_{file.size()} {
  if (size_ == 0) fail("it is empty");
  void* start = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) fail("it cannot be read as a file ({})", system_error());
  start_ = {static_cast<const std::byte*>(start), [start, size = size_](const std::byte*) { munmap(start, size); }};
}

// Not from std::random_device, which would make the binaries need glibc 2.36.
std::string random_tag() {
  std::uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) fail("cannot make up a file name: {}", system_error());
  return fmt::format("{:08x}", bits);
}

bool publish_file(const fs::path& path, ByteView contents) {
  const fs::path draft = fmt::format("{}.{}.draft", path.string(), random_tag());
  std::error_code error;
  std::error_code ignored;
  try {
    File::create(draft).append(contents);
  } catch (const Error&) {
    fs::remove(draft, ignored);
    throw;
  }
  fs::create_hard_link(draft, path, error);  // unlike rename, it never replaces a file
  if (error && error != std::errc::file_exists && !fs::exists(path)) fs::rename(draft, path, error);  // no links here
  fs::remove(draft, ignored);
  if (error && !fs::exists(path)) fail("cannot create {}: {}", path.string(), error.message());
  return !error;
}

}  // namespace reprise
