#include "replay/verdict/launch_noise.hpp"

namespace reprise::replay {

using diff::NoiseGauge;

template <class Visit>
void LaunchNoise::each_buffer(const Chunks& run, const Visit& visit) {
  const Chunks& first = first_.value();
  Chunks recorded;
  const auto version = [&](const Chunks& chunks, ChunkKey key) -> ByteView {
    if (const auto found = chunks.find(key); found != chunks.end()) return found->second;
    return recorded[key] = buffers_.after(key);
  };
  std::set<ChunkKey> keys;
  for (const Chunks* chunks : {&first, &run})
    for (const auto& [key, bytes] : *chunks) keys.insert(key);
  std::map<analysis::Buffer::Key, NoiseGauge::Run> parts;
  for (const ChunkKey key : keys) {
    const ByteView reference = version(first, key);
    const ByteView bytes = version(run, key);
    for (const analysis::Piece& piece : buffers_.pieces_of(key)) {
      if (std::ranges::equal(piece.in(reference), piece.in(bytes))) continue;
      gauges_.try_emplace(piece.buffer.key(), buffers_.type_of(piece.buffer));
      parts[piece.buffer.key()].push_back({piece.buffer.start() + piece.offset, piece.in(reference), piece.in(bytes)});
    }
  }
  for (auto& [key, gauge] : gauges_) visit(key, gauge, parts[key]);
}

void LaunchNoise::add_run(const Chunks& run) {
  if (!first_) {
    first_ = run;
    return;
  }
  each_buffer(run, [](auto /*key*/, NoiseGauge& gauge, const NoiseGauge::Run& parts) { gauge.add_good(parts); });
}

void LaunchNoise::add_recording() {
  each_buffer({}, [](auto /*key*/, NoiseGauge& gauge, const NoiseGauge::Run& parts) { gauge.add_recording(parts); });
}

LaunchNoise::Judgements LaunchNoise::judge(const Chunks& result, bool is_other_code) {
  Judgements judgements;
  each_buffer(result, [&](analysis::Buffer::Key key, const NoiseGauge& gauge, const NoiseGauge::Run& parts) {
    judgements[key] = gauge.judge(parts, is_other_code);
  });
  return judgements;
}

const NoiseGauge* LaunchNoise::gauge_of(analysis::Buffer::Key buffer) const {
  const auto found = gauges_.find(buffer);
  return found == gauges_.end() ? nullptr : &found->second;
}

}  // namespace reprise::replay
