#include "replay/nans/nan_flow.hpp"

#include <algorithm>
#include <ranges>

namespace reprise::replay {
namespace {

using Step = results::NanTrace::Step;

bool has_changed(const NanFlow::Operand& operand) { return operand.before.hash != operand.after.hash; }

analysis::TensorPlace place_of(const analysis::KnownTensor& tensor, probe::NanCount count) {
  return {tensor, tensor.layout.index_at(count.first)};
}

// A way may have thousands. These are kept: its ends, the first to be blamed or ignored, and the first few that put it
// where it stays.
std::vector<Step> abridged(std::vector<Step> steps) {
  constexpr std::size_t kFew = 3;
  std::vector<Step> kept;
  std::uint64_t left_out = 0;
  for (Step& step : steps) {
    const bool is_kept = steps.size() <= kFew + 1 || kept.empty() || &step == &steps.back() ||
                         (step.is_blamed && std::ranges::none_of(kept, &Step::is_blamed)) ||
                         (step.is_ignored && std::ranges::none_of(kept, &Step::is_ignored)) ||
                         (step.had_others && std::ranges::none_of(kept, &Step::had_others)) ||
                         (step.is_lasting && std::cmp_less(std::ranges::count_if(kept, &Step::is_lasting), kFew - 1));
    step.left_out = left_out;
    left_out = is_kept ? 0 : left_out + 1;
    if (is_kept) kept.push_back(std::move(step));
  }
  return kept;
}

}  // namespace

NanFlow::Index NanFlow::add_node(Node node) {
  node.root = node.parent ? nodes_[*node.parent].root : nodes_.size();
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

std::map<std::uint64_t, NanFlow::Writer>::iterator NanFlow::first_after(std::uint64_t address) {
  const auto next = writers_.upper_bound(address);
  return next != writers_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
}

void NanFlow::clear(std::uint64_t start, std::uint64_t end) {
  for (auto at = first_after(start); at != writers_.end() && at->first < end;) {
    if (at->second.end > end) writers_[end] = at->second;
    at->second.end = start;
    at = at->first < start ? std::next(at) : writers_.erase(at);
  }
}

NanFlow::Writer& NanFlow::claim(std::uint64_t start, std::uint64_t end) {
  clear(start, end);
  return writers_[start] = {end};
}

void NanFlow::fill(std::uint64_t address, std::uint64_t size, Trace::Start start, const capture::Origin& origin) {
  claim(address, address + size) = {address + size, {}, start, origin};
}

void NanFlow::copy(std::uint64_t to, std::uint64_t from, std::uint64_t size) {
  const std::uint64_t shift = to - from;
  std::vector<std::pair<std::uint64_t, Writer>> moved;
  for (auto at = first_after(from); at != writers_.end() && at->first < from + size; ++at) {
    Writer& writer = moved.emplace_back(std::max(at->first, from) + shift, at->second).second;
    writer.end = std::min(writer.end, from + size) + shift;
    writer.moved_by += shift;
  }
  claim(to, to + size).moved_by = shift;
  for (const auto& [start, writer] : moved) claim(start, writer.end) = writer;
}

NanFlow::Index NanFlow::source_of(const analysis::KnownTensor& tensor, probe::NanCount count) {
  std::optional<Index> youngest;
  for (const std::uint64_t byte : {count.first, count.last}) {
    auto at = first_after(byte);
    if (at == writers_.end() || at->first > byte) {
      const std::uint64_t end = tensor.layout.address + tensor.layout.span();
      const std::uint64_t start = at == writers_.begin() ? 0 : std::prev(at)->second.end;
      at = writers_.emplace_hint(at, std::max(start, tensor.layout.address),
                                 Writer{at == writers_.end() ? end : std::min(end, at->first)});
    }
    Writer& writer = at->second;
    if (!writer.node) {
      Node root{.root = 0, .start = writer.start};
      root.step.origin = writer.origin;
      root.step.place = {tensor, tensor.layout.index_at(byte)};
      // An earlier interval has it where it was before the copies.
      if (writer.start == Trace::Start::earlier && writer.moved_by != 0) {
        const std::uint64_t width = size_of(tensor.layout.dtype.value());
        const std::uint64_t element = byte - (byte - tensor.layout.address) % width;
        root.step.place = {{{element - writer.moved_by, tensor.layout.dtype}}};
      }
      writer.node = add_node(std::move(root));
    }
    if (!youngest || nodes_[*writer.node].root > nodes_[*youngest].root) youngest = writer.node;
  }
  return youngest.value();
}

// What a launch changes, it may not have read. What is new and stays as it was, it may have written with the same
// bytes.
std::optional<NanFlow::Index> NanFlow::parent_of(const Launch& launch, bool& had_others) {
  const auto rank = [&](Index node) {
    const Index root = nodes_[node].root;
    return std::tuple{nodes_[root].start != Trace::Start::earlier, root, node};
  };
  std::optional<Index> parent;
  for (const Operand& operand : launch.operands) {
    if (operand.before.nans == 0 || operand.is_new || has_changed(operand)) continue;
    const Index source = source_of(operand.tensor, operand.before);
    had_others |= parent && nodes_[*parent].root != nodes_[source].root;
    if (!parent || rank(source) > rank(*parent)) parent = source;
  }
  if (!parent && launch.has_workspace && in_workspace_ && in_workspace_->first == launch.site)
    parent = in_workspace_->second;
  return parent;
}

void NanFlow::add(const Launch& launch) {
  bool had_others = false;
  const std::optional<Index> parent = parent_of(launch, had_others);
  in_workspace_.reset();
  if (parent && launch.has_workspace) in_workspace_ = {launch.site, *parent};
  // For a tensor that had none, the next best is one that is changed in place, or that was never written.
  std::optional<Index> doubtful;
  for (const Operand& operand : launch.operands)
    if (!parent && !doubtful && operand.before.nans != 0 && operand.after.nans != 0 &&
        operand.is_new != has_changed(operand))
      doubtful = source_of(operand.tensor, operand.before);

  for (const Operand& operand : launch.operands) {
    const capture::Tensor& layout = operand.tensor.layout;
    const std::uint64_t end = layout.address + layout.span();
    if (operand.after.nans == 0) {
      if (layout.span() <= layout.elements() * size_of(layout.dtype.value())) clear(layout.address, end);
      continue;
    }
    if (!has_changed(operand) && !(operand.is_new && parent)) continue;
    const bool had_its_own = operand.before.nans != 0 && !operand.is_new;
    if (had_its_own && !parent) continue;
    // Once a parameter is NaN, so is each of its updates.
    if (had_its_own && operand.after.nans <= operand.before.nans &&
        nodes_[source_of(operand.tensor, operand.before)].root == nodes_[*parent].root)
      continue;
    Node node{0, parent ? parent : doubtful, Trace::Start::made, launch.step};
    node.step.place = place_of(operand.tensor, operand.after);
    node.step.nans = operand.after.nans;
    node.step.is_lasting = !operand.is_new;
    node.step.is_ignored |= operand.is_ignored;
    node.step.had_others = had_others;
    claim(layout.address, end).node = add_node(std::move(node));
  }
}

NanFlow::Trace NanFlow::trace_of(const analysis::KnownTensor& tensor, probe::NanCount count) {
  const Index last = source_of(tensor, count);
  const Node& root = nodes_[nodes_[last].root];
  Trace trace{root.start, root.step.place, root.step.origin};
  for (std::optional node = last; node; node = nodes_[*node].parent)
    if (nodes_[*node].start == Trace::Start::made) trace.steps.push_back(nodes_[*node].step);
  std::ranges::reverse(trace.steps);
  trace.steps = abridged(std::move(trace.steps));
  trace.was_copied = first_after(count.first)->second.moved_by != 0;
  return trace;
}

}  // namespace reprise::replay
