#include "replay/supervisor/plan.hpp"

#include "base/quantity.hpp"
#include "replay/verdict/skip_reasons.hpp"

namespace reprise::replay {

Shard parse_shard(std::string_view text) {
  constexpr std::uint64_t kMostShards = 1 << 20;
  const std::size_t slash = text.find('/');
  std::uint64_t number = 0;
  std::uint64_t count = 0;
  try {
    number = parse_count(text.substr(0, slash));
    if (slash != std::string_view::npos) count = parse_count(text.substr(slash + 1));
  } catch (const Error&) {
    count = 0;
  }
  if (count == 0 || count > kMostShards || number > count)
    fail("'{}' is not a shard; type I/N, such as 2/4, with I at most N and N from 1 to {}", text, kMostShards);
  return {(number + count - 1) % count, count};
}

Plan make_plan(const capture::Capture& capture, const capture::Selection& selection, Shard shard) {
  std::uint64_t begin = 0;
  std::uint64_t end = UINT64_MAX;
  if (shard.count != 1) {
    std::uint64_t total = 0;
    for (const capture::Process& process : capture.processes())
      selection.each_launch(process, [&](const capture::Launch&) { ++total; });
    // Rounded up, so that with fewer launches than shards it is not the first that stays empty.
    begin = (total * shard.index + shard.count - 1) / shard.count;
    end = (total * (shard.index + 1) + shard.count - 1) / shard.count;
  }

  Plan plan{{}, 0, std::vector<std::uint64_t>(selection.ranges().size())};
  std::uint64_t place = 0;
  for (const capture::Process& process : capture.processes()) {
    std::map<std::uint32_t, LaunchBatch> by_context;
    selection.each_launch(process, [&](const capture::Launch& launch) {
      for (std::size_t i = 0; i < selection.ranges().size(); ++i)
        plan.found_in_range[i] += selection.ranges()[i].holds(process.number(), launch.number);
      if (const std::uint64_t at = place++; at < begin || at >= end) return;
      LaunchBatch& batch =
          by_context.try_emplace(launch.context, LaunchBatch{&process, launch.context, launch.number}).first->second;
      batch.last = launch.number;
      batch.needs_gpu |= !reason_not_to_run(process, launch, true);
      ++batch.launches;
      ++plan.launches;
    });
    for (const auto& [context, batch] : by_context) plan.batches.push_back(batch);
  }
  return plan;
}

}  // namespace reprise::replay
