#include "analysis/buffers.hpp"

#include <ranges>
#include <set>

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

// Whether a variable of the kernel's module may hold a pointer to memory that is no variable.
bool variables_may_lead_elsewhere(const capture::LaunchMemory& scene, bool has_bytes) {
  bool leads = false;
  const auto follow = [&](std::size_t /*offset*/, std::uint64_t address) {
    const Allocation* target = scene.memory().holding(address);
    leads |= target != nullptr && !target->module;
  };
  for (const auto& [id, entry] : scene.memory().entries()) {
    if (!entry.allocation.module || entry.allocation.module != scene.kernel().module) continue;
    for (const auto& [chunk, hash] : entry.chunks.nonzero()) {
      if (!has_bytes) return true;
      capture::each_possible_pointer(scene.read_chunk(hash, kChunkSize), follow, scene.memory().bounds());
    }
  }
  return leads;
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

bool Buffers::only_reads(const Allocation* allocation) const {
  bool is_given = false;
  for (const ArgumentPointer& pointer : pointers_) {
    if (!numeric::points_to_number(type_name(pointer.argument))) return false;
    if (pointer.allocation == allocation && !is_const(pointer)) return false;
    is_given |= pointer.allocation == allocation;
  }
  return is_given && !variables_may_lead_elsewhere(scene_, has_bytes());
}

Buffer Buffers::buffer_of(const ArgumentPointer& pointer) const {
  return {pointer.allocation, &*std::ranges::find(pointers_, pointer.value, &ArgumentPointer::value),
          scene_.memory().block_at(pointer.value)};
}

Buffer Buffers::buffer_at(const Allocation& allocation, std::uint64_t address) const {
  const capture::MemoryState& memory = scene_.memory();
  const capture::Block* block = memory.block_at(address);
  const ArgumentPointer* owner = capture::owner_of(pointers_, allocation, address - allocation.address);
  if (owner != nullptr) {
    const capture::Block* next = memory.block_from(owner->value);
    if (block != nullptr ? block->holds(owner->value) : next == nullptr || next->address > address)
      return {owner->allocation, owner, block};
  }
  // In an extract, the mapping in which a block starts may be gone.
  const Allocation* first = block != nullptr ? memory.holding(block->address) : nullptr;
  return first != nullptr ? Buffer{first, nullptr, block} : Buffer{&allocation};
}

std::uint64_t Buffers::room_of(const Buffer& buffer) const {
  std::uint64_t end = buffer.allocation->address + buffer.allocation->size;
  for (const Allocation* next = nullptr; (buffer.pointer || buffer.block) && buffer.allocation->reservation &&
                                         (next = scene_.memory().holding(end)) != nullptr &&
                                         next->reservation == buffer.allocation->reservation;)
    end = next->address + next->size;
  for (const ArgumentPointer& pointer : pointers_)
    if (pointer.value > buffer.start()) end = std::min(end, pointer.value);
  if (const capture::Block* next =
          buffer.pointer || buffer.block ? scene_.memory().block_from(buffer.start()) : nullptr)
    end = std::min(end, next == buffer.block ? next->end() : next->address);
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
    const std::uint64_t address = allocation.address + base + start;
    if (const capture::Block* next = scene_.memory().block_from(address))
      end = std::min(end, start + (next->holds(address) ? next->end() : next->address) - address);
    const Buffer buffer = buffer_at(allocation, address);
    pieces.push_back({buffer, chunk, start, end - start, address - buffer.start()});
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
  for (const capture::ChunkChange& change : scene_.after().chunks) {
    const ChunkKey chunk{change.allocation, change.chunk};
    std::vector<Piece> pieces = pieces_of(chunk);
    // A chunk may hold a hundred small tensors, which are better told apart at once.
    if (pieces.size() > 1 && has_bytes() &&
        std::ranges::any_of(pieces, [](const Piece& one) { return one.buffer.block; }))
      std::erase_if(pieces, [earlier = before(chunk), now = after(chunk)](const Piece& piece) {
        return std::ranges::equal(piece.in(earlier), piece.in(now));
      });
    for (const Piece& piece : pieces) (*touched_)[piece.buffer.key()].push_back(piece);
  }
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

// A kernel that declares floats knows better than a tensor of integers, which may be a workspace.
std::optional<numeric::ElementType> Buffers::type_of_tensor(const Buffer& buffer,
                                                            const numeric::TypeHints& by_name) const {
  const auto tensor = buffer.block != nullptr ? tensor_at(scene_, buffer.start()) : std::nullopt;
  const auto type = tensor ? tensor->layout.dtype : std::nullopt;
  return type && (is_floating(*type) || !is_floating(by_name.declared.value_or(*type))) ? type : std::nullopt;
}

numeric::TypeHints Buffers::hints_of(const Buffer& buffer) const {
  numeric::TypeHints hints = hints_by_name(buffer);
  if (const auto type = type_of_tensor(buffer, hints))
    return {.declared = type,
            .is_telling = true,
            .may_carry_floats = type == numeric::ElementType::u8,
            .is_of_tensor = true};
  return hints;
}

numeric::TypeHints Buffers::hints_by_name(const Buffer& buffer) const {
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

std::vector<GivenTensor> tensors_of(const Buffers& buffers) {
  const capture::LaunchMemory& scene = buffers.scene();
  const bool has_result = scene.launch().after && scene.launch().skip_reason.empty();
  std::set<const capture::Block*> written;
  for (const auto& [key, pieces] : has_result ? buffers.touched() : std::map<Buffer::Key, std::vector<Piece>>{})
    if (pieces[0].buffer.block != nullptr && buffers.is_written(pieces[0].buffer).value_or(true))
      written.insert(pieces[0].buffer.block);
  std::vector<GivenTensor> tensors;
  std::set<const capture::Block*> listed;
  const auto add = [&](std::uint64_t address, std::optional<std::uint32_t> argument) {
    const capture::Block* block = scene.memory().block_at(address);
    const auto tensor = tensor_at(scene, address);
    if (!tensor ||
        std::ranges::any_of(tensors, [&](const GivenTensor& one) { return one.tensor.layout == tensor->layout; }))
      return;
    listed.insert(block);
    tensors.push_back({*tensor, argument, has_result ? std::optional{written.contains(block)} : std::nullopt});
  };
  for (const capture::Tensor& given : scene.launch().tensors) {
    const capture::Block* block = scene.memory().block_at(given.address);
    const std::vector<ArgumentPointer>& pointers = buffers.pointers();
    auto pointer = std::ranges::find(pointers, given.address, &ArgumentPointer::value);
    if (pointer == pointers.end() && block != nullptr)
      pointer = std::ranges::find_if(pointers, [&](const ArgumentPointer& one) { return block->holds(one.value); });
    add(given.address, pointer != pointers.end() ? std::optional{pointer->argument} : std::nullopt);
  }
  std::vector<std::uint64_t> others;
  for (const capture::Block* block : written)
    if (!listed.contains(block)) others.push_back(block->address);
  std::ranges::sort(others);
  for (const std::uint64_t address : others) add(address, std::nullopt);
  return tensors;
}

std::string allocation_label(std::uint32_t id, capture::MemoryKind kind, const std::string& name) {
  if (!name.empty()) return "variable " + demangle(name);
  if (capture::is_part(id)) return "pooled memory";
  if (kind == capture::MemoryKind::device) return fmt::format("allocation {}", id);
  return fmt::format("{} allocation {}", name_of(kind), id);
}

}  // namespace reprise::analysis
