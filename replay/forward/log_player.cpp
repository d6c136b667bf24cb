#include "replay/forward/log_player.hpp"

#include "base/thread.hpp"
#include "capture/memory/arguments.hpp"
#include "replay/worker/copies.hpp"
#include "replay/worker/whole_graph.hpp"

namespace reprise::replay {
namespace {

std::uint64_t address_of(ByteView bytes) { return reinterpret_cast<std::uint64_t>(bytes.data()); }

// A graph's node has an edge in place of the attribute.
capture::Launch as_dependent(capture::Launch launch) {
  constexpr std::uint32_t kAttribute = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  std::erase_if(launch.attributes, [](const capture::LaunchAttribute& one) { return one.id == kAttribute; });
  launch.attributes.push_back({kAttribute, copy_of(object_bytes(1))});
  return launch;
}

}  // namespace

const capture::Allocation* LogPlayer::held_at(std::uint64_t address) const {
  const capture::Allocation* allocation = context_.cursor.memory().holding(address);
  return allocation != nullptr && context_.cursor.in_scope(*allocation) ? allocation : nullptr;
}

void LogPlayer::copy(const capture::Call& call) {
  count_operation();
  if (call.size == 0 || held_at(call.address.value()) == nullptr) return;
  if (call.value || (call.source && held_at(*call.source) != nullptr)) queue_copy(gpu_, call);
}

void LogPlayer::give(const capture::Readback& input) {
  if (input.node) return for_nodes_.emplace(*input.node, input)->second.node.reset();
  finish();
  const capture::Allocation* allocation = held_at(input.address);
  if (allocation == nullptr) fail("an input at {:#x} lies in no allocation", input.address);
  if (is_shared(allocation->kind)) {
    std::vector<Hash>& given = from_host_[input.address] = input.chunks;
    given.resize(round_up(input.size(), kChunkSize) / kChunkSize);
  }
  if (input.chunks.empty()) return queue_fill(gpu_, input.address, {input.width, input.height, input.pitch}, 0);
  Bytes bytes(input.size());
  parallel_for(input.chunks.size(), [&](std::size_t i) {
    std::ranges::copy(context_.cursor.read_chunk(input.chunks[i], chunk_of(bytes, i).size()), &bytes[i * kChunkSize]);
  });
  write(input, bytes);
}

void LogPlayer::write(const capture::Readback& rows, ByteView bytes) const {
  gpu_.check(queue_rows_copy(gpu_.device, {rows.address, rows.pitch}, {address_of(bytes), rows.width}, rows.width,
                             rows.height, gpu_.stream),
             "write an input");
  gpu_.synchronize("write an input");
}

Bytes LogPlayer::read(const capture::Readback& output) const {
  Bytes bytes(output.size());
  gpu_.check(queue_rows_copy(gpu_.device, {address_of(bytes), output.width}, {output.address, output.pitch},
                             output.width, output.height, gpu_.stream),
             "read an output");
  gpu_.synchronize("read an output");
  return bytes;
}

// A kernel of one thread that has nothing but a flag of the host's may wait for that. So it first gets the flag as it
// was afterwards, as if the host had been quick, and must then leave it so.
bool LogPlayer::try_released() {
  constexpr capture::Dimensions kOne{1, 1, 1};
  constexpr int kMostRecordsBetween = 16;
  const capture::Cursor& cursor = context_.cursor;
  if (cursor.launch().graph || cursor.launch().grid != kOne || cursor.launch().block != kOne || from_host_.empty())
    return false;
  const auto pointers = argument_pointers(cursor.kernel(), cursor.launch(), cursor.memory());
  if (pointers.size() != 1 || pointers[0].allocation->kind != capture::MemoryKind::pinned) return false;

  capture::JournalReader ahead{cursor.process().files().journal(), cursor.line(),
                               cursor.process().index().journal_size};
  for (int records = 0; records < kMostRecordsBetween; ++records) {
    const auto record = ahead.next_as_stored();
    const auto* flag = record ? std::get_if<capture::Readback>(&*record) : nullptr;
    if (flag == nullptr || flag->address != pointers[0].allocation->address) continue;
    if (flag->bytes.empty() || flag->height != 1) return false;
    finish();
    const Bytes given = read(*flag);
    write(*flag, flag->bytes);
    run({});
    finish();
    return read(*flag) == flag->bytes || (write(*flag, given), false);
  }
  return false;
}

std::optional<std::uint64_t> LogPlayer::compare(const capture::Readback& output) {
  finish();
  const capture::Allocation* allocation = held_at(output.address);
  if (allocation == nullptr) fail("an output at {:#x} lies in no allocation", output.address);
  const Bytes bytes = read(output);
  const std::vector<Hash> hashes = hash_chunks(bytes);
  const auto given = from_host_.extract(output.address);
  std::uint64_t equal = 0;
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    const SharedChunk recorded{output.address + i * kChunkSize, output.chunks[i]};
    // The host or another stream may have written a part of shared memory that this work leaves alone.
    if (given && is_shared(allocation->kind) && i < given.mapped().size() && given.mapped()[i] == hashes[i]) {
      if (hashes[i] != output.chunks[i]) unwritten_.emplace(recorded, analysis::allocation_label(*allocation));
      continue;
    }
    if (hashes[i] != output.chunks[i]) return std::nullopt;
    if (is_shared(allocation->kind)) written_.insert(recorded);
    equal += chunk_of(bytes, i).size();
  }
  return equal;
}

std::optional<std::string> LogPlayer::unexplained_write() const {
  for (const auto& [chunk, label] : unwritten_)
    if (!written_.contains(chunk)) return label;
  return std::nullopt;
}

void LogPlayer::start_again() {
  for_nodes_.clear();
  written_.clear();
  unwritten_.clear();
}

void LogPlayer::finish(int slowdown, const std::function<bool()>& is_enough) {
  using std::chrono::steady_clock;
  // A longer pause is this process being stopped.
  constexpr steady_clock::duration kLongestPause = std::chrono::milliseconds{100};
  const std::vector<capture::Launch> queued = std::exchange(queued_, {});
  queued_operations_ = 0;
  const std::atomic_ref finished{*reinterpret_cast<std::uint32_t*>(finished_.host())};
  std::uint32_t last_left = 0;
  steady_clock::duration waited{};
  for (auto last = steady_clock::now(); !queued.empty(); std::this_thread::yield()) {
    const CUresult status = gpu_.device.cuStreamQuery(gpu_.stream);
    const std::uint32_t left = launches_ - finished;
    if (status == CUDA_SUCCESS || left == 0) return;
    const capture::Launch& running = queued.at(queued.size() - left);
    if (status != CUDA_ERROR_NOT_READY) throw Stuck{running, status};
    const auto now = steady_clock::now();
    waited += std::min(now - std::exchange(last, now), kLongestPause);
    if (std::exchange(last_left, left) != left) waited = {};
    if ((timeout_ && waited > slowdown * *timeout_) || (is_enough && is_enough())) throw Stuck{running, {}};
  }
}

// The driver would block once its queue is full.
void LogPlayer::count_operation() {
  constexpr std::uint32_t kMostQueued = 128;
  if (++queued_operations_ > kMostQueued) finish();
}

void LogPlayer::launch(std::optional<std::uint32_t> seed) {
  const capture::Launch& launch = context_.cursor.launch();
  if (launch.collective) {
    while (const auto input =
               launch.graph ? for_nodes_.extract(launch.graph->node.value_or(0)) : decltype(for_nodes_)::node_type{})
      give(input.mapped());
  } else if (!try_released()) {
    run({.seed = seed});
  }
}

void LogPlayer::count_launch() {
  queued_.push_back(context_.cursor.launch());
  gpu_.check(gpu_.device.cuStreamWriteValue32_v2(gpu_.stream, finished_.on_device(finished_.host()), ++launches_, 0),
             "count launches");
}

void LogPlayer::run_whole_graph() {
  finish();
  context_.textures.create();
  context_.memory.update_scanner();
  const WholeGraph graph{context_, nullptr};
  context_.textures.enter();
  graph.enter();
  graph.launch();
  count_launch();
  finish();
  graph.leave();
  context_.textures.leave();
}

void LogPlayer::run(const Run& how) {
  const capture::Cursor& cursor = context_.cursor;
  const capture::Launch& launch = cursor.launch();
  count_operation();
  if (!launch.nodes.empty()) return run_whole_graph();
  // The driver may wait for the GPU to load code, set a limit or make a texture.
  const bool has_textures = !cursor.memory().textures().empty();
  if (std::exchange(had_textures_, has_textures) || has_textures || how.seed || launch.limits != limits_ ||
      !functions_.contains(launch.kernel)) {
    finish();
    limits_ = launch.limits;
    if (!functions_.contains(launch.kernel)) functions_.emplace(launch.kernel, context_.modules.function(cursor));
    context_.textures.create();
  }
  const Modules::Function& function = how.function != nullptr ? *how.function : functions_.at(launch.kernel);
  context_.launcher.configure(launch, function.handle, true);
  // It is the scanner that swaps function pointers.
  if (!function.module.functions.empty()) context_.memory.update_scanner();
  context_.textures.enter();
  context_.launcher.queue_entry(function);
  if (how.seed) context_.launcher.compete(*how.seed);
  if (how.starts_early_behind) how.starts_early_behind();
  try {
    how.starts_early_behind ? context_.launcher.launch(cursor.kernel(), as_dependent(launch), function)
                            : context_.launcher.launch(cursor.kernel(), launch, function);
  } catch (const Error&) {
    finish();
    if (gpu_.has_failed()) throw Stuck{launch, gpu_.device.cuCtxSynchronize()};
    throw;
  }
  count_launch();
  context_.launcher.leave(function);
  context_.textures.leave();
}

}  // namespace reprise::replay
