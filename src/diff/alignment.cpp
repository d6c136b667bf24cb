#include "diff/alignment.hpp"

#include <set>

#include "capture/arguments.hpp"
#include "image/kernel_name.hpp"

namespace reprise::diff {
namespace {

constexpr std::size_t kMostHeld = 1 << 20;
constexpr std::size_t kMostStreams = 512;
constexpr std::size_t kOpeningLength = 16;

// What a stream is known by, since threads may create them in any order.
struct Opening {
  std::vector<Entry> entries;
  Bytes numbers;  // the arguments of its first launch that are no pointers
  std::uint64_t launches = 0;
};
using Openings = std::map<std::uint32_t, Opening>;

Bytes plain_numbers(const capture::Kernel& kernel, const capture::Launch& launch) {
  Bytes numbers;
  for (const capture::Parameter& parameter : kernel.parameters) {
    const ByteView bytes = capture::argument_bytes(launch, parameter);
    if (bytes.size() <= 4 || (bytes.size() == 8 && load<std::uint64_t>(bytes) <= UINT32_MAX)) append(numbers, bytes);
  }
  return numbers;
}

std::size_t likeness(const Opening& first, const Opening& second) {
  std::size_t score = first.numbers == second.numbers ? 2 : 0;
  for (std::size_t i = 0; i < std::min(first.entries.size(), second.entries.size()); ++i)
    if (first.entries[i].name == second.entries[i].name)
      score += first.entries[i].shape == second.entries[i].shape ? 8 : 4;
  return score;
}

}  // namespace

Entry Alignment::Run::entry_of(const capture::Launch& launch) const {
  Entry entry = kernels.at(list.process().kernel(launch).id);
  entry.number = launch.number;
  entry.ordinal = read;
  for (const capture::Dimensions& dimensions : {launch.grid, launch.block})
    for (const std::uint32_t size : dimensions) entry.shape = entry.shape * 0x9e3779b1 + size;
  return entry;
}

bool Alignment::Run::read_one() {
  if (!list.next()) return false;
  const auto found = lane_of_stream.find(list.launch().stream);
  const std::size_t lane = found == lane_of_stream.end() ? 0 : found->second;
  lanes[lane].entries.push_back(entry_of(list.launch()));
  lanes[lane].unread -= lanes[lane].unread != 0;
  if (keeps_turns) turns.push_back(lane);
  ++held;
  ++read;
  return true;
}

std::deque<Entry>& Alignment::Run::fill(std::size_t lane, std::size_t count) {
  while (lanes[lane].entries.size() < count && lanes[lane].unread != 0 && held < kMostHeld && read_one()) continue;
  return lanes[lane].entries;
}

Entry Alignment::Run::take(std::size_t lane) {
  const Entry entry = lanes[lane].entries.front();
  lanes[lane].entries.pop_front();
  if (keeps_turns) turns.pop_front();
  --held;
  return entry;
}

Alignment::Alignment(const capture::Process& first, const capture::Process& second)
    : first_{first},
      second_{second},
      is_by_number_{first.info().selection != second.info().selection ||
                    first.info().extracted != second.info().extracted} {
  first_.keeps_turns = true;
  name_kernels();
  pair_streams();
  scripts_.resize(first_.lanes.size());
}

// By demangled name, since the symbol of a kernel in an anonymous namespace changes with the build.
void Alignment::name_kernels() {
  std::unordered_map<std::string, std::uint32_t> names;
  for (Run* run : {&first_, &second_}) {
    for (const auto& [id, kernel] : run->list.process().kernels()) {
      Entry& entry = run->kernels[id];
      entry.kernel = &kernel;
      entry.name = names.try_emplace(demangle(kernel.symbol), names.size()).first->second;
    }
  }
}

void Alignment::pair_streams() {
  const auto survey = [&](Run& run) {
    Openings openings;
    const capture::Process& process = run.list.process();
    for (capture::LaunchList list{process}; !is_by_number_ && openings.size() <= kMostStreams && list.next();) {
      Opening& opening = openings[list.launch().stream];
      if (opening.launches++ == 0) opening.numbers = plain_numbers(process.kernel(list.launch()), list.whole_launch());
      if (opening.entries.size() < kOpeningLength) opening.entries.push_back(run.entry_of(list.launch()));
    }
    return openings;
  };
  const Openings ours = survey(first_);
  const Openings theirs = survey(second_);
  has_several_streams_ = ours.size() > 1 || theirs.size() > 1;
  // With work divided among streams in another way, only the order of the whole is left to go by.
  if (ours.size() != theirs.size() || ours.size() > kMostStreams || !has_several_streams_) {
    for (Run* run : {&first_, &second_}) run->lanes.push_back({{}, run->list.process().index().recorded});
    return;
  }
  std::vector<std::tuple<std::size_t, std::uint32_t, std::uint32_t>> offers;
  for (const auto& [our, our_opening] : ours)
    for (const auto& [their, their_opening] : theirs)
      offers.emplace_back(SIZE_MAX - likeness(our_opening, their_opening) - (our == their), our, their);
  std::ranges::sort(offers);
  for (const auto& [unlikeness, our, their] : offers) {
    if (first_.lane_of_stream.contains(our) || second_.lane_of_stream.contains(their)) continue;
    first_.lane_of_stream[our] = second_.lane_of_stream[their] = first_.lanes.size();
    first_.lanes.push_back({{}, ours.at(our).launches});
    second_.lanes.push_back({{}, theirs.at(their).launches});
  }
}

// The first run has an entry in this lane.
Edit Alignment::next_edit(std::size_t lane) {
  constexpr std::size_t kNarrowest = 64;
  constexpr std::size_t kWidest = 1 << 16;
  auto& [edits, hopeless] = scripts_[lane];
  const std::deque<Entry>& ours = first_.lanes[lane].entries;
  const std::deque<Entry>& theirs = second_.fill(lane, 1);
  if (edits.empty()) {
    if (theirs.empty()) return Edit::first_only;
    if (is_by_number_ && ours[0].number != theirs[0].number)
      return ours[0].number < theirs[0].number ? Edit::first_only : Edit::second_only;
    if (is_by_number_ || (ours[0].name == theirs[0].name && ours[0].shape == theirs[0].shape)) return Edit::pair;
  }
  for (std::size_t width = kNarrowest; edits.empty(); width *= 4) {
    const auto window = [&](Run& run) {
      const std::deque<Entry>& entries = run.fill(lane, width);
      return Window{{entries.begin(), entries.begin() + std::min(width, entries.size())},
                    entries.size() - std::min(width, entries.size()) + run.lanes[lane].unread};
    };
    const bool is_last_try = width >= kWidest || (hopeless != 0 && width > kNarrowest);
    edits = edits_to_next_match(window(first_), window(second_), is_last_try);
    if (width >= kWidest) hopeless = kWidest / 2;
  }
  const Edit edit = edits.front();
  edits.pop_front();
  hopeless -= hopeless != 0;
  return edit;
}

std::optional<Alignment::Step> Alignment::next() {
  if (first_.turns.empty() && !first_.read_one()) {
    // One lane after another, and then again, since only so much is held.
    for (std::size_t tried = 0; tried < second_.lanes.size(); ++tried, ++lane_to_drain_ %= second_.lanes.size()) {
      if (second_.fill(lane_to_drain_, 1).empty()) continue;
      return Step{std::nullopt, second_.take(lane_to_drain_), true};
    }
    return std::nullopt;
  }
  const std::size_t lane = first_.turns.front();
  const Edit edit = next_edit(lane);
  Step step;
  step.is_past_end = second_.lanes[lane].entries.empty() && second_.lanes[lane].unread == 0;
  if (edit != Edit::second_only) step.first = first_.take(lane);
  if (edit != Edit::first_only) step.second = second_.take(lane);
  return step;
}

}  // namespace reprise::diff
