#include "diff/refactoring/regions.hpp"

#include <algorithm>

namespace reprise::diff {
namespace {

bool is_in_module(const Work& work, const std::string& module) {
  if (work.site == nullptr || !work.site->module) return false;
  const std::string& own = *work.site->module;
  return module.empty() || own == module || (own.starts_with(module) && own[module.size()] == '.');
}

// One kernel serves tensors of any size, and each of a model's weights.
bool is_same_launch(const Timelines& runs, std::uint32_t place) {
  const Work& ours = runs[0]->work[place];
  const auto given = [&](std::size_t run, std::uint32_t work) {
    const BlockUses& uses = runs.at(run)->blocks;
    std::vector<std::tuple<std::uint64_t, std::string_view, std::uint64_t>> all;
    for (const std::uint64_t block : uses.blocks_of(work).first(uses.given_to(work))) {
      const BlockUses::Life& life = uses.life_of(block);
      all.emplace_back(life.size, "", 0);
      if (runs.at(1 - run)->blocks.named(life.name)) all.back() = {life.size, life.name, life.use_from(work)->view};
    }
    return all;
  };
  return ours.build == runs[1]->work[ours.twin].build && given(0, place) == given(1, ours.twin);
}

}  // namespace

std::optional<std::string> parent_module(const std::string& module) {
  if (module.empty()) return std::nullopt;
  const std::size_t dot = module.rfind('.');
  return module.substr(0, dot == std::string::npos ? 0 : dot);
}

Regions::Regions(const Timelines& runs, const Alignment& alignment) : runs_{runs} {
  if (alignment.is_by_number() || alignment.turns_differ() || runs[0]->blocks.empty() || runs[1]->blocks.empty())
    return;
  for (const std::size_t run : {0, 1}) is_common_.at(run).resize(runs.at(run)->work.size());
  std::array<std::uint32_t, 2> begin{};
  for (std::uint32_t place = 0; place < runs[0]->work.size(); ++place) {
    const Work& work = runs[0]->work[place];
    if (work.twin == kNone || work.twin < begin[1]) continue;
    if (work.kernel != nullptr ? !is_same_launch(runs, place) : runs[0]->transfer_of(work).to.is_on_device()) continue;
    // A copy may have moved past launches.
    const auto skipped = std::span{runs[1]->work}.subspan(begin[1], work.twin - begin[1]);
    if (work.kernel == nullptr &&
        std::ranges::any_of(skipped, [&](const Work& one) { return one.twin != kNone && one.twin > place; }))
      continue;
    add_changed({begin, {place, work.twin}});
    common_.push_back({place, work.twin});
    is_common_[0][place] = is_common_[1][work.twin] = true;
    begin = {place + 1, work.twin + 1};
  }
  // A run that was cut short may have gone on as the other did.
  if (runs[0]->process.complete() && runs[1]->process.complete())
    add_changed(
        {begin, {static_cast<std::uint32_t>(runs[0]->work.size()), static_cast<std::uint32_t>(runs[1]->work.size())}});
}

bool Regions::find_module(Region& region) const {
  bool has_launches = false;
  for (const std::size_t run : {0, 1}) {
    for (std::uint32_t place = region.begin.at(run); place < region.end.at(run); ++place) {
      const Work& work = runs_.at(run)->work[place];
      if (work.kernel == nullptr) continue;
      if (!std::exchange(has_launches, true) && work.site != nullptr) region.module = work.site->module;
      while (region.module && !is_in_module(work, *region.module)) region.module = parent_module(*region.module);
    }
  }
  return has_launches;
}

std::vector<Region> Regions::divide(const Region& region, const std::function<std::string(const Work&)>& key_of) const {
  std::array<std::vector<std::string>, 2> keys;
  std::array<std::vector<std::uint32_t>, 2> ends;
  for (const std::size_t run : {0, 1}) {
    for (std::uint32_t place = region.begin.at(run); place < region.end.at(run); ++place) {
      if (runs_.at(run)->work[place].kernel == nullptr) continue;
      if (std::string key = key_of(runs_.at(run)->work[place]); keys.at(run).empty() || key != keys.at(run).back()) {
        keys.at(run).push_back(std::move(key));
        ends.at(run).emplace_back();
      }
      ends.at(run).back() = place + 1;
    }
  }
  std::vector<Region> parts;
  if (keys[0] != keys[1] || keys[0].size() < 2) return parts;
  for (std::size_t part = 0; part < keys[0].size(); ++part) {
    parts.push_back({part == 0 ? region.begin : parts.back().end,
                     part + 1 == keys[0].size() ? region.end : std::array{ends[0][part], ends[1][part]}});
    find_module(parts.back());
  }
  return parts;
}

std::vector<Region> Regions::by_module(const Region& region) const {
  const std::size_t outer = region.module.value_or("").size() + 1;
  return divide(region, [&](const Work& work) {
    return work.site != nullptr && work.site->module ? work.site->module->substr(0, work.site->module->find('.', outer))
                                                     : "";
  });
}

void Regions::add_changed(const Region& region) {
  // Launches that were not selected lie between the parts.
  const std::vector<Region> parts = divide(region, [](const Work& work) { return std::to_string(work.gaps); });
  std::ranges::copy(parts, std::back_inserter(changed_));
  if (Region whole = region; parts.empty() && find_module(whole)) changed_.push_back(std::move(whole));
}

const Region* Regions::changed_at(std::size_t run, std::uint32_t work) const {
  const auto found = std::ranges::upper_bound(changed_, work, {}, [&](const Region& one) { return one.end.at(run); });
  return found != changed_.end() && found->holds(run, work) ? &*found : nullptr;
}

Region Regions::call_around(const Region& region, const std::string& module) const {
  // Among the common work, the last that comes before the call and the first after it.
  auto after = std::ranges::lower_bound(common_, region.end[0], {}, [](const auto& pair) { return pair[0]; });
  auto before = std::make_reverse_iterator(after);
  const auto is_inside = [&](const std::array<std::uint32_t, 2>& pair) {
    return is_in_module(runs_[0]->work[pair[0]], module) || is_in_module(runs_[1]->work[pair[1]], module);
  };
  before = std::find_if_not(before, common_.rend(), is_inside);
  after = std::find_if_not(after, common_.end(), is_inside);
  Region call{.module = module};
  for (const std::size_t run : {0, 1}) {
    call.begin.at(run) = before == common_.rend() ? 0 : before->at(run) + 1;
    call.end.at(run) = after == common_.end() ? runs_.at(run)->work.size() : after->at(run);
  }
  return call;
}

}  // namespace reprise::diff
