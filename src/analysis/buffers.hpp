#pragma once

// A launch's memory, as its arguments divide it into buffers, each with an element type.

#include <functional>
#include <map>

#include "analysis/rules.hpp"
#include "analysis/tensors.hpp"
#include "capture/memory/arguments.hpp"
#include "capture/read/cursor.hpp"

namespace reprise::analysis {

struct ChunkKey {
  std::uint32_t allocation;
  std::uint32_t chunk;

  auto operator<=>(const ChunkKey&) const = default;  // NOLINT(modernize-use-nullptr)
};

// The memory from one argument's pointer up to the next, or the part of an allocation that lies below every pointer.
// Where a framework has told of blocks, a buffer stays within its block, or outside them all.
struct Buffer {
  using Key = std::pair<std::uint32_t, std::uint64_t>;

  const capture::Allocation* allocation = nullptr;  // where it starts
  const capture::ArgumentPointer* pointer = nullptr;
  const capture::Block* block = nullptr;

  Key key() const { return {allocation->id, pointer ? pointer->value : block ? block->address : 0}; }
  std::uint64_t start() const { return pointer ? pointer->value : block ? block->address : allocation->address; }
  std::optional<std::uint32_t> argument() const { return pointer ? std::optional{pointer->argument} : std::nullopt; }
};

// What one buffer has of one chunk.
struct Piece {
  Buffer buffer;
  ChunkKey chunk;
  std::size_t start;  // in the chunk
  std::size_t size;
  std::uint64_t offset;  // from the buffer's start

  ByteView in(ByteView whole_chunk) const { return whole_chunk.subspan(start, size); }
};

class Buffers {
 public:
  Buffers(const capture::LaunchMemory& scene, const Rules& rules);
  Buffers(Buffers&&) = delete;

  const capture::LaunchMemory& scene() const { return scene_; }
  const std::string& symbol() const { return scene_.kernel().symbol; }
  const std::vector<capture::ArgumentPointer>& pointers() const { return pointers_; }
  bool has_bytes() const { return scene_.info().state == capture::StateLevel::full && scene_.launch().before; }
  // Of several arguments that hold the same pointer, one stands for the buffer.
  Buffer buffer_of(const capture::ArgumentPointer& pointer) const;
  // The one that this byte of the allocation belongs to.
  Buffer buffer_at(const capture::Allocation& allocation, std::uint64_t address) const;
  // As the demangler spells it, or empty.
  const std::string& type_name(std::uint32_t argument) const;
  bool is_const(const capture::ArgumentPointer& pointer) const;
  // Whether the launch is given it through pointers to const, and has no way to any other pointer into it.
  bool only_reads(const capture::Allocation* allocation) const;
  // Whether it is only a part of its argument.
  bool is_member(const capture::ArgumentPointer& pointer) const {
    return scene_.kernel().parameters[pointer.argument].size != sizeof pointer.value;
  }
  // Up to the next pointer, or the end of its block or allocation.
  std::uint64_t room_of(const Buffer& buffer) const;

  // Any number of threads may call these four.
  std::vector<Piece> pieces_of(ChunkKey chunk) const;
  Bytes before(ChunkKey chunk) const;
  Bytes after(ChunkKey chunk) const;
  // Fewer bytes where memory ends.
  Bytes read(std::uint64_t address, std::uint64_t size, bool after_launch) const;

  // By buffer, in order of address, the pieces of the chunks that the launch changed. A buffer that shares a chunk with
  // another may be here without having changed.
  const std::map<Buffer::Key, std::vector<Piece>>& touched() const;
  // Nothing, when there are only hashes and the chunks that changed are shared with another buffer.
  std::optional<bool> is_written(const Buffer& buffer) const;
  // From the first word that the launch changed to the last, or with hashes, those of their chunks.
  std::optional<capture::AddressRange> written_extent(const Buffer& buffer) const;

  Policy policy_of(std::optional<std::uint32_t> argument) const { return rules_.policy(symbol(), argument); }
  Policy policy_of(const Buffer& buffer) const { return policy_of(buffer.argument()); }
  // Whether it wrote only buffers that the rules ignore, so that no comparison of it proves anything.
  bool wrote_only_ignored() const;
  numeric::TypeHints hints_of(const Buffer& buffer) const;
  // Guesses from what the launch wrote to the buffer, or else from `fallback`, or else from its first bytes.
  const numeric::TypeGuess& type_of(const Buffer& buffer, const std::function<numeric::Sample()>& fallback = {}) const;

 private:
  std::optional<numeric::ElementType> type_of_tensor(const Buffer& buffer, const numeric::TypeHints& by_name) const;
  numeric::TypeHints hints_by_name(const Buffer& buffer) const;
  numeric::Sample sample_of(const Buffer& buffer, const std::function<numeric::Sample()>& fallback) const;

  const capture::LaunchMemory& scene_;
  const Rules& rules_;
  const std::vector<std::string>& type_names_;
  std::vector<capture::ArgumentPointer> pointers_;
  // These are made on first use, since most launches never need them.
  mutable std::optional<std::map<Buffer::Key, std::vector<Piece>>> touched_;
  mutable std::map<Buffer::Key, numeric::TypeGuess> types_;
};

// Those of a launch in a capture.
class LaunchBuffers : public Buffers {
 public:
  LaunchBuffers(const capture::Cursor& cursor, const Rules& rules) : Buffers{cursor, rules}, cursor_{cursor} {}

  const capture::Cursor& cursor() const { return cursor_; }

 private:
  const capture::Cursor& cursor_;
};

struct GivenTensor {
  KnownTensor tensor;
  std::optional<std::uint32_t> argument;  // the first that points to it
  std::optional<bool> is_written;
};
// Those that the arguments point to, and then any others that the launch changed.
std::vector<GivenTensor> tensors_of(const Buffers& buffers);

// Adds the groups of a piece in which `now` differs from `earlier`.
void add_changes(numeric::Sample& sample, const Piece& piece, ByteView earlier, ByteView now);

// "allocation 3", "pooled memory", "pinned allocation 3" or "variable weights"
std::string allocation_label(std::uint32_t id, capture::MemoryKind kind, const std::string& name);
inline std::string allocation_label(const capture::Allocation& allocation) {
  return allocation_label(allocation.id, allocation.kind, allocation.name);
}

}  // namespace reprise::analysis
