#include "replay/trace/access_marks.hpp"

namespace reprise::replay {
namespace {

constexpr unsigned kMarkThreads = 256;

}  // namespace

void AccessMarks::allocate() {
  constexpr std::uint64_t kSlotSize = sizeof(trace::Word) * trace::kPlanes * trace::kLinesInPage;
  constexpr std::uint64_t kFewestSlots = 16;
  constexpr std::uint64_t kMostSteps = 16 << 20;
  // The driver's own pages, such as that of the arguments, take slots too.
  const std::uint64_t slots = std::max(kFewestSlots, std::min(std::bit_ceil(memory_.most_pages() + kFewestSlots),
                                                              std::bit_floor(memory_.room() / 2 / kSlotSize)));
  tables_.planes = reinterpret_cast<trace::Word*>(memory_.allocate(slots * kSlotSize));
  tables_.pages = reinterpret_cast<trace::Word*>(memory_.allocate(slots * sizeof(trace::Word)));
  tables_.used = reinterpret_cast<unsigned*>(memory_.allocate(slots * sizeof(unsigned)));
  tables_.slot_mask = slots - 1;
  most_steps_ = std::min(kMostSteps, slots * trace::kLinesInPage);
  steps_ = memory_.allocate(most_steps_ * sizeof(trace::Step));
}

void AccessMarks::begin(trace::State state, bool marks) {
  if (marks && steps_ == 0) allocate();
  memory_.launch(clear_, UINT32_MAX, kMarkThreads, state_);
  std::tie(state.planes, state.pages, state.used, state.slot_mask) =
      std::tie(tables_.planes, tables_.pages, tables_.used, tables_.slot_mask);
  memory_.upload(state_, object_bytes(state));
}

trace::State AccessMarks::read_state() const {
  trace::State state{};
  memory_.download(std::as_writable_bytes(std::span{&state, 1}), state_);
  return state;
}

std::optional<checking::Accesses> AccessMarks::collect(ByteSet* between_blocks) {
  memory_.upload(state_ + offsetof(trace::State, step_count), object_bytes(0U));
  memory_.launch(list_, UINT32_MAX, kMarkThreads, state_, steps_, most_steps_);
  const trace::State state = read_state();
  if (state.has_overflowed != 0 || state.step_count > most_steps_) return std::nullopt;
  std::vector<trace::Step> steps(state.step_count);
  if (!steps.empty()) memory_.download(std::as_writable_bytes(std::span{steps}), steps_);
  std::ranges::sort(steps, {}, &trace::Step::key);
  std::array<std::vector<ByteSet::Step>, trace::kSets> sets;
  for (const auto [key, mask] : steps)
    sets.at(key >> trace::kSetShift).push_back({key % (std::uint64_t{1} << trace::kSetShift) / 2, mask});
  if (between_blocks != nullptr) *between_blocks = ByteSet::of_steps(sets[trace::kBetweenBlocks]);
  return {{ByteSet::of_steps(sets[trace::kReads]), ByteSet::of_steps(sets[trace::kWrites]),
           ByteSet::of_steps(sets[trace::kAtomics])}};
}

}  // namespace reprise::replay
