#include "replay/evidence.hpp"

namespace reprise::replay {

using diff::NoiseGauge;
using diff::Standing;

void Evidence::gauge(Measure measure, ChunkKey key, ByteView reference, ByteView other) {
  for (const diff::Piece& piece : buffers_.pieces_of(key)) {
    if (std::ranges::equal(piece.in(reference), piece.in(other))) continue;
    Watched& watched =
        watched_.try_emplace(piece.buffer.key(), Watched{piece.buffer, NoiseGauge{buffers_.type_of(piece.buffer)}})
            .first->second;
    (watched.gauge.*measure)(piece.buffer.start() + piece.offset, piece.in(reference), piece.in(other));
  }
}

std::vector<ChunkKey> Evidence::unlike_reference(const std::vector<ChunkKey>& different) const {
  std::vector<ChunkKey> unlike;
  for (const auto& [key, hash] : reference_hashes_)
    if (memory_.hash(key) != hash) unlike.push_back(key);
  for (const ChunkKey key : different)
    if (!reference_.contains(key)) unlike.push_back(key);
  return unlike;
}

void Evidence::compare_with_recording(const std::vector<ChunkKey>& different, const Chunks& replayed) {
  std::vector<diff::Difference> found = compare_bytes(buffers_, different, [&](ChunkKey key) {
    const Bytes before = buffers_.before(key);
    return diff::ChunkVersions{before, buffers_.after(key), before, replayed.at(key)};
  });
  for (const diff::Difference& difference : found) {
    Standing& standing = standings_[difference.buffer];
    standing = std::max(standing, difference.standing);
    if (!difference.values || difference.standing == Standing::ignored) continue;
    spread_.max_abs = std::max(spread_.max_abs, difference.values->max_abs);
    spread_.max_rel = std::max(spread_.max_rel, difference.values->max_rel);
    spread_.max_ulp = std::max(spread_.max_ulp, difference.values->max_ulp);
  }
  if (differences_.empty() || worst_standing(found) > worst_standing(differences_)) differences_ = std::move(found);
}

void Evidence::add_replay(const std::vector<ChunkKey>& different) {
  spread_.differing += !different.empty();
  if (!results_.insert(memory_.fingerprint(different)).second) return;
  spread_.results = static_cast<std::uint32_t>(results_.size());

  Chunks replayed;
  memory_.read(different, [&](ChunkKey key, ByteView bytes) { replayed[key] = copy_of(bytes); });
  if (!different.empty()) compare_with_recording(different, replayed);
  if (reference_.empty()) {
    for (const auto& [key, bytes] : replayed) {
      const Bytes recorded = buffers_.after(key);
      gauge(&NoiseGauge::add_recording, key, bytes, recorded);
      if (replays_vary()) gauge(&NoiseGauge::add_replay, key, bytes, recorded);  // an earlier replay was exact
      reference_hashes_[key] = memory_.hash(key);
    }
    reference_ = std::move(replayed);
  } else {
    for (const ChunkKey key : unlike_reference(different)) {
      const auto version = [&](const Chunks& chunks) {
        return chunks.contains(key) ? chunks.at(key) : buffers_.after(key);
      };
      gauge(&NoiseGauge::add_replay, key, version(reference_), version(replayed));
    }
  }
  for (auto& [key, watched] : watched_) watched.gauge.end_replay();
}

Evidence::Finding Evidence::finding_for(const Watched& watched) const {
  const Standing standing = standings_.at(watched.buffer.key());
  if (standing <= Standing::close) return Finding::close;
  switch (watched.gauge.finding()) {
    case NoiseGauge::Finding::rounding:
      return Finding::rounding;
    case NoiseGauge::Finding::large:
      return buffers_.policy_of(watched.buffer).nondeterministic ? Finding::accepted : Finding::large;
    default:
      return standing == Standing::undecided ? Finding::undecided : Finding::unexplained;
  }
}

Evidence::Finding Evidence::finding() const {
  if (spread_.differing == 0) return Finding::exact;
  // Hashes that differ over equal bytes would be a fault of our own, and must not pass.
  Finding worst = watched_.empty() ? Finding::unexplained : Finding::close;
  for (const auto& [key, watched] : watched_) worst = std::max(worst, finding_for(watched));
  return worst;
}

std::vector<std::string> Evidence::rules_to_accept() const {
  std::set<std::string> rules;
  for (const auto& [key, watched] : watched_) {
    diff::Rule rule = diff::rule_for(buffers_.symbol(), watched.buffer.argument());
    rule.nondeterministic = true;
    if (finding_for(watched) == Finding::large) rules.insert(rule_text(rule));
  }
  return {rules.begin(), rules.end()};
}

}  // namespace reprise::replay
