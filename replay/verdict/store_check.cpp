#include "replay/verdict/store_check.hpp"

#include "analysis/values.hpp"
#include "base/thread.hpp"
#include "image/variables.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::replay {
namespace {

using analysis::Buffer;
using analysis::LaunchBuffers;
using analysis::Piece;
using numeric::ElementType;

// Between 2 and 33 in every float type.
constexpr std::byte kFloatPattern{0x40};

// No pointer says where its buffer ends, so this goes a little past the last chunk that changed.
std::vector<Piece> pieces_to_fill(const LaunchBuffers& buffers, const Output& output) {
  const Buffer& buffer = output.buffer;
  const auto touched = buffers.touched().find(buffer.key());
  const std::uint64_t changed = touched == buffers.touched().end() ? 0 : touched->second.back().offset;
  const std::uint64_t end =
      buffer.start() +
      std::min(buffers.room_of(buffer), std::max(changed, output.start - buffer.start()) + analysis::kFirstBytes);
  std::vector<Piece> pieces;
  for (std::uint64_t address = output.start; address < end;) {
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
  PatternedBuffer(const LaunchBuffers& buffers, const Output& output)
      : buffers_{buffers},
        guess_{buffers.type_of(output.buffer)},
        type_{part_of(guess_.type)},
        size_{size_of(type_)},
        pieces_{pieces_to_fill(buffers, output)} {
    for (const Piece& piece : pieces_) patterned_[piece.chunk];
    parallel_for(pieces_.size(), [&](std::size_t i) { fill(pieces_[i], patterned_.at(pieces_[i].chunk)); });
  }

  const Chunks& chunks() const { return patterned_; }

  struct Use {
    bool stores;  // over some of the pattern, what it did when it was recorded
    bool reads;
  };
  Use use_by(const Chunks& control) const {
    std::atomic<bool> stores = false;
    std::atomic<bool> reads = false;
    parallel_for(pieces_.size(), [&](std::size_t i) {
      const Piece& piece = pieces_[i];
      const auto result = control.find(piece.chunk);
      if (result == control.end()) stores = true;
      if (result == control.end() || (reads && stores)) return;
      const Bytes before = buffers_.before(piece.chunk);
      const Bytes recorded = buffers_.after(piece.chunk);
      each_element(piece, [&](std::size_t at) {
        const std::uint64_t bits = element(result->second, at);
        if (bits == element(patterned_.at(piece.chunk), at) && element(before, at) == element(recorded, at)) return;
        (are_near(bits, element(recorded, at)) ? stores : reads) = true;
      });
    });
    return {stores, reads};
  }

  // The recording, but for the elements that the recorded code stored and in which `result` is far from that.
  // Where the recorded code reads the buffer too, only those count that it set as recorded, and `result` left alone.
  Chunks dropped_stores(const Chunks& control, const Chunks& result, bool is_read) const {
    Chunks dropped;
    for (const Piece& piece : pieces_) {
      if (!result.contains(piece.chunk)) continue;
      const Bytes recorded = buffers_.after(piece.chunk);
      const Bytes& stored = control.contains(piece.chunk) ? control.at(piece.chunk) : recorded;
      const Bytes& now = result.at(piece.chunk);
      const Bytes& pattern = patterned_.at(piece.chunk);
      each_element(piece, [&](std::size_t at) {
        if (element(stored, at) == element(pattern, at) || are_near(element(now, at), element(stored, at))) return;
        if (is_read && (element(stored, at) != element(recorded, at) || element(now, at) != element(pattern, at)))
          return;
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

std::vector<Output> possible_outputs(const LaunchBuffers& buffers) {
  constexpr std::size_t kMostIndirect = 32;
  const capture::MemoryState& memory = buffers.cursor().memory();
  std::vector<Output> outputs;
  const auto add = [&](const Buffer& buffer, std::uint64_t start) {
    const auto is_it = [&](const Output& other) { return other.buffer.key() == buffer.key(); };
    if (!buffers.policy_of(buffer).ignore && std::ranges::none_of(outputs, is_it)) outputs.push_back({buffer, start});
  };
  for (const auto& [key, pieces] : buffers.touched())
    if (const Buffer& buffer = pieces[0].buffer; buffers.is_written(buffer).value_or(false))
      add(buffer, buffer.start() + (buffer.pointer != nullptr ? 0 : pieces[0].offset));
  for (const capture::ArgumentPointer& pointer : buffers.pointers())
    if (!buffers.is_const(pointer)) add(buffers.buffer_of(pointer), pointer.value);

  const std::size_t most = outputs.size() + kMostIndirect;
  for (const capture::ArgumentPointer& pointer : buffers.pointers()) {
    const Bytes table =
        buffers.read(pointer.value, std::min(8 * kMostIndirect, buffers.room_of(buffers.buffer_of(pointer))), false);
    for (std::size_t at = 0; at + 8 <= table.size() && outputs.size() < most; at += 8)
      if (const auto address = load<std::uint64_t>(table, at);
          const capture::Allocation* target = memory.holding(address))
        add({target}, address);
  }
  for (const auto& [id, entry] : memory.entries())
    if (const capture::Allocation& variable = entry.allocation;
        variable.module && variable.module == buffers.cursor().kernel().module && outputs.size() < most &&
        variable.kind != capture::MemoryKind::constant && !image::is_literal(variable.name) &&
        !image::is_virtual_table(variable.name))
      add({&variable}, variable.address);
  return outputs;
}

std::vector<diff::Difference> find_dropped_stores(const LaunchBuffers& buffers, const Output& output,
                                                  const RunOnPattern& run) {
  const PatternedBuffer patterned{buffers, output};
  if (patterned.chunks().empty()) return {};
  const Chunks control = run(patterned.chunks(), true);
  const auto [stores, reads] = patterned.use_by(control);
  if (!stores) return {};
  const Chunks dropped = patterned.dropped_stores(control, run(patterned.chunks(), false), reads);
  std::vector<ChunkKey> keys;
  for (const auto& [key, bytes] : dropped) keys.push_back(key);
  std::vector<diff::Difference> differences = diff::compare_bytes(buffers, keys, [&](ChunkKey key) {
    const Bytes& pattern = patterned.chunks().at(key);
    return diff::ChunkVersions{pattern, buffers.after(key), pattern, dropped.at(key)};
  });
  std::erase_if(differences, [](const diff::Difference& one) { return one.standing <= diff::Standing::close; });
  return differences;
}

}  // namespace reprise::replay
