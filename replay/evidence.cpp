#include "replay/evidence.hpp"

namespace reprise::replay {

using diff::NoiseGauge;

Evidence::Evidence(const capture::Cursor& cursor, GpuMemory& memory, const std::vector<ChunkKey>& different)
    : cursor_{cursor},
      memory_{memory},
      pointers_{
          capture::argument_pointers(cursor.process().kernel(cursor.launch()), cursor.launch(), cursor.memory())} {
  diff::DifferenceTally tally{pointers_};
  memory.read(different, [&](ChunkKey key, ByteView replayed) {
    const Bytes expected = recorded(key);
    tally.add(*cursor.memory().find(key.allocation), key.chunk, expected, replayed);
    gauge(&NoiseGauge::add_recording, key, replayed, expected);
    reference_[key] = {memory.hash(key), copy_of(replayed)};
  });
  differences_ = tally.differences();
}

Bytes Evidence::recorded(ChunkKey key) const {
  return cursor_.process().chunks().read(cursor_.hash_after(key.allocation, key.chunk),
                                         capture::chunk_size(*cursor_.memory().find(key.allocation), key.chunk));
}

void Evidence::gauge(Measure measure, ChunkKey key, ByteView reference, ByteView other) {
  const capture::Allocation& allocation = *cursor_.memory().find(key.allocation);
  diff::each_buffer(pointers_, allocation, key.chunk,
                    [&](const diff::Buffer& buffer, std::size_t start, std::size_t end) {
                      const ByteView ours = reference.subspan(start, end - start);
                      const ByteView theirs = other.subspan(start, end - start);
                      if (!std::ranges::equal(ours, theirs))
                        (gauges_[buffer.key()].*measure)(allocation.address + start, ours, theirs);
                    });
}

std::vector<ChunkKey> Evidence::unlike_reference(const std::vector<ChunkKey>& different) const {
  std::vector<ChunkKey> unlike;
  for (const auto& [key, reference] : reference_)
    if (memory_.hash(key) != reference.hash) unlike.push_back(key);
  for (const ChunkKey key : different)
    if (!reference_.contains(key)) unlike.push_back(key);
  return unlike;
}

void Evidence::add_replay(const std::vector<ChunkKey>& different) {
  memory_.read(unlike_reference(different), [&](ChunkKey key, ByteView replayed) {
    if (const auto known = reference_.find(key); known != reference_.end())
      return gauge(&NoiseGauge::add_replay, key, known->second.bytes, replayed);
    gauge(&NoiseGauge::add_replay, key, recorded(key), replayed);
  });
  for (auto& [buffer, gauge] : gauges_) gauge.end_replay();
}

bool Evidence::replays_vary() const {
  return std::ranges::any_of(gauges_, [](const auto& entry) { return entry.second.varies(); });
}

NoiseGauge::Finding Evidence::finding() const {
  // Hashes that differ over equal bytes would be a fault of our own, and must not pass.
  auto worst = gauges_.empty() ? NoiseGauge::Finding::beyond : NoiseGauge::Finding::rounding;
  for (const auto& [buffer, gauge] : gauges_) worst = std::max(worst, gauge.finding());
  return worst;
}

}  // namespace reprise::replay
