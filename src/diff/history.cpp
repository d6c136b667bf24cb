#include "diff/history.hpp"

namespace reprise::diff {
namespace {

using capture::AddressRange;
using capture::Allocation;
using capture::Cursor;

constexpr std::size_t kMostWriters = 8;

// The hashes of the chunks that a range touches.
struct Version {
  std::optional<Allocation> allocation;
  std::vector<Hash> hashes{};
};

std::uint32_t first_chunk(const Allocation& allocation, AddressRange range) {
  return static_cast<std::uint32_t>((range.start - allocation.address) / kChunkSize);
}

Version version_of(const Cursor& cursor, AddressRange range, bool is_after) {
  const Allocation* allocation = cursor.memory().holding(range.start);
  if (allocation == nullptr) return {};
  Version version{*allocation};
  const std::uint64_t end = std::min(allocation->size, range.end - allocation->address);
  for (std::uint32_t chunk = first_chunk(*allocation, range); capture::chunk_offset(chunk) < end; ++chunk)
    version.hashes.push_back(is_after ? cursor.hash_after(allocation->id, chunk)
                                      : cursor.memory().hash(allocation->id, chunk));
  return version;
}

// From the first byte that differs to the last.
std::optional<AddressRange> changed_span(const capture::Process& process, AddressRange range, const Version& earlier,
                                         const Version& now) {
  std::optional<AddressRange> span;
  for (std::uint32_t i = 0; i < now.hashes.size(); ++i) {
    if (earlier.hashes[i] == now.hashes[i]) continue;
    const std::uint64_t base = now.allocation->address + capture::chunk_offset(first_chunk(*now.allocation, range) + i);
    AddressRange part{std::max(range.start, base), std::min(range.end, base + kChunkSize)};
    if (process.info().state == capture::StateLevel::full) {
      const Bytes old_bytes = process.chunks().read(earlier.hashes[i], kChunkSize);
      const Bytes new_bytes = process.chunks().read(now.hashes[i], kChunkSize);
      const auto is_same = [&](std::uint64_t address) {
        return old_bytes[address - base] == new_bytes[address - base];
      };
      while (part.start < part.end && is_same(part.start)) ++part.start;
      while (part.start < part.end && is_same(part.end - 1)) --part.end;
    }
    if (part.start < part.end) span = {span.value_or(part).start, part.end};
  }
  return span;
}

}  // namespace

std::deque<Writer> history_of(const capture::Process& process, std::uint64_t launch, AddressRange range) {
  std::deque<Writer> writers;
  Version last;
  for (Cursor cursor{process}; cursor.next() && cursor.launch().number <= launch;) {
    const auto add = [&](Writer::Kind kind, const std::string& name, AddressRange span) {
      writers.push_front({kind, cursor.launch().number, name,
                          kind == Writer::Kind::launch ? cursor.launch().ranges : std::vector<std::string>{},
                          span.start - range.start, span.end - range.start});
      if (writers.size() > kMostWriters) writers.pop_back();
    };
    const Version before = version_of(cursor, range, false);
    if (!before.allocation) continue;
    const bool is_new = !last.allocation || last.allocation->id != before.allocation->id;
    if (is_new) add(Writer::Kind::allocation, {}, range);
    bool was_copied = false;
    for (const capture::Call& copy : cursor.copies()) {
      const std::uint64_t end = std::min(range.end, before.allocation->address + before.allocation->size);
      const AddressRange span{std::max(range.start, *copy.address), std::min(end, *copy.address + *copy.size)};
      if (span.start < span.end) add(Writer::Kind::copy, copy.name, span);
      was_copied |= span.start < span.end;
    }
    if (!is_new && !was_copied)
      if (const auto span = changed_span(process, range, last, before)) add(Writer::Kind::unrecorded, {}, *span);
    last = version_of(cursor, range, true);
    if (const auto span = cursor.launch().number < launch ? changed_span(process, range, before, last) : std::nullopt)
      add(Writer::Kind::launch, process.kernel(cursor.launch()).symbol, *span);
  }
  return writers;
}

}  // namespace reprise::diff
