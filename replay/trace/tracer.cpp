#include "replay/trace/tracer.hpp"

#include <dlfcn.h>

#include "base/log.hpp"
#include "capture/memory/arguments.hpp"
#include "driver/cuda_device.hpp"

namespace reprise::replay {

Tracer::Tracer(ReplayContext& context, LogPlayer& player, TraceMemory& memory, AccessMarks& marks, Sanitizer* sanitizer,
               std::string why_not)
    : context_{context},
      cursor_{context.cursor},
      player_{player},
      memory_{memory},
      marks_{marks},
      sanitizer_{sanitizer},
      why_not_{std::move(why_not)},
      report_{context.gpu.device, sizeof(trace::Report)} {}

const Modules::Function& Tracer::patched(Patches patches) {
  const std::pair key{patches, cursor_.launch().kernel};
  if (const auto known = functions_.find(key); known != functions_.end()) return known->second;
  Modules& modules = modules_.try_emplace(patches, context_.modules.for_patching()).first->second;
  const Modules::Function function = modules.function(cursor_);
  if (!patched_.contains(function.module.handle)) sanitizer_->patch(function.module.handle, patches);
  patched_.insert(function.module.handle);
  sanitizer_->set_data(function.handle, reinterpret_cast<CUdeviceptr>(marks_.on_gpu()));
  instructions_.try_emplace(key.second, image::instructions_of(function.module.cubin, cursor_.kernel().symbol));
  return functions_.emplace(key, function).first->second;
}

image::Instructions Tracer::instructions() {
  const auto known = instructions_.find(cursor_.launch().kernel);
  return known == instructions_.end() ? image::Instructions{} : known->second;
}

void Tracer::prepare_boxes(trace::State& state) {
  if (boxes_.boxes == nullptr) {
    boxes_.boxes = reinterpret_cast<trace::Box*>(memory_.allocate(trace::kMostBoxes * sizeof(trace::Box)));
    boxes_.box_hashes = reinterpret_cast<trace::Word*>(memory_.allocate(trace::kMostBoxes * sizeof(trace::Word)));
  }
  std::tie(state.boxes, state.box_hashes, state.salt) = std::tuple{boxes_.boxes, boxes_.box_hashes, boxes_.salt += 2};
}

void Tracer::mark_boxes(bool watches) const {
  constexpr unsigned kThreads = 64;
  memory_.launch(memory_.kernel("reprise_mark_boxes"), UINT32_MAX, kThreads, marks_.on_gpu(), unsigned{watches});
}

// It copies 4 bytes of 16, and loads a box that hangs over the edge of a matrix whose rows have padding.
Tracer::Abilities Tracer::test_sanitizer() {
  constexpr std::uint32_t kFirstWithTma = 90;
  constexpr std::uint64_t kPitch = 256;
  constexpr std::array<cuuint64_t, 2> kExtents{40, 9};
  constexpr std::array<cuuint32_t, 2> kBox{16, 4};
  constexpr std::array<cuuint32_t, 2> kSteps{1, 1};
  const CUdeviceptr matrix = memory_.allocate(16 * kPitch);
  const CUdeviceptr source = matrix + 15 * kPitch;
  ByteSet box;
  for (const std::uint64_t row : {6, 7, 8}) box.add(matrix + row * kPitch + 32 * sizeof(float), 8 * sizeof(float));

  CUtensorMap map{};
  const bool has_tma = context_.gpu.properties.architecture >= kFirstWithTma;
  const auto encode = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(
      dlsym(dlopen(kDriverLibrary, RTLD_NOW), "cuTensorMapEncodeTiled"));
  const cuuint64_t pitch = kPitch;
  if (has_tma && (encode == nullptr ||
                  encode(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, reinterpret_cast<void*>(matrix), kExtents.data(),
                         &pitch, kBox.data(), kSteps.data(), {}, {}, {}, {}) != CUDA_SUCCESS))
    return {};
  CUmodule module = memory_.load(reprise_native_kernels_fatbin);
  CUfunction test = memory_.kernel("reprise_test_sanitizer", module);
  sanitizer_->patch(module, Patches::trace);
  sanitizer_->set_data(test, reinterpret_cast<CUdeviceptr>(marks_.on_gpu()));
  trace::State state{};
  state.knows_zero_fill = 1;
  if (has_tma) prepare_boxes(state);
  marks_.begin(state);
  memory_.launch(test, 1, 1, map, source, 4U, 32, 6, unsigned{kBox[0] * kBox[1] * sizeof(float)});
  if (has_tma) mark_boxes(false);
  const ByteSet reads = marks_.collect().value_or(checking::Accesses{}).reads;
  return {(reads & ByteSet::of_range(source, kPitch)) == ByteSet::of_range(source, 4),
          (reads & ByteSet::of_range(matrix, source - matrix)) == box};
}

void Tracer::run(Patches patches, trace::State state, bool marks, const std::function<bool()>& is_enough) {
  const Modules::Function& function = patched(patches);
  const image::Instructions code = instructions();
  if (!abilities_ && (code.copies_async || code.loads_by_tma)) abilities_ = test_sanitizer();
  const bool has_boxes = code.loads_by_tma && patches != Patches::shared;
  if (has_boxes) prepare_boxes(state);
  state.knows_zero_fill = abilities_ && abilities_->knows_zero_fill;
  state.report = reinterpret_cast<trace::Report*>(report_.on_device(report_.host()));
  if (patches != Patches::trace) {
    report() = {};
    start_pc_ = sanitizer_->start_of(function.module.handle, cursor_.kernel().symbol);
    cubin_ = &function.module.cubin;
  }
  marks_.begin(state, marks);
  context_.gpu.synchronize("prepare a trace");
  player_.run({.function = &function});
  player_.finish(slowdown_, is_enough);
  if (has_boxes) mark_boxes(patches == Patches::watch);
}

// No patch is called for these, so it is taken to read all of them.
ByteSet Tracer::untraced_reads() {
  const capture::MemoryState& memory = cursor_.memory();
  ByteSet reads;
  for (const LoadedModule::Constant& constant : patched(Patches::trace).module.constants)
    reads.add(constant.recorded, constant.size);
  if (!instructions().reads_textures) return reads;

  const ByteView arguments = cursor_.launch().arguments;
  std::vector<const capture::Texture*> all;
  std::vector<const capture::Texture*> given;
  for (const auto& [id, texture] : memory.textures()) {
    all.push_back(&texture);
    for (std::size_t at = 0; at + sizeof texture.handle <= arguments.size(); at += sizeof texture.handle)
      if (load<std::uint64_t>(arguments, at) == texture.handle) given.push_back(&texture);
  }
  // Otherwise it has found its handles in memory.
  for (const capture::Texture* texture : given.empty() ? all : given) reads |= bytes_of_texture(memory, *texture);
  return reads;
}

checking::Observation Tracer::trace(unsigned split_bit) {
  trace::State split{};
  split.split_bit = split_bit;
  doubted_bits_ = 0;
  checking::Observation seen{.has_reads = false, .incomplete = why_not_};
  try {
    if (sanitizer_ != nullptr) run(Patches::trace, split, true), seen.has_reads = true;
  } catch (const capture::Damage&) {
    throw;
  } catch (const Error& error) {
    seen.incomplete = fmt::format("it cannot be traced: {}", error.what());
  }
  if (!seen.has_reads) return marks_.begin(), player_.run({}), player_.finish(), seen;

  const std::optional<checking::Accesses> accesses = marks_.collect(&seen.between_blocks);
  const trace::State state = marks_.read_state();
  if (!accesses || state.has_run == 0) {
    marks_.begin();
    return {.has_reads = false,
            .incomplete = accesses ? "the Sanitizer API did not patch its code"
                                   : "its accesses are too many, or too scattered, to hold"};
  }
  const auto [x, y, z] = cursor_.launch().grid;
  doubted_bits_ = state.doubted_bits & (std::bit_ceil(std::uint64_t{x} * y * z) - 1);
  seen.accesses = *accesses;
  seen.by_handle = untraced_reads();
  seen.accesses.reads |= seen.by_handle;
  const image::Instructions code = instructions();
  seen.releases_dependents = code.releases_dependents;
  seen.waits_first = code.waits_first;
  if (code.loads_by_tma && !abilities_.value().sees_tma_loads)
    seen.incomplete = fmt::format("it loads by TMA, for which this Sanitizer API is too old; {}", kSanitizerRemedy);
  if (state.has_unknown_box != 0) seen.incomplete = "it loads by TMA in a mode or a type that reprise cannot follow";
  if (patched(Patches::trace).module.hazards.device_heap)
    seen.incomplete = "its module uses malloc on the device, whose heap is not recorded";
  return seen;
}

std::optional<ByteSet> Tracer::trace_half(unsigned split_bit, unsigned half) {
  trace::State state{};
  state.split_bit = split_bit;
  state.skipped_halves = 2U >> half;
  run(Patches::trace, state, true);
  std::optional<checking::Accesses> accesses = marks_.collect();
  if (!accesses || (marks_.read_state().marked_halves & state.skipped_halves) != 0) return std::nullopt;
  return std::move(accesses->writes);
}

checking::Observation Tracer::trace_alone() {
  if (sanitizer_ == nullptr) return {.has_reads = false, .incomplete = why_not_};
  checking::Observation seen = trace();
  if (instructions().reduces_by_tma)
    seen.incomplete = "it adds to memory by TMA, which the Sanitizer API does not report";
  return seen;
}

results::ThreadAccess Tracer::access_of(const trace::Event& event) {
  results::ThreadAccess access{
      event.address, (event.flags & trace::kWrite) != 0, {}, std::to_array(event.block), std::to_array(event.thread)};
  try {
    access.source = image::source_line(*cubin_, cursor_.kernel().symbol, event.pc - start_pc_);
  } catch (const Error& error) {
    log_debug("the kernel's lines cannot be read: {}", error.what());
  }
  return access;
}

Tracer::Watched Tracer::watch(std::uint64_t address, bool is_write, std::optional<capture::Dimensions> block) {
  if (sanitizer_ == nullptr) return {};
  trace::State state{};
  state.watched = address;
  state.watched_flags = is_write ? trace::kWrite : trace::kRead;
  state.marks_block = block.has_value();
  std::ranges::copy(block.value_or(capture::Dimensions{}), std::begin(state.block));
  run(Patches::watch, state, block.has_value());
  Watched watched;
  if (const unsigned hits = std::min(marks_.read_state().hit_count, trace::kMostHits))
    watched.access = access_of(report().hits[is_write ? hits - 1 : 0]);
  if (block) watched.reads_of_block = marks_.collect().value_or(checking::Accesses{}).reads;
  return watched;
}

std::optional<std::array<results::ThreadAccess, 2>> Tracer::find_shared_race() {
  constexpr std::uint64_t kSize = trace::kRacingBlocks * sizeof(trace::SharedShadow);
  if (sanitizer_ == nullptr) return std::nullopt;
  const Gpu& gpu = context_.gpu;
  if (shadows_ == 0) shadows_ = memory_.allocate(kSize);
  gpu.check(gpu.device.cuMemsetD8Async(shadows_, 0, kSize, gpu.stream), "clear GPU memory");
  trace::State state{};
  state.shadows = reinterpret_cast<trace::SharedShadow*>(shadows_);
  run(Patches::shared, state, false);
  state = marks_.read_state();
  if (state.has_shared_race == 0 || state.has_other_barriers != 0) return std::nullopt;
  return {{access_of(report().shared_race[0]), access_of(report().shared_race[1])}};
}

std::optional<std::array<results::ThreadAccess, 2>> Tracer::find_block_race(std::uint64_t address) {
  trace::State state{};
  state.watched = address;
  state.watched_flags = trace::kRead | trace::kWrite;
  run(Patches::watch, state, false);
  const std::span hits{std::data(report().hits), std::min(marks_.read_state().hit_count, trace::kMostHits)};
  for (const trace::Event& store : hits)
    for (const trace::Event& other : hits)
      if ((store.flags & trace::kWrite) != 0 && !std::ranges::equal(store.block, other.block))
        return {{access_of(store), access_of(other)}};
  return std::nullopt;
}

namespace {

// In a whole sample, the read that comes most often, if it is at least a quarter of them.
std::optional<trace::Event> repeated_read(
    const trace::Event (&shared)[trace::kSampleLength]) {  // NOLINT(modernize-avoid-c-arrays)
  std::atomic_thread_fence(std::memory_order_acquire);
  const auto sample = std::to_array(shared);
  for (const trace::Event& event : sample) {
    const auto is_same = [&](const trace::Event& other) {
      return other.pc == event.pc && other.address == event.address && other.value == event.value &&
             std::ranges::equal(other.thread, event.thread) && std::ranges::equal(other.block, event.block);
    };
    if (event.pc != 0 && (event.flags & trace::kRead) != 0 &&
        std::ranges::count_if(sample, is_same) * 4 >= trace::kSampleLength)
      return event;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Tracer::Failure> Tracer::find_failure(bool is_hang) {
  constexpr std::chrono::nanoseconds kTurn = std::chrono::milliseconds{100};
  constexpr std::chrono::milliseconds kLeastSpin{500};
  if (sanitizer_ == nullptr) return std::nullopt;
  std::vector<trace::Range> mapped;
  memory_.mapped().each_range([&](std::uint64_t start, std::uint64_t size) {
    mapped.push_back({start, start + size});
  });
  mapped.push_back({capture::kAddressLimit, capture::kAddressLimit});
  trace::State state{};
  state.mapped = mapped_.holding(mapped);
  state.mapped_count = mapped.size();
  state.sample_every_ns = is_hang ? kTurn.count() : 0;

  // Threads that spin for a while may only be waiting for slower ones.
  std::optional<trace::Event> spin;
  std::optional<std::chrono::steady_clock::time_point> since;
  const auto has_spun = [&] {
    const auto now = std::chrono::steady_clock::now();
    const auto first = repeated_read(report().samples[0]);
    spin = first ? repeated_read(report().samples[1]) : std::nullopt;
    since = spin ? since.value_or(now) : std::optional<std::chrono::steady_clock::time_point>{};
    return since && now - *since > kLeastSpin;
  };
  try {
    run(Patches::watch, state, false, is_hang ? has_spun : std::function<bool()>{});
  } catch (const LogPlayer::Stuck& stuck) {
    if (stuck.fault == CUDA_ERROR_ILLEGAL_ADDRESS || stuck.fault == CUDA_ERROR_MISALIGNED_ADDRESS)
      for (const trace::Event& event : report().unmapped)
        if (event.pc != 0 && event.is_valid == 0) return Failure{access_of(event), {}};
    if (const trace::Event& last = report().samples[1][0]; !stuck.fault && !spin && last.pc != 0)
      return Failure{access_of(last), {}};
  }
  if (!spin) return std::nullopt;
  return Failure{access_of(*spin),
                 copy_of(object_bytes(spin->value).first(std::min<std::size_t>(spin->is_valid, sizeof spin->value)))};
}

}  // namespace reprise::replay
