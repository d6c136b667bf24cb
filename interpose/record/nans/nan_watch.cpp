#include "record/nans/nan_watch.hpp"

#include <ranges>

#include "analysis/nan_finder.hpp"
#include "record/tensors/operator_tensors.hpp"

namespace reprise::interpose {
namespace {

using capture::SeenNan;

constexpr numeric::NonFiniteKinds kNans{.nan = true};

// The last operator to start is the one that makes the copy.
std::optional<numeric::ElementType> type_at(const LiveBlock& block, std::uint64_t address) {
  for (const torch_tensors::View& view : std::views::reverse(operator_tensors::of_all().inputs))
    if (view.address == address) return view.dtype;
  const auto tensor = block.tensor();
  return tensor ? tensor->dtype : std::nullopt;
}

bool overlaps(const capture::Block& block, const capture::Tensor& tensor) {
  return block.address < tensor.address + tensor.span() && tensor.address < block.end();
}

// Whether a later node has another block in the place of an input.
bool is_overwritten(const capture::Launch& launch, const NanWatch::Decision& decision) {
  return std::ranges::any_of(decision.later_nodes, [&](const capture::Record& node) {
    const auto* later = std::get_if<capture::Launch>(&node);
    return later != nullptr && std::ranges::any_of(later->blocks, [&](const capture::Block& block) {
             return std::ranges::count(launch.blocks, block.id, &capture::Block::id) == 0 &&
                    std::ranges::any_of(decision.inputs, std::bind_front(overlaps, std::cref(block)));
           });
  });
}

}  // namespace

NanRole NanWatch::role_of(const Kernel& kernel, std::optional<std::uint32_t> site) {
  if (kernel.is_collective) reports_.has_collectives = true;
  if (tensors_ == nullptr) return NanRole::other;
  const std::lock_guard lock{mutex_};
  const auto [known, is_new] = roles_.try_emplace(std::uint64_t{kernel.record.id} << 32 | site.value_or(UINT32_MAX));
  if (is_new) known->second = nan_role_of(site ? sites_->operator_of(*site) : "", kernel.record.symbol);
  return known->second;
}

void NanWatch::note_tested(std::span<const capture::Tensor> given) {
  for (const capture::Tensor& tensor : given)
    if (const SharedBlock block = tensors_->holding(tensor.address)) block->is_tested = true;
}

bool NanWatch::is_handled(const LiveBlock& block) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t made = block.facts.next_launch;
  return std::ranges::any_of(scaler_steps_, [&](const auto& step) { return made > step.first && made <= step.second; });
}

NanWatch::Decided NanWatch::note_launch(const Kernel& kernel, const capture::Launch& launch) {
  constexpr std::size_t kMostSteps = 1024;
  const NanRole role = role_of(kernel, launch.site);
  if (role == NanRole::tests || role == NanRole::checks_scaled) note_tested(launch.tensors);
  if (role == NanRole::checks_scaled || role == NanRole::updates_scale) {
    reports_.has_scaler = true;
    const std::lock_guard lock{mutex_};
    const bool is_in_step = !scaler_steps_.empty() && scaler_steps_.back().second == UINT64_MAX;
    if (role == NanRole::checks_scaled && !is_in_step) scaler_steps_.emplace_back(journal_.next_launch(), UINT64_MAX);
    if (role == NanRole::updates_scale && is_in_step) scaler_steps_.back().second = journal_.next_launch();
    if (scaler_steps_.size() > kMostSteps) scaler_steps_.pop_front();
  }
  if (role != NanRole::decides) return {};

  Decision decision{{}, launch.tensors, launch.site};
  const auto add = [&](const std::optional<capture::Tensor>& tensor) {
    const SharedBlock block = tensor && probe::has_floats(*tensor) ? tensors_->holding(tensor->address) : nullptr;
    if (block && !is_handled(*block) && std::ranges::count(decision.inputs, *tensor) == 0)
      decision.inputs.push_back(*tensor);
  };
  // An operator may decide on a copy of its input, whose type is not known yet.
  for (const torch_tensors::View& view : operator_tensors::of_outermost().inputs) add(view.tensor());
  if (decision.inputs.empty())
    for (const capture::Tensor& given : launch.tensors)
      if (const SharedBlock block = tensors_->holding(given.address)) add(given.dtype ? given : block->tensor());
  return decision.inputs.empty() ? Decided{} : Decided{std::make_shared<Decision>(std::move(decision))};
}

// Nothing can run between the nodes, so only the inputs that are still there at its end can be searched. A NaN that an
// earlier decision was given, such as a router's, goes on to the last.
NanWatch::Decided NanWatch::note_graph(std::span<const Kernel* const> kernels, std::span<const capture::Record> nodes) {
  constexpr std::size_t kMostDecisions = 8;
  Decided decided;
  bool has_lost_one = false;
  std::uint64_t later = 0;
  for (auto node = nodes.end(); node != nodes.begin();) {
    const auto* launch = std::get_if<capture::Launch>(&*--node);
    if (launch == nullptr) continue;
    const NanRole role = role_of(*kernels[kernels.size() - ++later], launch->site);
    if (role == NanRole::tests || role == NanRole::checks_scaled) note_tested(launch->tensors);
    if (role != NanRole::decides || decided.size() == kMostDecisions) continue;
    Decision decision{{}, launch->tensors, launch->site, later - 1, {std::next(node), nodes.end()}};
    std::ranges::copy_if(launch->tensors, std::back_inserter(decision.inputs), probe::has_floats);
    if (decision.inputs.empty()) continue;
    const bool is_lost = is_overwritten(*launch, decision);
    has_lost_one |= is_lost;
    if (!is_lost) decided.push_back(std::make_shared<Decision>(std::move(decision)));
  }
  if (has_lost_one && decided.empty())
    note_unchecked(
        "a graph overwrites the input of its argmax or other decision, so that was not searched; use --state full");
  return decided;
}

NanWatch::Search NanWatch::search_of(const std::shared_ptr<const Decision>& decision, std::uint64_t next_launch,
                                     std::optional<std::uint64_t> iteration) {
  const auto done = [this, decision, next_launch, iteration](std::span<const probe::NanCount> counts) {
    const auto found = std::ranges::find_if(counts, &probe::NanCount::nans);
    if (found == counts.end() && decisions_.is_empty()) return;
    const std::vector<capture::Tensor> given = typed_tensors(decision->given, *memory_);
    decisions_.clear(given);
    if (found != counts.end()) {
      const capture::Tensor& input = decision->inputs[found - counts.begin()];
      const SeenNan seen{
          SeenNan::Kind::decided, next_launch - decision->later_launches, {input}, decision->site, iteration, true};
      decisions_.decide(given, input, *found, std::make_shared<SeenNan>(seen));
    }
    for (const capture::Record& node : decision->later_nodes) decisions_.follow(node, *memory_);
    has_decisions_ = !decisions_.is_empty();
  };
  return {decision->inputs, done};
}

void NanWatch::follow(const capture::Record& record, const capture::MemoryState& memory) {
  memory_ = &memory;
  if (decisions_.is_empty()) return;
  decisions_.follow(record, memory);
  has_decisions_ = !decisions_.is_empty();
}

Readbacks::Inspection NanWatch::inspection_of(const Area& area) {
  const SharedBlock block = tensors_ != nullptr ? tensors_->holding(area.address.value()) : nullptr;
  const auto type = !block || area.address.value() + area.size > block->end() ? std::nullopt
                    : is_handled(*block)                                      ? numeric::ElementType::bytes
                                                                              : type_at(*block, area.address.value());
  const auto [site, iteration] = sites_ != nullptr ? sites_->here() : Sites::Here{};
  const SeenNan seen{
      type ? SeenNan::Kind::copied : SeenNan::Kind::untyped, journal_.next_launch(), {}, site, iteration};
  const auto is_urgent = [this, type](ByteView bytes) {
    if (!type) return types_that_may_hold(kNans, bytes).any();
    return is_floating(*type) ? may_hold(part_of(*type), kNans, bytes) : has_decisions_.load();
  };
  return {is_urgent, std::bind_front(&NanWatch::inspect, this, seen, type)};
}

void NanWatch::inspect(SeenNan seen, std::optional<numeric::ElementType> type, const capture::Readback& piece,
                       ByteView bytes) {
  if (const auto cause = decisions_.cause_of(piece.address, piece.pitch * (piece.height - 1) + piece.width))
    reports_.add({cause->kind, cause->site, 0, 0}, *cause);
  if (type && !(is_floating(*type) && may_hold(part_of(*type), kNans, bytes))) return;
  const analysis::NanMatch found = analysis::nans_in(bytes, type);
  if (found.evidence == analysis::Evidence::none) return;
  if (const std::uint64_t width = type ? size_of(*type) : 0; type && piece.width >= width)
    seen.tensors = {{piece.address, type, {piece.height, piece.width / width}, {piece.pitch / width, 1}}};
  seen.is_sure = found.evidence == analysis::Evidence::sure;
  // Other NaNs in the same place may have another cause. Where the user excuses some, they are expected to vary.
  const std::uint64_t pattern = has_excuses_ ? 0 : found.count << 32 | found.offset;
  reports_.add({seen.kind, seen.site, type ? 0 : piece.address, pattern}, seen);
}

NanWatch::Search NanWatch::search_of_checkpoint() {
  constexpr std::size_t kMostReported = 64;
  std::vector<SharedBlock> blocks;
  Search search;
  for (SharedBlock& block : tensors_ != nullptr ? tensors_->lasting_blocks() : std::vector<SharedBlock>{}) {
    const auto tensor = block->tensor();
    if (!tensor || !probe::has_floats(*tensor) || block->is_awaited || block->nans == LiveBlock::Nans::reported)
      continue;
    if (!block->is_parameter && (block->is_tested || is_handled(*block))) continue;
    search.tensors.push_back(*tensor);
    blocks.push_back(std::move(block));
  }
  search.done = [this, blocks, tensors = search.tensors,
                 next_launch = journal_.next_launch()](std::span<const probe::NanCount> counts) {
    using enum LiveBlock::Nans;
    SeenNan in_parameters{.kind = SeenNan::Kind::parameter, .next_launch = next_launch, .is_sure = true};
    SeenNan in_others{SeenNan::Kind::appeared, next_launch};
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      const bool is_news = counts[i].nans != 0 && (blocks[i]->is_parameter || blocks[i]->nans == none);
      blocks[i]->nans = is_news ? reported : counts[i].nans != 0 ? some : none;
      SeenNan& seen = blocks[i]->is_parameter ? in_parameters : in_others;
      if (is_news && seen.tensors.size() < kMostReported) seen.tensors.push_back(tensors[i]);
    }
    const SeenNan& seen = in_parameters.tensors.empty() ? in_others : in_parameters;
    if (!seen.tensors.empty()) reports_.add({seen.kind, {}, next_launch, 0}, seen);
  };
  return search;
}

void NanWatch::note_unchecked(std::string why) {
  journal_.add_task([this, why = std::move(why)] {
    reports_.add({SeenNan::Kind::unchecked, {}, 0, 0}, {.why_unchecked = why});
  });
}

}  // namespace reprise::interpose
