#include "replay/nans/nan_tracer.hpp"

namespace reprise::replay {
namespace {

using Start = results::NanTrace::Start;

constexpr std::size_t kMostProbes = 1 << 19;

}  // namespace

NanTracer::NanTracer(const Gpu& gpu, const snapshot::Kernels& kernels, LogPlayer& player, const capture::Cursor& cursor,
                     const capture::Selection& selection, const analysis::Rules& rules)
    : gpu_{gpu},
      kernels_{kernels},
      player_{player},
      cursor_{cursor},
      selection_{selection},
      rules_{rules},
      memory_{gpu.device, kMostProbes * sizeof(probe::Probe)},
      probes_{reinterpret_cast<probe::Probe*>(memory_.host()), kMostProbes} {}

void NanTracer::follow(const capture::Record& record) {
  const auto note_written = [&](std::uint64_t address) {
    if (const capture::Block* block = cursor_.memory().block_at(address)) new_blocks_.erase(block->id);
  };
  if (const auto* block = std::get_if<capture::Block>(&record)) new_blocks_.insert(block->id);
  if (std::holds_alternative<capture::Allocation>(record))
    std::tie(input_, input_origin_) = std::pair{Start::allocation, capture::Origin{}};
  if (const auto* call = std::get_if<capture::Call>(&record); call != nullptr && is_copy(*call)) {
    std::tie(input_, input_origin_) =
        std::pair{call->value ? Start::memset : Start::upload, origin_of(cursor_.process(), *call)};
    note_written(call->address.value());
    const bool is_within = call->source && cursor_.memory().holding(*call->source) != nullptr;
    queued_.emplace_back([this, is_within, copy = *call, start = input_, origin = input_origin_] {
      is_within ? flow_.copy(*copy.address, *copy.source, *copy.size)
                : flow_.fill(*copy.address, *copy.size, start, origin);
    });
  }
  if (const auto* input = std::get_if<capture::Readback>(&record); input != nullptr && !input->output) {
    if (input->node) return void(for_nodes_.emplace(*input->node, std::pair{input->address, input->size()}));
    queued_.emplace_back([this, address = input->address, size = input->pitch * (input->height - 1) + input->width,
                          start = input_, origin = input_origin_] { flow_.fill(address, size, start, origin); });
  }
}

bool NanTracer::is_gone(std::span<const capture::Tensor> tensors) const {
  return std::ranges::any_of(tensors, [&](const capture::Tensor& tensor) {
    for (std::uint64_t at = tensor.address; at < tensor.address + tensor.span();) {
      const capture::Allocation* allocation = cursor_.memory().holding(at);
      if (allocation == nullptr || !cursor_.in_scope(*allocation)) return true;
      at = allocation->address + allocation->size;
    }
    return false;
  });
}

analysis::KnownTensor NanTracer::known(const capture::Tensor& tensor, const capture::Block* block) const {
  if (block == nullptr) return {tensor};
  analysis::KnownTensor known{
      tensor.dtype ? tensor : block->tensor.value_or(tensor), {}, block->size, cursor_.labels().line(block->site)};
  for (auto [named, end] = cursor_.labels().names.equal_range(block->id); named != end; ++named)
    if (named->second.tensor.address == known.layout.address) known.name = named->second.name;
  return known;
}

NanFlow::Launch NanTracer::describe_launch() {
  const capture::Launch& launch = cursor_.launch();
  const std::string& symbol = cursor_.kernel().symbol;
  NanFlow::Launch described{{launch.number}, launch.site};
  described.step.symbol = symbol;
  described.step.origin = origin_of(cursor_.process(), launch);
  described.step.is_blamed = !launch.unselected && selection_.matches(symbol, cursor_.labels().site(launch.site)) &&
                             !numeric::is_framework_fill(symbol);
  described.step.is_ignored = rules_.ignores(symbol);
  const auto graph_launch =
      launch.graph ? std::optional{std::pair{launch.graph->graph, launch.graph->launch}} : std::nullopt;
  if (std::exchange(graph_launch_, graph_launch) != graph_launch) used_in_graph_.clear();

  std::vector<std::uint64_t> blocks;
  for (const capture::Tensor& tensor : launch.tensors) {
    const capture::Block* live = cursor_.memory().block_at(tensor.address);
    const auto own =
        std::ranges::find_if(launch.blocks, [&](const capture::Block& one) { return one.holds(tensor.address); });
    const capture::Block* block = own != launch.blocks.end() ? &*own : live;
    if (block == nullptr) continue;
    // Each launch of a graph makes its temporaries and its results anew.
    const bool is_temporary = live == nullptr || live->id != block->id || (launch.graph && block->site == launch.site);
    NanFlow::Operand operand{known(tensor, block),
                             is_temporary ? !used_in_graph_.contains(block->id) : new_blocks_.contains(block->id)};
    const capture::Tensor& layout = operand.tensor.layout;
    operand.is_result = operand.is_new && block->site == launch.site && !described.step.origin.site.operation.empty();
    blocks.push_back(block->id);
    described.has_workspace |= layout.dtype.value_or(numeric::ElementType::u8) == numeric::ElementType::u8;
    if (!probe::has_floats(layout) || is_gone({&layout, 1})) continue;
    if (rules_.ignores_anything())
      for (const capture::ArgumentPointer& pointer : argument_pointers(cursor_.kernel(), launch, cursor_.memory()))
        operand.is_ignored |= pointer.value == tensor.address && rules_.policy(symbol, pointer.argument).ignore;
    described.operands.push_back(std::move(operand));
  }
  for (const std::uint64_t id : blocks) {
    new_blocks_.erase(id);
    if (graph_launch) used_in_graph_.insert(id);
  }
  return described;
}

void NanTracer::make_room(std::size_t probes) {
  constexpr std::size_t kMostQueued = 4096;
  if (probes > kMostProbes) fail("a launch has too many separate rows to search for NaNs");
  if (used_ + probes > kMostProbes || queued_.size() >= kMostQueued) catch_up();
}

NanTracer::Counted NanTracer::count(const std::vector<std::vector<probe::Probe>>& probes) {
  Counted counted{{used_}};
  for (const std::vector<probe::Probe>& own : probes) {
    std::ranges::copy(own, probes_.subspan(used_).begin());
    counted.ends.push_back(used_ += own.size());
  }
  const std::size_t first = counted.ends[0];
  if (used_ == first) return counted;
  player_.count_operation();
  kernels_.launch(gpu_.stream,
                  snapshot::ProbeParameters{reinterpret_cast<probe::Probe*>(memory_.on_device(&probes_[first])),
                                            static_cast<std::uint32_t>(used_ - first)});
  return counted;
}

probe::NanCount NanTracer::result(const Counted& counted, std::size_t operand) const {
  return probe::total_of(probes_.subspan(counted.ends[operand], counted.ends[operand + 1] - counted.ends[operand]));
}

void NanTracer::launch() {
  QueuedLaunch queued{describe_launch(), {}, {}};
  std::vector<std::vector<probe::Probe>> probes;
  std::size_t total = 0;
  for (const NanFlow::Operand& operand : queued.launch.operands)
    total += probes.emplace_back(probe::probes_for(operand.tensor.layout)).size();
  make_room(2 * total);
  queued.before = count(probes);
  player_.launch();
  if (!cursor_.launch().collective) queued.after = count(probes);
  input_ = cursor_.launch().collective ? Start::collective : Start::upload;
  input_origin_ = cursor_.launch().collective ? queued.launch.step.origin : capture::Origin{};
  queued_.emplace_back(std::move(queued));
  for (const auto& place = cursor_.launch().graph; place && place->node && for_nodes_.contains(*place->node);)
    queued_.emplace_back([this, area = for_nodes_.extract(*place->node).mapped(), origin = input_origin_] {
      flow_.fill(area.first, area.second, Start::collective, origin);
    });
}

void NanTracer::add(QueuedLaunch& queued) {
  const bool is_collective = queued.after.ends.empty();
  for (std::size_t i = 0; NanFlow::Operand & operand : queued.launch.operands) {
    operand.before = result(queued.before, i);
    operand.after = is_collective ? operand.before : result(queued.after, i);
    ++i;
    if (!is_collective || operand.before.nans == 0 || operand.is_new) continue;
    if (results::NanTrace trace = flow_.trace_of(operand.tensor, operand.before);
        trace.start != Start::collective && trace.start != Start::earlier && !trace.steps.empty())
      sent_.push_back(std::move(trace));
  }
  if (!is_collective) flow_.add(queued.launch);
}

void NanTracer::catch_up() {
  player_.finish();
  gpu_.synchronize("search for NaNs");
  for (auto& entry : std::exchange(queued_, {}))
    entry.index() == 0 ? add(std::get<QueuedLaunch>(entry)) : std::get<1>(entry)();
  used_ = 0;
}

std::vector<results::NanTrace> NanTracer::traces_of(std::span<const capture::Tensor> tensors) {
  std::vector<results::NanTrace> traces;
  catch_up();
  for (const capture::Tensor& tensor : tensors) {
    if (!tensor.is_possible() || !probe::has_floats(tensor)) continue;
    const std::vector<probe::Probe> probes = probe::probes_for(tensor);
    const Counted counted = count({probes});
    catch_up();
    if (const probe::NanCount found = result(counted, 0); found.nans != 0)
      traces.push_back(flow_.trace_of(known(tensor, cursor_.memory().block_at(tensor.address)), found));
  }
  return traces;
}

std::vector<results::NanTrace> NanTracer::traces_of_sent(bool has_scaler) {
  catch_up();
  std::erase_if(sent_, [&](const results::NanTrace& trace) {
    return has_scaler && !trace.steps[0].origin.site.backward.empty();
  });
  return sent_.empty() ? sent_ : std::vector{sent_.back()};
}

}  // namespace reprise::replay
