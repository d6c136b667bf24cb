#include "analysis/buffer_sizes.hpp"

namespace reprise::analysis {
namespace {

// What the launches and copies so far tell of the buffer at one pointer.
struct KnownExtent {
  Buffer buffer;
  std::uint64_t room;
  std::uint64_t size = 0;
  bool has_neighbours = false;  // something else began within its allocation

  void note_start(std::uint64_t start) { has_neighbours |= start != buffer.start() && buffer.allocation->holds(start); }
  void note_write(std::uint64_t start, std::uint64_t end) {
    note_start(start);
    if (start > buffer.start()) size = std::min(size, start - buffer.start());
    if (start <= buffer.start() && buffer.start() < end) size = std::min(room, end - buffer.start());
  }
};

// From the buffer's start to just past the last byte that the launch changed; 0 if it changed none.
std::uint64_t changed_size(const Buffers& buffers, const Buffer& buffer) {
  const auto found = buffers.touched().find(buffer.key());
  if (found == buffers.touched().end()) return 0;
  for (std::size_t index = found->second.size(); index-- != 0;) {
    const auto* piece = &found->second[index];
    const Bytes before = buffers.before(piece->chunk);
    const Bytes after = buffers.after(piece->chunk);
    for (std::size_t size = piece->size; size != 0; --size)
      if (before[piece->start + size - 1] != after[piece->start + size - 1]) return piece->offset + size;
  }
  return 0;
}

void note_earlier_launch(const Buffers& earlier, KnownExtent& extent) {
  const std::uint64_t start = extent.buffer.start();
  for (const capture::ArgumentPointer& pointer : earlier.pointers()) {
    extent.note_start(pointer.value);
    const Buffer buffer = earlier.buffer_of(pointer);
    if (pointer.value > start + extent.size || pointer.value + earlier.room_of(buffer) <= start) continue;
    if (const std::uint64_t size = earlier.has_bytes() ? changed_size(earlier, buffer) : 0)
      extent.note_write(pointer.value, pointer.value + size);
  }
}

bool is_rest_zero(const Buffers& buffers, const KnownExtent& extent) {
  for (std::uint64_t at = extent.size; at < extent.room; at += kChunkSize) {
    const std::uint64_t size = std::min<std::uint64_t>(kChunkSize, extent.room - at);
    if (!hash_bytes(buffers.read(extent.buffer.start() + at, size, false)).is_zero()) return false;
  }
  return true;
}

// An allocation that has one buffer tells its size, unless it looks like an allocator's block, or a write showed less
// and something else follows.
bool fills_its_allocation(const Buffers& buffers, const KnownExtent& extent) {
  constexpr std::uint64_t kAllocatorsGranularity = 2 << 20;
  const capture::Allocation& allocation = *extent.buffer.allocation;
  if (allocation.module) return true;
  return !extent.has_neighbours && extent.buffer.start() == allocation.address &&
         allocation.size % kAllocatorsGranularity != 0 && (extent.size == 0 || is_rest_zero(buffers, extent));
}

}  // namespace

std::map<std::uint64_t, std::uint64_t> known_sizes(const LaunchBuffers& buffers) {
  const capture::Process& process = buffers.cursor().process();
  const std::uint64_t number = buffers.cursor().launch().number;
  std::vector<KnownExtent> extents;
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (const Buffer buffer = buffers.buffer_of(pointer); buffer.pointer == &pointer)
      extents.push_back({buffer, buffers.room_of(buffer)});

  const Rules none;
  for (capture::Cursor cursor{process}; cursor.next();) {
    const Buffers earlier{cursor, none};
    for (KnownExtent& extent : extents) {
      if (cursor.memory().find(extent.buffer.allocation->id) == nullptr) continue;
      for (const capture::Call& copy : cursor.copies())
        extent.note_write(copy.address.value(), copy.address.value() + copy.size.value());
      if (cursor.launch().number < number) note_earlier_launch(earlier, extent);
    }
    if (cursor.launch().number >= number) break;
  }

  // These hold no copies to tell by, and only what was chosen to be sent.
  const bool is_for_sending = process.info().extracted || !process.info().imported.empty();
  std::map<std::uint64_t, std::uint64_t> sizes;
  for (KnownExtent& extent : extents) {
    for (const capture::ArgumentPointer& pointer : buffers.pointers()) extent.note_start(pointer.value);
    if (const std::uint64_t changed = changed_size(buffers, extent.buffer)) extent.size = changed;
    sizes[extent.buffer.start()] =
        is_for_sending || extent.buffer.block != nullptr || fills_its_allocation(buffers, extent) ? extent.room
                                                                                                  : extent.size;
  }
  return sizes;
}

}  // namespace reprise::analysis
