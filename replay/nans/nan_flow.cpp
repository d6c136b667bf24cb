#include "replay/nans/nan_flow.hpp"

#include <algorithm>
#include <ranges>

namespace reprise::replay {
namespace {

using Step = results::NanTrace::Step;

bool has_changed(const NanFlow::Operand& operand) { return operand.before.hash != operand.after.hash; }

// 0 unless each row has bytes of its own.
std::uint64_t row_size(const capture::Tensor* tensor) {
  if (tensor == nullptr || tensor->shape.empty() || tensor->shape[0] < 2 ||
      tensor->strides[0] != std::ranges::max(tensor->strides))
    return 0;
  return tensor->strides[0] * size_of(tensor->dtype.value());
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
                         (step.is_in_new_rows && std::ranges::none_of(kept, &Step::is_in_new_rows)) ||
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
  node.is_straight = !node.step.is_in_new_rows && (!node.parent || nodes_[*node.parent].is_straight);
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

NanFlow::Index NanFlow::root_at(std::uint64_t byte, const analysis::KnownTensor& tensor) {
  const Writer& writer = first_after(byte)->second;
  Node root{.root = 0, .start = writer.start};
  root.step.origin = writer.origin;
  root.step.place = {tensor, tensor.layout.index_at(byte)};
  // An earlier interval has it where it was before the copies.
  if (writer.start == Trace::Start::earlier && writer.moved_by != 0) {
    const std::uint64_t element = byte - (byte - tensor.layout.address) % size_of(tensor.layout.dtype.value());
    root.step.place = {{{element - writer.moved_by, tensor.layout.dtype}}};
  }
  return add_node(std::move(root));
}

std::vector<NanFlow::Source> NanFlow::sources_of(const analysis::KnownTensor& tensor, probe::NanCount count) {
  constexpr std::size_t kMostSources = 16;
  if (count.nans == 0) return {};
  // Only at the two ends is a NaN sure to lie, so only there does other work than a launch become an origin.
  for (const std::uint64_t byte : {count.first, count.last}) {
    auto at = first_after(byte);
    if (at == writers_.end() || at->first > byte)
      at = writers_.emplace_hint(at, byte,
                                 Writer{std::min(count.last + 1, at == writers_.end() ? UINT64_MAX : at->first)});
    if (!at->second.node) at->second.node = root_at(byte, tensor);
  }
  std::vector<Source> sources;
  for (auto at = first_after(count.first); at != writers_.end() && at->first <= count.last; ++at) {
    const auto& [start, writer] = *at;
    if (!writer.node) continue;
    const Source source{*writer.node, std::max(start, count.first), std::min(writer.end - 1, count.last),
                        &tensor.layout};
    if (sources.size() < kMostSources) {
      sources.push_back(source);
    } else {
      sources.back().last = source.last;
      if (is_likelier(source.node, sources.back().node)) sources.back().node = source.node;
    }
  }
  return sources;
}

bool NanFlow::is_likelier(Index node, Index other) const {
  const auto rank = [&](Index one) {
    const Index root = nodes_[one].root;
    return std::tuple{nodes_[root].start != Trace::Start::earlier, root, nodes_[one].is_straight, one};
  };
  return rank(node) > rank(other);
}

// What a launch changes, it may not have read. What is new and stays as it was, it may have written with the same
// bytes.
std::vector<NanFlow::Source> NanFlow::inputs_of(const Launch& launch) {
  std::vector<Source> inputs;
  const auto add_those = [&](const auto& is_input) {
    for (const Operand& operand : launch.operands)
      if (is_input(operand)) std::ranges::copy(sources_of(operand.tensor, operand.before), std::back_inserter(inputs));
  };
  add_those([](const Operand& one) { return !one.is_new && !has_changed(one); });
  if (inputs.empty() && launch.has_workspace && in_workspace_ && in_workspace_->first == launch.site)
    inputs.push_back({in_workspace_->second, 0, 0, nullptr});
  // The next best is a tensor that nothing has written.
  if (inputs.empty() && std::ranges::any_of(launch.operands, has_changed))
    add_those([](const Operand& one) { return one.is_new && !one.is_result && !has_changed(one); });
  return inputs;
}

// `own` are the NaNs that it held before. They keep their origin, unless an input has others for their rows.
void NanFlow::add_output(const Launch& launch, const Operand& output, std::vector<Source> inputs,
                         std::vector<Source> own) {
  const capture::Tensor& layout = output.tensor.layout;
  const std::uint64_t row = row_size(&layout);
  const auto has_same_rows = [&](const Source& input) {
    return row != 0 && row_size(input.tensor) != 0 && input.tensor->shape[0] == layout.shape[0];
  };
  const auto add_step = [&](std::optional<Index> parent, std::uint64_t first, std::uint64_t last, bool is_in_new_rows) {
    if (first > last) return;
    Node node{.root = 0, .parent = parent, .step = launch.step};
    node.step.place = {output.tensor, layout.index_at(first)};
    node.step.nans = output.after.nans;
    node.step.is_lasting = !output.is_new;
    node.step.is_ignored |= output.is_ignored;
    node.step.is_in_new_rows = is_in_new_rows;
    node.step.had_others = std::ranges::any_of(inputs, [&](const Source& other) {
      return !has_same_rows(other) && nodes_[other.node].root != nodes_[parent.value()].root;
    });
    for (const Operand& operand : launch.operands)
      if (!parent && operand.before.has_inf && !operand.is_new) node.step.with_inf = operand.tensor;
    claim(first, last + 1).node = add_node(std::move(node));
  };

  // Later claims take the place of earlier ones.
  std::ranges::sort(inputs, [&](const Source& a, const Source& b) { return is_likelier(b.node, a.node); });
  const auto [nans, first, last, hash, has_inf] = output.after;
  const auto mixing = std::ranges::find_if_not(std::views::reverse(inputs), has_same_rows);
  std::optional<Index> parent = mixing != inputs.rend() ? std::optional{mixing->node} : std::nullopt;
  const bool is_in_new_rows = !parent && !(inputs.empty() && own.empty());
  if (is_in_new_rows) parent = inputs.empty() ? own[0].node : inputs.back().node;
  clear(layout.address, layout.address + layout.span());
  add_step(parent, first, last, is_in_new_rows);
  const bool has_grown_within = nans > output.before.nans && first == output.before.first && last == output.before.last;
  for (const Source& old : own)
    if (!has_grown_within && (is_in_new_rows || nodes_[old.node].root == nodes_[*parent].root) && old.first <= last &&
        old.last >= first)
      claim(std::max(old.first, first), std::min(old.last, last) + 1).node = old.node;
  for (const Source& input : inputs) {
    const auto is_of_same_origin = [&](const Source& old) { return nodes_[old.node].root == nodes_[input.node].root; };
    // Once a parameter is NaN, so is each of its updates.
    if (!has_same_rows(input) || (nans == output.before.nans && std::ranges::any_of(own, is_of_same_origin))) continue;
    const auto row_of = [&](std::uint64_t byte) {
      return layout.address + (byte - input.tensor->address) / row_size(input.tensor) * row;
    };
    add_step(input.node, std::max(first, row_of(input.first)), std::min(last, row_of(input.last) + row - 1), false);
  }
}

void NanFlow::add(const Launch& launch) {
  const std::vector<Source> inputs = inputs_of(launch);
  const bool changes_any = std::ranges::any_of(launch.operands, has_changed);
  std::vector<std::pair<const Operand*, std::vector<Source>>> outputs;
  std::vector<Source> changed_in_place;
  for (const Operand& operand : launch.operands) {
    const capture::Tensor& layout = operand.tensor.layout;
    if (operand.after.nans == 0) {
      if (layout.span() <= layout.elements() * size_of(layout.dtype.value()))
        clear(layout.address, layout.address + layout.span());
    } else if (has_changed(operand) || operand.is_result || (operand.is_new && !changes_any)) {
      outputs.emplace_back(&operand,
                           operand.is_new ? std::vector<Source>{} : sources_of(operand.tensor, operand.before));
      std::ranges::copy(outputs.back().second, std::back_inserter(changed_in_place));
    }
  }
  in_workspace_.reset();
  if (!inputs.empty() && std::ranges::none_of(outputs, [](const auto& one) { return has_changed(*one.first); }))
    in_workspace_ = {launch.site, inputs.back().node};
  for (auto& [output, own] : outputs)
    add_output(launch, *output, inputs.empty() && own.empty() ? changed_in_place : inputs, own);
}

NanFlow::Trace NanFlow::trace_of(const analysis::KnownTensor& tensor, probe::NanCount count) {
  const Index last =
      std::ranges::min(sources_of(tensor, count), std::bind_front(&NanFlow::is_likelier, this), &Source::node).node;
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
