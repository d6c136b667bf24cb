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

std::shared_ptr<const NanWatch::Decision> by_rows(NanWatch::Decision decision) {
  constexpr std::uint64_t kMostGroups = 32;
  for (std::size_t i = 0; i < decision.inputs.size(); ++i) {
    const capture::Tensor& input = decision.inputs[i];
    const std::uint64_t rows = input.shape.empty() ? 1 : input.shape[0];
    for (std::uint64_t first = 0, step = (rows + kMostGroups - 1) / kMostGroups; first < rows; first += step) {
      capture::Tensor& group = decision.rows.emplace_back(input);
      if (rows > 1) group.address += first * input.strides[0] * size_of(input.dtype.value());
      if (rows > 1) group.shape[0] = std::min(step, rows - first);
      decision.inputs_of_rows.push_back(i);
    }
  }
  return std::make_shared<NanWatch::Decision>(std::move(decision));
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

// A kernel of unknown purpose decides if it fills a new tensor of integers, with a row for each row of its floats.
std::vector<capture::Tensor> possible_deciders(std::span<const capture::Tensor> given,
                                               std::span<const capture::Tensor> results) {
  std::vector<capture::Tensor> inputs;
  for (const capture::Tensor& input : given) {
    const auto is_decided = [&](const capture::Tensor& result) {
      return result.dtype && !probe::has_floats(result) &&
             (result.elements() == 1 || (!input.shape.empty() && input.shape[0] == result.shape[0]));
    };
    if (probe::has_floats(input) && std::ranges::count(results, input) == 0 && std::ranges::any_of(results, is_decided))
      inputs.push_back(input);
  }
  return inputs;
}

}  // namespace

bool NanWatch::is_empty_at(std::optional<std::uint32_t> site) const {
  return site && sites_->operator_of(*site).find("empty") != std::string::npos;
}

NanRole NanWatch::role_of(const Kernel& kernel, std::optional<std::uint32_t> site) {
  if (kernel.is_collective) reports_.has_collectives = true;
  if (tensors_ == nullptr) return NanRole::other;
  const std::lock_guard lock{mutex_};
  const auto [known, is_new] = roles_.try_emplace(std::uint64_t{kernel.record.id} << 32 | site.value_or(UINT32_MAX));
  if (is_new) known->second = nan_role_of(site ? sites_->operator_of(*site) : "", kernel.record.symbol);
  return known->second;
}

void NanWatch::mark(std::span<const capture::Tensor> given, std::atomic<bool> LiveBlock::*flag) {
  for (const capture::Tensor& tensor : given)
    if (const SharedBlock block = tensors_->holding(tensor.address)) (*block).*flag = true;
}

// What is computed from the gradients that it has checked, such as their norm, may overflow with them.
void NanWatch::follow_scaler(NanRole role, std::span<const capture::Tensor> given) {
  if (role == NanRole::checks_scaled) {
    reports_.has_scaler = is_in_scaler_step_ = true;
    return mark(given, &LiveBlock::is_handled);
  }
  if (role == NanRole::updates_scale) is_in_scaler_step_ = false;
  const auto is_handled = [&](const capture::Tensor& tensor) {
    const SharedBlock block = tensors_->holding(tensor.address);
    return block && block->is_handled;
  };
  if (is_in_scaler_step_ && std::ranges::any_of(given, is_handled))
    for (const SharedBlock& result : operator_tensors::of_all().allocated) result->is_handled = true;
}

NanWatch::Decided NanWatch::note_launch(const Kernel& kernel, const capture::Launch& launch) {
  const NanRole role = role_of(kernel, launch.site);
  if (role == NanRole::tests) mark(launch.tensors, &LiveBlock::is_tested);
  follow_scaler(role, launch.tensors);
  if (role == NanRole::unknown) {
    Decision decision{{}, launch.tensors, launch.site};
    std::vector<capture::Tensor> given;
    std::vector<capture::Tensor> results;
    for (const capture::Tensor& one : launch.tensors) {
      const SharedBlock block = tensors_->holding(one.address);
      const auto tensor = one.dtype || !block ? one : block->tensor();
      if (!block || !tensor || block->is_handled) continue;
      given.push_back(*tensor);
      if (block->facts.next_launch == journal_.next_launch() && is_empty_at(block->facts.site))
        results.push_back(*tensor);
    }
    decision.inputs = possible_deciders(given, results);
    return decision.inputs.empty() ? Decided{} : Decided{by_rows(std::move(decision))};
  }
  if (role != NanRole::decides) return {};

  Decision decision{{}, launch.tensors, launch.site};
  const auto add = [&](const std::optional<capture::Tensor>& tensor) {
    const SharedBlock block = tensor && probe::has_floats(*tensor) ? tensors_->holding(tensor->address) : nullptr;
    if (block && !block->is_handled && std::ranges::count(decision.inputs, *tensor) == 0)
      decision.inputs.push_back(*tensor);
  };
  // An operator may decide on a copy of its input, whose type is not known yet.
  for (const torch_tensors::View& view : operator_tensors::of_outermost().inputs) add(view.tensor());
  if (decision.inputs.empty())
    for (const capture::Tensor& given : launch.tensors)
      if (const SharedBlock block = tensors_->holding(given.address)) add(given.dtype ? given : block->tensor());
  return decision.inputs.empty() ? Decided{} : Decided{by_rows(std::move(decision))};
}

// Nothing can run between the nodes, so only the inputs that are still there at its end can be searched. A NaN that an
// earlier decision was given, such as a router's, goes on to the last.
NanWatch::Decided NanWatch::note_graph(std::span<const Kernel* const> kernels, std::span<const capture::Record> nodes) {
  constexpr std::size_t kMostDecisions = 8;
  Decided decided;
  bool has_lost_one = false;
  std::uint64_t later = 0;
  std::map<std::uint64_t, const capture::Launch*> first_users;  // by block
  for (const capture::Record& node : nodes)
    if (const auto* launch = std::get_if<capture::Launch>(&node))
      for (const capture::Block& block : launch->blocks) first_users.emplace(block.id, launch);
  for (auto node = nodes.end(); node != nodes.begin();) {
    const auto* launch = std::get_if<capture::Launch>(&*--node);
    if (launch == nullptr) continue;
    const NanRole role = role_of(*kernels[kernels.size() - ++later], launch->site);
    if (role == NanRole::tests || role == NanRole::checks_scaled) mark(launch->tensors, &LiveBlock::is_handled);
    if (decided.size() == kMostDecisions) continue;
    std::vector<capture::Tensor> inputs;
    if (role == NanRole::decides) std::ranges::copy_if(launch->tensors, std::back_inserter(inputs), probe::has_floats);
    if (role == NanRole::unknown) {
      std::vector<capture::Tensor> results;
      for (const capture::Block& block : launch->blocks)
        if (block.captured && block.tensor && first_users.at(block.id) == launch && is_empty_at(block.site))
          results.push_back(*block.tensor);
      inputs = possible_deciders(launch->tensors, results);
    }
    if (inputs.empty()) continue;
    Decision decision{std::move(inputs), launch->tensors, launch->site, later - 1, {std::next(node), nodes.end()}};
    const bool is_lost = is_overwritten(*launch, decision);
    has_lost_one |= is_lost;
    if (!is_lost) decided.push_back(by_rows(std::move(decision)));
  }
  if (has_lost_one && decided.empty())
    note_unchecked(
        "a graph overwrites the input of its argmax or other decision, so that was not searched; use --state full");
  return decided;
}

NanWatch::Search NanWatch::search_of(const std::shared_ptr<const Decision>& decision, std::uint64_t next_launch,
                                     std::optional<std::uint64_t> iteration) {
  const auto done = [this, decision, next_launch, iteration](std::span<const probe::NanCount> counts) {
    if (std::ranges::none_of(counts, &probe::NanCount::nans) && decisions_.is_empty()) return;
    const std::vector<capture::Tensor> given = typed_tensors(decision->given, journal_.memory());
    decisions_.clear(given);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts[i].nans == 0) continue;
      const SeenNan seen{SeenNan::Kind::decided,
                         next_launch - decision->later_launches,
                         {decision->rows[i]},
                         decision->site,
                         iteration,
                         true};
      decisions_.decide(given, decision->inputs[decision->inputs_of_rows[i]], counts[i],
                        std::make_shared<SeenNan>(seen));
    }
    has_decisions_ = true;
    for (const capture::Record& node : decision->later_nodes) follow(node);
  };
  return {decision->rows, done};
}

void NanWatch::follow(const capture::Record& record) {
  if (decisions_.is_empty()) return;
  const capture::MemoryState& memory = journal_.memory();
  const auto* launch = std::get_if<capture::Launch>(&record);
  if (launch != nullptr && launch->site && nan_role_of(sites_->operator_of(*launch->site), {}) == NanRole::overwrites) {
    decisions_.clear(typed_tensors(launch->tensors, memory));
  } else {
    decisions_.follow(record, memory);
  }
  has_decisions_ = !decisions_.is_empty();
}

Readbacks::Inspection NanWatch::inspection_of(const Area& area) {
  const SharedBlock block = tensors_ != nullptr ? tensors_->holding(area.address.value()) : nullptr;
  const auto type = !block || area.address.value() + area.size > block->end() ? std::nullopt
                    : block->is_handled                                       ? numeric::ElementType::bytes
                                                                              : type_at(*block, area.address.value());
  const auto [site, iteration] = sites_ != nullptr ? sites_->here() : Sites::Here{};
  const SeenNan seen{
      type ? SeenNan::Kind::copied : SeenNan::Kind::untyped, journal_.next_launch(), {}, site, iteration};
  const auto is_urgent = [this, type](ByteView bytes) {
    if (!type) return types_that_may_hold(kNans, bytes).any();
    return is_floating(*type) ? may_hold(part_of(*type), kNans, bytes) : has_decisions_.load();
  };
  return {is_urgent, std::bind_front(&NanWatch::inspect, this, seen, block ? block->id : area.address.value(), type)};
}

// `place` tells its block, or else its address, from others.
void NanWatch::inspect(SeenNan seen, std::uint64_t place, std::optional<numeric::ElementType> type,
                       const capture::Readback& piece, ByteView bytes) {
  if (const auto cause = decisions_.cause_of(piece.address, piece.pitch * (piece.height - 1) + piece.width))
    reports_.add({cause->kind, cause->site, 0, 0}, *cause);
  if (type && !(is_floating(*type) && may_hold(part_of(*type), kNans, bytes))) return;
  const analysis::NanMatch found = analysis::nans_in(bytes, type);
  if (found.evidence == analysis::Evidence::none) return;
  if (const std::uint64_t width = type ? size_of(*type) : 0; type && piece.width >= width)
    seen.tensors = {{piece.address, type, {piece.height, piece.width / width}, {piece.pitch / width, 1}}};
  if (!type) seen.tensors = {{piece.address, numeric::ElementType::u8, {piece.height, piece.width}, {piece.pitch, 1}}};
  seen.is_sure = found.evidence == analysis::Evidence::sure;
  // Other NaNs in the same place may have another cause. Where the user excuses some, they are expected to vary.
  const std::uint64_t pattern = has_excuses_ ? 0 : found.count << 32 | found.offset;
  reports_.add({seen.kind, seen.site, has_excuses_ && type ? 0 : place, pattern}, seen);
}

// A gradient that matters gets into its parameter.
bool NanWatch::is_exempt(LiveBlock& block) {
  const bool is_tested = block.is_tested.exchange(false);
  return !block.is_parameter &&
         (is_tested || block.is_handled || (block.facts.site && sites_->is_backward(*block.facts.site)));
}

NanWatch::Search NanWatch::search_of_checkpoint() {
  constexpr std::size_t kMostReported = 64;
  std::vector<SharedBlock> blocks;
  Search search;
  for (SharedBlock& block : tensors_ != nullptr ? tensors_->lasting_blocks() : std::vector<SharedBlock>{}) {
    const auto tensor = block->tensor();
    if (!tensor || !probe::has_floats(*tensor) || block->is_awaited || is_exempt(*block)) {
      block->was_finite = false;
    } else {
      search.tensors.push_back(*tensor);
      blocks.push_back(std::move(block));
    }
  }
  search.done = [this, blocks, tensors = search.tensors,
                 next_launch = journal_.next_launch()](std::span<const probe::NanCount> counts) {
    SeenNan in_parameters{.kind = SeenNan::Kind::parameter, .next_launch = next_launch, .is_sure = true};
    SeenNan in_others{SeenNan::Kind::appeared, next_launch};
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      LiveBlock& block = *blocks[i];
      const bool was_finite = block.was_finite.exchange(counts[i].nans == 0);
      if (counts[i].nans == 0 || !(was_finite || (block.is_parameter && !block.was_reported))) continue;
      block.was_reported = true;
      SeenNan& seen = block.is_parameter ? in_parameters : in_others;
      if (seen.tensors.size() < kMostReported) seen.tensors.push_back(tensors[i]);
    }
    for (const SeenNan* seen : {&in_parameters, &in_others})
      if (!seen->tensors.empty()) reports_.add_of_checkpoint(*seen);
  };
  return search;
}

void NanWatch::note_unchecked(std::string why) {
  journal_.add_task([this, why = std::move(why)] {
    reports_.add({SeenNan::Kind::unchecked, {}, 0, 0}, {.why_unchecked = why});
  });
}

}  // namespace reprise::interpose
