#include "analysis/buffers.hpp"

#include <ranges>

namespace reprise::analysis {
namespace {

using capture::Allocation;
using capture::ArgumentPointer;

struct Signature {
  std::string name;
  std::vector<std::string> parameters;  // one for each of the kernel's, empty if the name does not tell
};

// Demangling each launch's name anew would take longer than comparing it.
const Signature& signature_of(const capture::Kernel& kernel) {
  static thread_local std::map<std::pair<std::string, std::size_t>, Signature> known;
  const auto [entry, is_new] = known.try_emplace({kernel.symbol, kernel.parameters.size()});
  Signature& signature = entry->second;
  if (is_new) signature = {demangle(kernel.symbol), parameter_types(kernel.symbol)};
  if (signature.parameters.size() != kernel.parameters.size())
    signature.parameters.assign(kernel.parameters.size(), {});
  return signature;
}

}  // namespace

Buffers::Buffers(const capture::LaunchMemory& scene, const Rules& rules)
    : scene_{scene},
      rules_{rules},
      type_names_{signature_of(scene.kernel()).parameters},
      pointers_{capture::argument_pointers(scene.kernel(), scene.launch(), scene.memory())} {
  // The first of equal pointers owns the buffer, and for a kernel that works in place that should be its output.
  std::stable_partition(pointers_.begin(), pointers_.end(),
                        [&](const ArgumentPointer& pointer) { return !is_const(pointer); });
}

const std::string& Buffers::type_name(std::uint32_t argument) const { return type_names_.at(argument); }

bool Buffers::is_const(const ArgumentPointer& pointer) const {
  return numeric::points_to_const(type_name(pointer.argument));
}

Buffer Buffers::buffer_of(const ArgumentPointer& pointer) const {
  return {pointer.allocation, &*std::ranges::find(pointers_, pointer.value, &ArgumentPointer::value)};
}

std::uint64_t Buffers::room_of(const Buffer& buffer) const {
  std::uint64_t end = buffer.allocation->address + buffer.allocation->size;
  for (const Allocation* next = nullptr; buffer.pointer && buffer.allocation->reservation &&
                                         (next = scene_.memory().holding(end)) != nullptr &&
                                         next->reservation == buffer.allocation->reservation;)
    end = next->address + next->size;
  for (const ArgumentPointer& pointer : pointers_)
    if (pointer.value > buffer.start()) end = std::min(end, pointer.value);
  return end - buffer.start();
}

std::vector<Piece> Buffers::pieces_of(ChunkKey chunk) const {
  const Allocation& allocation = *scene_.memory().find(chunk.allocation);
  const std::uint64_t base = capture::chunk_offset(chunk.chunk);
  const std::uint64_t size = capture::chunk_size(allocation, chunk.chunk);
  std::vector<Piece> pieces;
  for (std::uint64_t start = 0, end = 0; start < size; start = end) {
    end = size;
    for (const ArgumentPointer& pointer : pointers_)
      if (const std::uint64_t at = pointer.value - allocation.address - base; at > start && at < end) end = at;
    const ArgumentPointer* owner = capture::owner_of(pointers_, allocation, base + start);
    const Buffer buffer{owner ? owner->allocation : &allocation, owner};
    pieces.push_back({buffer, chunk, start, end - start, allocation.address + base + start - buffer.start()});
  }
  return pieces;
}

Bytes Buffers::before(ChunkKey chunk) const {
  return scene_.read_chunk(scene_.memory().hash(chunk.allocation, chunk.chunk),
                           capture::chunk_size(*scene_.memory().find(chunk.allocation), chunk.chunk));
}

Bytes Buffers::after(ChunkKey chunk) const {
  return scene_.read_chunk(scene_.hash_after(chunk.allocation, chunk.chunk),
                           capture::chunk_size(*scene_.memory().find(chunk.allocation), chunk.chunk));
}

Bytes Buffers::read(std::uint64_t address, std::uint64_t size, bool after_launch) const {
  Bytes bytes;
  while (bytes.size() < size) {
    const Allocation* allocation = scene_.memory().holding(address + bytes.size());
    if (allocation == nullptr || !scene_.in_scope(*allocation)) break;
    const std::uint64_t offset = address + bytes.size() - allocation->address;
    const ChunkKey key{allocation->id, static_cast<std::uint32_t>(offset / kChunkSize)};
    const Bytes chunk = after_launch ? after(key) : before(key);
    const ByteView rest = ByteView{chunk}.subspan(offset % kChunkSize);
    append(bytes, rest.first(std::min(rest.size(), size - bytes.size())));
  }
  return bytes;
}

const std::map<Buffer::Key, std::vector<Piece>>& Buffers::touched() const {
  if (touched_) return *touched_;
  touched_.emplace();
  for (const capture::ChunkChange& change : scene_.after().chunks)
    for (const Piece& piece : pieces_of({change.allocation, change.chunk}))
      (*touched_)[piece.buffer.key()].push_back(piece);
  for (auto& [key, pieces] : *touched_) std::ranges::sort(pieces, {}, &Piece::offset);
  return *touched_;
}

std::optional<bool> Buffers::is_written(const Buffer& buffer) const {
  const auto found = touched().find(buffer.key());
  if (found == touched().end()) return false;
  const auto has_changed = [&](const Piece& piece) {
    const std::vector<Piece> all = pieces_of(piece.chunk);
    if (all.size() == 1) return true;
    if (has_bytes()) return !std::ranges::equal(piece.in(before(piece.chunk)), piece.in(after(piece.chunk)));
    return buffer.pointer != nullptr && all.size() == 2 && all[0].buffer.pointer == nullptr;
  };
  if (std::ranges::any_of(found->second, has_changed)) return true;
  return has_bytes() || buffer.pointer == nullptr ? std::optional{false} : std::nullopt;
}

std::optional<capture::AddressRange> Buffers::written_extent(const Buffer& buffer) const {
  if (!is_written(buffer).value_or(true)) return std::nullopt;
  const std::vector<Piece>& pieces = touched().at(buffer.key());
  const Piece& first = pieces.front();
  const Piece& last = pieces.back();
  capture::AddressRange extent{buffer.start() + first.offset, buffer.start() + last.offset + last.size};
  if (!has_bytes()) return extent;
  const auto unchanged = [&](const Piece& piece, auto direction) -> std::uint64_t {
    const Bytes earlier = before(piece.chunk);
    const Bytes now = after(piece.chunk);
    const auto view = piece.in(now) | direction;
    return std::ranges::mismatch(view, piece.in(earlier) | direction).in1 - view.begin();
  };
  // Part of a number often stays as it was.
  constexpr std::uint64_t kWord = 4;
  return capture::AddressRange{extent.start + round_down(unchanged(first, std::views::all), kWord),
                               extent.end - round_down(unchanged(last, std::views::reverse), kWord)};
}

bool Buffers::wrote_only_ignored() const {
  const auto is_ignored = [&](const auto& entry) { return policy_of(entry.second[0].buffer).ignore; };
  const auto counts = [&](const auto& entry) {
    return !is_ignored(entry) && is_written(entry.second[0].buffer).value_or(true);
  };
  return std::ranges::any_of(touched(), is_ignored) && std::ranges::none_of(touched(), counts);
}

void add_changes(numeric::Sample& sample, const Piece& piece, ByteView earlier, ByteView now) {
  constexpr std::size_t kMostFromOnePiece = 4096;
  const std::size_t enough = sample.bytes.size() + kMostFromOnePiece;
  for (std::size_t at = (8 - piece.offset % 8) % 8; at < now.size() && sample.bytes.size() < enough; at += 8) {
    const ByteView group = now.subspan(at, std::min<std::size_t>(8, now.size() - at));
    std::size_t changed = group.size();
    while (changed != 0 && group[changed - 1] == earlier[at + changed - 1]) --changed;
    if (changed == 0) continue;
    sample.bytes.resize(round_up(sample.bytes.size(), 8));
    sample.known = sample.bytes.size() + changed;
    append(sample.bytes, group);
  }
}

numeric::Sample Buffers::sample_of(const Buffer& buffer, const std::function<numeric::Sample()>& fallback) const {
  constexpr std::size_t kPiecesSampled = 4;
  constexpr std::uint64_t kFirstBytes = 256;  // frameworks leave at least this much between two tensors
  numeric::Sample sample;
  if (const auto found = touched().find(buffer.key()); found != touched().end()) {
    const std::vector<Piece>& pieces = found->second;
    const std::size_t count = std::min(kPiecesSampled, pieces.size());
    for (std::size_t i = 0; i < count; ++i) {
      const Piece& piece = pieces[i * pieces.size() / count];
      add_changes(sample, piece, piece.in(before(piece.chunk)), piece.in(after(piece.chunk)));
    }
  }
  if (sample.known == 0 && fallback) sample = fallback();
  if (sample.known == 0) {
    sample.bytes = read(buffer.start(), std::min(kFirstBytes, room_of(buffer)), false);
    sample.known = sample.bytes.size();
  }
  sample.address = buffer.start();
  return sample;
}

numeric::TypeHints Buffers::hints_of(const Buffer& buffer) const {
  const Signature& signature = signature_of(scene_.kernel());
  // What lies below every pointer was reached in some way that the name does not describe.
  if (buffer.pointer == nullptr)
    return {.mentioned = numeric::type_hints(signature.name, {}).mentioned, .may_hold_others = true};
  return numeric::type_hints(signature.name, signature.parameters[buffer.pointer->argument]);
}

const numeric::TypeGuess& Buffers::type_of(const Buffer& buffer,
                                           const std::function<numeric::Sample()>& fallback) const {
  if (const auto known = types_.find(buffer.key()); known != types_.end()) return known->second;
  const numeric::TypeHints hints = hints_of(buffer);
  const Policy policy = policy_of(buffer);
  if (const auto given = policy.dtype; given && (!policy.is_dtype_for_all || hints.declared.value_or(*given) == given))
    return types_[buffer.key()] = {*given, numeric::Certainty::given, !is_floating(*given)};
  const bool needs_values = !hints.declared && has_bytes();
  const numeric::TypeGuess guess = guess_type(hints, needs_values ? sample_of(buffer, fallback) : numeric::Sample{});
  return types_[buffer.key()] = guess;
}

std::string allocation_label(std::uint32_t id, capture::MemoryKind kind, const std::string& name) {
  if (!name.empty()) return "variable " + demangle(name);
  if (kind == capture::MemoryKind::device) return fmt::format("allocation {}", id);
  return fmt::format("{} allocation {}", name_of(kind), id);
}

}  // namespace reprise::analysis
