#include "diff/timeline/alignment.hpp"

#include <algorithm>
#include <utility>

#include "image/kernel_name.hpp"

namespace reprise::diff {
namespace {

constexpr std::size_t kMostLanes = 512;
constexpr std::size_t kOpeningLength = 16;

// What a lane is known by, since threads may create streams, and start, in any order.
struct Strand {
  std::vector<const Work*> opening;
  std::uint64_t launches = 0;
  std::uint64_t kernels = 0;               // a hash of all names and shapes
  std::array<std::uint64_t, 2> results{};  // the same with what they wrote
  bool has_several_threads = false;

  bool wrote_like(const Strand& other) const {
    return results[0] == other.results[0] || results[1] == other.results[1];
  }
};

// A run's launches, by stream or by stream and thread.
struct Division {
  using Key = std::pair<std::uint32_t, std::uint32_t>;

  Division(const Timeline& timeline, bool with_threads) : by_thread{with_threads} {
    const auto extend = [](std::uint64_t& hash, std::uint64_t word) { hash = (hash + word + 1) * 0x9e3779b97f4a7c15; };
    for (const Work& work : timeline.work) {
      if (work.kernel == nullptr) continue;
      Strand& strand = strands[key_of(work)];
      if (strand.launches++ < kOpeningLength) strand.opening.push_back(&work);
      strand.has_several_threads |= work.thread != strand.opening[0]->thread;
      extend(strand.kernels, std::uint64_t{work.name} << 32 | work.shape);
      for (const std::size_t kind : {0, 1}) extend(strand.results.at(kind), strand.kernels + work.results.at(kind));
    }
  }

  Key key_of(const Work& work) const { return {work.stream, by_thread ? work.thread : 0}; }

  // How many launches lie in strands that the other run has too, and again for those that wrote the same there.
  std::int64_t agreement(const Division& other) const {
    if (strands.size() != other.strands.size() || strands.size() > kMostLanes) return -1;
    std::uint64_t score = 0;
    for (const auto& [key, ours] : strands) {
      std::uint64_t best = 0;
      for (const auto& [other_key, theirs] : other.strands)
        if (ours.kernels == theirs.kernels) best = std::max<std::uint64_t>(best, 1 + ours.wrote_like(theirs));
      score += best * ours.launches;
    }
    return static_cast<std::int64_t>(score);
  }

  bool by_thread;
  std::map<Key, Strand> strands;
};

std::size_t likeness(const Strand& first, const Strand& second) {
  std::size_t score = first.kernels == second.kernels ? 256 + 256 * first.wrote_like(second) : 0;
  for (std::size_t i = 0; i < std::min(first.opening.size(), second.opening.size()); ++i) {
    const Work& ours = *first.opening[i];
    const Work& theirs = *second.opening[i];
    if (ours.name != theirs.name) continue;
    score += (ours.shape == theirs.shape ? 8 : 4) + 2 * (ours.numbers == theirs.numbers) +
             2 * (ours.results[0] == theirs.results[0] || ours.results[1] == theirs.results[1]);
  }
  return score;
}

std::uint64_t request_of(const Work& work) {
  return (std::uint64_t{work.name} << 32 | work.shape) * 0x9e3779b97f4a7c15 + work.numbers;
}

// The launches of one lane in one run that are still to be lined up.
struct Remainder {
  const Timeline* timeline = nullptr;
  std::deque<std::uint32_t> places{};

  const Work& front() const { return timeline->work[places.front()]; }
  std::uint32_t take() {
    const std::uint32_t place = places.front();
    places.pop_front();
    return place;
  }
  Window window(std::size_t width) const {
    Window window{{}, places.size() - std::min(width, places.size())};
    for (std::size_t i = 0; i < width && i < places.size(); ++i) window.entries.push_back(timeline->work[places[i]]);
    return window;
  }
};

struct Lane {
  // The first run has a launch left.
  Edit next_edit(bool is_by_number) {
    constexpr std::size_t kNarrowest = 64;
    constexpr std::size_t kWidest = 1 << 16;
    if (edits.empty()) {
      if (theirs.places.empty()) return Edit::first_only;
      const Work& our = ours.front();
      const Work& their = theirs.front();
      if (is_by_number && our.number != their.number)
        return our.number < their.number ? Edit::first_only : Edit::second_only;
      if (is_by_number || (our.build == their.build && our.shape == their.shape)) return Edit::pair;
    }
    for (std::size_t width = kNarrowest; edits.empty(); width *= 4) {
      const bool is_last_try = width >= kWidest || (hopeless != 0 && width > kNarrowest);
      edits = edits_to_next_match(ours.window(width), theirs.window(width), is_last_try);
      if (width >= kWidest) hopeless = kWidest / 2;
    }
    const Edit edit = edits.front();
    edits.pop_front();
    hopeless -= hopeless != 0;
    return edit;
  }

  Remainder ours;
  Remainder theirs;
  std::deque<Edit> edits{};
  std::size_t hopeless = 0;  // for this many launches, a wide search is known to find nothing
};

}  // namespace

Alignment::Alignment(Timeline& first, Timeline& second)
    : runs_{&first, &second},
      is_by_number_{first.process.info().selection != second.process.info().selection ||
                    first.process.info().extracted != second.process.info().extracted} {
  name_kernels();
  tell_builds_apart();
  tell_modules_apart();
  line_up(assign_lanes());
  for (const std::size_t run : {0, 1})
    for (const Work& work : runs_.at(run)->work)
      if (work.kernel != nullptr && of_several_threads_.contains(work.name))
        requested_.at(run).insert(request_of(work));
}

// By demangled name, since the symbol of a kernel that is local to its file changes with the build's folder.
void Alignment::name_kernels() {
  std::unordered_map<std::string, std::uint32_t> names;
  for (Timeline* run : runs_) {
    std::unordered_map<const capture::Kernel*, const Work*> first_launches;
    for (Work& work : run->work) {
      if (work.kernel == nullptr) continue;
      const auto [first, is_new] = first_launches.try_emplace(work.kernel, &work);
      work.name = is_new ? names.try_emplace(demangle(stable_symbol(work.kernel->symbol)), names.size()).first->second
                         : first->second->name;
      if (work.thread != first->second->thread) of_several_threads_.insert(work.name);
    }
  }
}

// An autotuner tries several builds under one name. One that only one run has may be another with a change.
void Alignment::tell_builds_apart() {
  using Build = std::pair<std::uint32_t, std::vector<Hash>>;
  std::array<std::map<const capture::Kernel*, Build>, 2> builds;
  std::map<Build, std::array<bool, 2>> seen;
  std::uint32_t next = 0;
  for (const std::size_t run : {0, 1}) {
    const auto& modules = runs_.at(run)->process.modules();
    for (const Work& work : runs_.at(run)->work) {
      if (work.kernel == nullptr || builds.at(run).contains(work.kernel)) continue;
      const auto module = modules.find(work.kernel->module.value_or(kNone));
      const Build& build = builds.at(run)[work.kernel] = {
          work.name, module != modules.end() ? module->second.chunks : std::vector<Hash>{}};
      seen[build].at(run) = true;
      next = std::max(next, work.name + 1);
    }
  }
  // The first of a name keeps that name's number.
  std::map<Build, std::uint32_t> numbers;
  for (const auto& [build, runs] : seen)
    if (runs[0] && runs[1])
      numbers[build] = numbers.empty() || numbers.rbegin()->first.first != build.first ? build.first : next++;
  for (const std::size_t run : {0, 1}) {
    std::unordered_map<const capture::Kernel*, std::uint32_t> own;
    for (const auto& [kernel, build] : builds.at(run))
      own[kernel] = numbers.contains(build) ? numbers[build] : build.first;
    for (Work& work : runs_.at(run)->work) work.build = own[work.kernel];
  }
}

void Alignment::tell_modules_apart() {
  std::array<std::set<std::string_view>, 2> modules;
  for (const std::size_t run : {0, 1})
    for (const auto& [id, site] : runs_.at(run)->process.labels().sites)
      if (site.module) modules.at(run).insert(*site.module);
  for (const std::size_t run : {0, 1})
    for (Work& work : runs_.at(run)->work)
      if (const capture::Site* site = work.transfer == kNone ? work.site : runs_.at(run)->transfer_of(work).site;
          site != nullptr && site->module && modules.at(1 - run).contains(*site->module))
        work.shape += work.module = std::hash<std::string>{}(*site->module);
}

// Returns how many there are.
std::size_t Alignment::assign_lanes() {
  const auto divide = [&](bool by_thread) {
    return std::pair{Division{*runs_[0], by_thread}, Division{*runs_[1], by_thread}};
  };
  // Threads that share a stream take turns in any order, unless they are a pool that takes one sequence in turns.
  const auto by_stream = divide(false);
  const auto by_thread = divide(true);
  const std::int64_t of_streams = by_stream.first.agreement(by_stream.second);
  const std::int64_t of_threads = by_thread.first.agreement(by_thread.second);
  const bool has_shared_streams = by_thread.first.strands.size() > by_stream.first.strands.size();
  const auto& [ours, theirs] = of_threads >= of_streams && has_shared_streams ? by_thread : by_stream;
  has_several_lanes_ = by_thread.first.strands.size() > 1 || by_thread.second.strands.size() > 1;
  // With work divided in another way, only the order of the whole is left to go by.
  if (is_by_number_ || ours.agreement(theirs) < 0) {
    for (Timeline* run : runs_)
      for (Work& work : run->work) work.lane = 0;
    is_guessed_ = {true};
    return 1;
  }

  std::vector<std::tuple<std::size_t, Division::Key, Division::Key>> offers;
  for (const auto& [our, our_strand] : ours.strands)
    for (const auto& [their, their_strand] : theirs.strands)
      offers.emplace_back(SIZE_MAX - 2 * likeness(our_strand, their_strand) - (our == their), our, their);
  std::ranges::sort(offers);
  std::array<std::map<Division::Key, std::uint32_t>, 2> lanes;
  std::vector<std::uint32_t> doubtful;
  std::set<std::uint32_t> doubtful_threads;
  for (const auto& [unlikeness, our, their] : offers) {
    if (lanes[0].contains(our) || lanes[1].contains(their)) continue;
    lanes[0][our] = lanes[1][their] = is_guessed_.size();
    const Strand& strand = ours.strands.at(our);
    const Strand& twin = theirs.strands.at(their);
    const auto is_alike = [&](const auto& other) { return other.second.kernels == strand.kernels; };
    if (strand.kernels != twin.kernels ||
        (!strand.wrote_like(twin) && std::ranges::count_if(theirs.strands, is_alike) > 1)) {
      doubtful.push_back(is_guessed_.size());
      doubtful_threads.insert(strand.opening[0]->thread);
    }
    is_guessed_.push_back(strand.has_several_threads || twin.has_several_threads);
  }
  // The lanes of one thread that are left over have only each other to stand for, and come in a fixed order.
  if (doubtful_threads.size() > 1)
    for (const std::uint32_t lane : doubtful) is_guessed_[lane] = true;
  for (const std::size_t run : {0, 1})
    for (Work& work : runs_.at(run)->work)
      if (const auto lane = lanes.at(run).find(ours.key_of(work)); lane != lanes.at(run).end())
        work.lane = lane->second;
  return is_guessed_.size();
}

void Alignment::line_up(std::size_t count) {
  std::vector<Work>& ours = runs_[0]->work;
  std::vector<Work>& theirs = runs_[1]->work;
  std::vector<Lane> lanes(count, {{runs_[0]}, {runs_[1]}});
  for (const std::size_t run : {0, 1})
    for (std::uint32_t place = 0; place < runs_.at(run)->work.size(); ++place)
      if (const Work& work = runs_.at(run)->work[place]; work.kernel != nullptr)
        (run == 0 ? lanes[work.lane].ours : lanes[work.lane].theirs).places.push_back(place);
  std::uint32_t last_twin = 0;
  for (std::uint32_t place = 0; place < ours.size(); ++place) {
    for (Edit edit = Edit::second_only; ours[place].kernel != nullptr && edit == Edit::second_only;) {
      Lane& lane = lanes[ours[place].lane];
      edit = lane.next_edit(is_by_number_);
      Step& step = steps_.emplace_back(Step{.is_past_end = lane.theirs.places.empty()});
      if (edit != Edit::second_only) step.first = lane.ours.take();
      if (edit != Edit::first_only) step.second = lane.theirs.take();
      if (edit != Edit::pair) continue;
      ours[step.first].twin = step.second;
      theirs[step.second].twin = step.first;
      turns_differ_ |= step.second < std::exchange(last_twin, step.second);
    }
  }
  const auto drained = std::ssize(steps_);
  for (Lane& lane : lanes)
    while (!lane.theirs.places.empty()) steps_.push_back({kNone, lane.theirs.take(), true});
  std::ranges::sort(steps_.begin() + drained, steps_.end(), {}, &Step::second);
}

bool Alignment::is_ambiguous(const Work& ours, const Work& theirs) const {
  return is_guessed_[ours.lane] && requested_[1].contains(request_of(ours)) &&
         requested_[0].contains(request_of(theirs));
}

}  // namespace reprise::diff
