#include "replay/store_check.hpp"

#include "base/thread.hpp"
#include "diff/values.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::replay {
namespace {

using diff::Buffer;
using diff::LaunchBuffers;
using diff::Piece;
using numeric::ElementType;

// Between 2 and 33 in every float type.
constexpr std::byte kFloatPattern{0x40};

// No pointer says where its buffer ends, so this goes a little past the last chunk that changed.
std::vector<Piece> pieces_to_fill(const LaunchBuffers& buffers, const Buffer& buffer) {
  const auto touched = buffers.touched().find(buffer.key());
  if (buffer.pointer == nullptr) return touched->second;
  const std::uint64_t changed = touched == buffers.touched().end() ? 0 : touched->second.back().offset;
  const std::uint64_t end = buffer.start() + std::min(buffers.room_of(buffer), changed + diff::kFirstBytes);
  std::vector<Piece> pieces;
  for (std::uint64_t address = buffer.start(); address < end;) {
    const capture::Allocation* allocation = buffers.cursor().memory().holding(address);
    if (allocation == nullptr || !buffers.cursor().in_scope(*allocation)) break;
    const ChunkKey key{allocation->id, static_cast<std::uint32_t>((address - allocation->address) / kChunkSize)};
    for (const Piece& piece : buffers.pieces_of(key))
      if (piece.buffer.key() == buffer.key()) pieces.push_back(piece);
    address = allocation->address + capture::chunk_offset(key.chunk) + capture::chunk_size(*allocation, key.chunk);
  }
  return pieces;
}

class PatternedBuffer {
 public:
  PatternedBuffer(const LaunchBuffers& buffers, const Buffer& buffer)
      : buffers_{buffers},
        guess_{buffers.type_of(buffer)},
        type_{part_of(guess_.type)},
        size_{size_of(type_)},
        pieces_{pieces_to_fill(buffers, buffer)} {
    for (const Piece& piece : pieces_) patterned_[piece.chunk];
    parallel_for(pieces_.size(), [&](std::size_t i) { fill(pieces_[i], patterned_.at(pieces_[i].chunk)); });
  }

  const Chunks& chunks() const { return patterned_; }

  // Whether the recorded code overwrote some of the pattern, and gave no sign of having read any.
  bool is_pure_output(const Chunks& control) const {
    std::atomic<bool> stores = false;
    std::atomic<bool> reads = false;
    parallel_for(pieces_.size(), [&](std::size_t i) {
      const Piece& piece = pieces_[i];
      const auto result = control.find(piece.chunk);
      if (result == control.end()) stores = true;
      if (result == control.end() || reads) return;
      const Bytes before = buffers_.before(piece.chunk);
      const Bytes recorded = buffers_.after(piece.chunk);
      each_element(piece, [&](std::size_t at) {
        const std::uint64_t bits = element(result->second, at);
        if (bits == element(patterned_.at(piece.chunk), at) && element(before, at) == element(recorded, at)) return;
        (are_near(bits, element(recorded, at)) ? stores : reads) = true;
      });
    });
    return stores && !reads;
  }

  // The recording, but for the elements that the recorded code stored and in which `result` is far from that.
  Chunks dropped_stores(const Chunks& control, const Chunks& result) const {
    Chunks dropped;
    for (const Piece& piece : pieces_) {
      if (!result.contains(piece.chunk)) continue;
      const Bytes recorded = buffers_.after(piece.chunk);
      const Bytes& stored = control.contains(piece.chunk) ? control.at(piece.chunk) : recorded;
      const Bytes& now = result.at(piece.chunk);
      const Bytes& pattern = patterned_.at(piece.chunk);
      each_element(piece, [&](std::size_t at) {
        if (element(stored, at) == element(pattern, at) || are_near(element(now, at), element(stored, at))) return;
        std::memcpy(&dropped.try_emplace(piece.chunk, recorded).first->second[at], &now[at], size_);
      });
    }
    return dropped;
  }

 private:
  template <class Visit>
  void each_element(const Piece& piece, const Visit& visit) const {
    for (std::size_t at = round_up(piece.offset, size_) - piece.offset; at + size_ <= piece.size; at += size_)
      visit(piece.start + at);
  }

  std::uint64_t element(const Bytes& chunk, std::size_t at) const { return bits_at(type_, &chunk[at]); }

  // Rounding is not the question here, and the pattern moves a result much further.
  bool are_near(std::uint64_t first, std::uint64_t second) const {
    if (first == second || !is_floating(type_)) return first == second;
    const double value = value_of(type_, second);
    return std::abs(value_of(type_, first) - value) <= std::max(0.25, std::abs(value) / 32);
  }

  // What is not a float may be an index or a pointer, so it changes by one, and a pointer not at all.
  void fill(const Piece& piece, Bytes& chunk) const {
    chunk = buffers_.before(piece.chunk);
    if (is_floating(type_))
      return each_element(piece, [&](std::size_t at) { std::fill_n(&chunk[at], size_, kFloatPattern); });
    const std::size_t stride = guess_.certainty == numeric::Certainty::unknown ? 8 : size_;
    const Bytes before = chunk;
    each_element(piece, [&](std::size_t at) {
      const std::size_t word = round_down(at, 8);
      const bool is_pointer =
          word + 8 <= before.size() && buffers_.cursor().memory().holding(load<std::uint64_t>(before, word));
      if ((piece.offset + at - piece.start) % stride == 0 && !is_pointer) chunk[at] ^= std::byte{1};
    });
  }

  const LaunchBuffers& buffers_;
  numeric::TypeGuess guess_;
  ElementType type_;
  std::size_t size_;
  std::vector<Piece> pieces_;
  Chunks patterned_;
};

}  // namespace

std::vector<Buffer> possible_outputs(const LaunchBuffers& buffers) {
  std::vector<Buffer> outputs;
  const auto add = [&](const Buffer& buffer) {
    if (!buffers.policy_of(buffer).ignore && std::ranges::count(outputs, buffer.key(), &Buffer::key) == 0)
      outputs.push_back(buffer);
  };
  for (const auto& [key, pieces] : buffers.touched())
    if (buffers.is_written(pieces[0].buffer).value_or(false)) add(pieces[0].buffer);
  const std::vector<std::string> types = parameter_types(buffers.symbol());
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (pointer.argument >= types.size() || !numeric::points_to_const(types[pointer.argument]))
      add(buffers.buffer_of(pointer));
  return outputs;
}

std::vector<diff::Difference> find_dropped_stores(const LaunchBuffers& buffers, const Buffer& buffer,
                                                  const RunOnPattern& run) {
  const PatternedBuffer patterned{buffers, buffer};
  if (patterned.chunks().empty()) return {};
  const Chunks control = run(patterned.chunks(), true);
  if (!patterned.is_pure_output(control)) return {};
  const Chunks dropped = patterned.dropped_stores(control, run(patterned.chunks(), false));
  std::vector<ChunkKey> keys;
  for (const auto& [key, bytes] : dropped) keys.push_back(key);
  std::vector<diff::Difference> differences = compare_bytes(buffers, keys, [&](ChunkKey key) {
    const Bytes& pattern = patterned.chunks().at(key);
    return diff::ChunkVersions{pattern, buffers.after(key), pattern, dropped.at(key)};
  });
  std::erase_if(differences, [](const diff::Difference& one) { return one.standing <= diff::Standing::close; });
  return differences;
}

}  // namespace reprise::replay
