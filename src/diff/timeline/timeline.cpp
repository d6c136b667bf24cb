#include "diff/timeline/timeline.hpp"

#include <algorithm>

#include "analysis/buffers.hpp"
#include "base/quantity.hpp"
#include "capture/format/launch_table.hpp"
#include "driver/cuda_api.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::diff {
namespace {

std::uint32_t stirred(std::uint32_t hash, std::uint64_t word) { return (hash + word + 1) * 0x9e3779b97f4a7c15 >> 32; }

Work launch_in_brief(const capture::Process& process, const capture::Launch& launch, std::uint64_t ordinal) {
  Work work{{launch.number, ordinal, &process.kernel(launch)}, launch.stream, launch.thread.value_or(0)};
  for (const capture::Dimensions& dimensions : {launch.grid, launch.block})
    for (const std::uint32_t size : dimensions) work.shape = stirred(work.shape, size);
  work.site = process.labels().site(launch.site);
  return work;
}

bool has_attribute(const capture::Launch& launch, CUlaunchAttributeID id) {
  return std::ranges::any_of(launch.attributes, [&](const capture::LaunchAttribute& attribute) {
    return attribute.id == id && (attribute.value.empty() || attribute.value[0] != std::byte{});
  });
}

std::uint64_t span_of_rows(const capture::Rows& rows) {
  return (rows.depth - 1) * rows.layer_pitch + (rows.height - 1) * rows.pitch + rows.width;
}

class TimelineReader {
 public:
  explicit TimelineReader(Timeline& timeline) : timeline_{timeline}, cursor_{timeline.process} {}

  void run() {
    cursor_.watch_calls([this](const capture::Call& call) { add_call(call); });
    cursor_.watch_allocations([this](std::uint32_t id) { recent_.erase(id); });
    cursor_.watch_frees([this](const capture::BlockFree& free) {
      // A launch that was left out may have read it first.
      if (free.next_launch <= next_launch_) timeline_.blocks.add_free(timeline_.work.size(), cursor_, free);
    });
    while (cursor_.next()) add_launch();
    close_gap(timeline_.process.index().seen);
  }

 private:
  // The bytes up to `sure_end` are known to be used, and those up to `end` may be.
  struct Access {
    std::uint64_t start;
    std::uint64_t sure_end;
    std::uint64_t end;
    bool writes;
    bool is_member = false;  // of a struct, whose padding may hold any old pointer
    std::uint32_t work = 0;
  };

  // Autograd's thread works while the one that called backward() waits, so the two count as one.
  std::uint32_t caller_of(std::uint32_t thread, const capture::Site* site) {
    if (!is_autograds_.try_emplace(thread, site != nullptr && !site->backward.empty()).first->second)
      last_caller_ = thread;
    return last_caller_;
  }

  void add_work(Work work, const capture::Site* site, const std::optional<capture::GraphPlace>& place = {}) {
    work.thread = caller_of(work.thread, site);
    work.first_given = timeline_.given.size();
    timeline_.has_several_threads |= !timeline_.work.empty() && work.thread != timeline_.work[0].thread;
    timeline_.order.add_work(work.stream, place);
    timeline_.work.push_back(work);
  }

  void find_races(const Access& access, const std::deque<Access>& earlier) {
    constexpr int kMostForOneAccess = 4;
    std::array<int, 2> found{};
    for (const Access& other : earlier) {
      const bool is_sure = std::max(access.start, other.start) < std::min(access.sure_end, other.sure_end);
      // Two outputs that only meet in a chunk are most often neighbours.
      const bool may_meet = access.writes != other.writes && access.start < other.end && other.start < access.end;
      if (!(access.writes || other.writes) || !(is_sure || may_meet) || other.work == access.work ||
          found.at(is_sure) == kMostForOneAccess || timeline_.order.precedes(other.work, access.work))
        continue;
      ++found.at(is_sure);
      const bool may_be_stale = (access.is_member || other.is_member) &&
                                timeline_.work[access.work].thread != timeline_.work[other.work].thread;
      timeline_.races.push_back({other.work, access.work, is_sure && !may_be_stale});
    }
  }

  // The latest of each allocation are kept. Those under kNone stand for all memory.
  void add_access(const capture::Allocation* allocation, Access access) {
    constexpr std::size_t kMostKept = 256;
    access.work = timeline_.work.size() - 1;
    const std::uint32_t key = allocation == nullptr ? kNone : allocation->id;
    std::deque<Access>& recent = recent_[key];
    if (timeline_.order.may_be_concurrent()) find_races(access, recent);
    if (!recent.empty() && recent[0].start == access.start && recent[0].end == access.end &&
        recent[0].writes == access.writes && timeline_.order.precedes(recent[0].work, access.work))
      recent.pop_front();
    recent.push_front(access);
    if (recent.size() > kMostKept) recent.pop_back();
  }

  void add_write(const capture::Allocation& allocation, const Access& access) {
    add_access(&allocation, access);
    if (timeline_.order.may_be_concurrent() || recent_[kNone].empty()) add_access(nullptr, {0, 0, UINT64_MAX, true});
  }

  Endpoint endpoint(std::optional<std::uint64_t> address, std::uint64_t size, bool writes) {
    const capture::Allocation* allocation = address ? cursor_.memory().holding(*address) : nullptr;
    if (allocation == nullptr) return {address.value_or(0)};
    const Access access{*address, *address + size, *address + size, writes};
    writes ? add_write(*allocation, access) : add_access(allocation, access);
    if (writes) copied_to_.insert(allocation->id);
    // Where a staging buffer lies in pinned memory depends on when earlier copies ended.
    if (allocation->kind == capture::MemoryKind::pinned || allocation->kind == capture::MemoryKind::registered)
      return {*address};
    return {*address, *address - allocation->address, allocation->id, is_shared(allocation->kind)};
  }

  void add_call(const capture::Call& call) {
    timeline_.order.add_call(call);
    timeline_.has_details |= call.next_launch.has_value();
    if (has_programmatic_events_ && call.stream && call.name.starts_with("cuStreamWaitEvent"))
      awaiting_.insert(*call.stream);
    if (call.name.find("Synchronize") != std::string::npos && !timeline_.work.empty() &&
        timeline_.work.back().kernel == nullptr && timeline_.transfers.back().call->find("Async") != std::string::npos)
      ++timeline_.transfers.back().waits;
    const bool is_memset = call.value || call.name.starts_with("cuMemset");
    if (call.result != 0 || !call.stream || call.size.value_or(0) == 0 ||
        !(is_memset || call.name.starts_with("cuMemcpy")))
      return;
    Work work{{call.next_launch.value_or(next_launch_)}, *call.stream, call.thread.value_or(0)};
    work.transfer = timeline_.transfers.size();
    add_work(work, timeline_.process.labels().site(call.site));
    Transfer transfer{&*timeline_.calls.insert(call.name).first, timeline_.process.labels().site(call.site)};
    transfer.size = *call.size;
    transfer.source_size = call.source_rows ? span_of_rows(*call.source_rows)
                           : call.rows      ? call.rows->width * call.rows->height * call.rows->depth
                                            : transfer.size;
    transfer.from = endpoint(call.source, transfer.source_size, false);
    transfer.to = endpoint(call.address, transfer.size, true);
    for (const auto& rows : {call.rows, call.source_rows})
      transfer.rows = 3 * transfer.rows + (rows ? checksum(object_bytes(*rows)) : 0);
    transfer.value = call.value.value_or(0);
    transfer.is_memset = is_memset;
    for (const std::uint64_t offset : {transfer.from.offset, transfer.from.offset + transfer.source_size - 1})
      transfer.source_hash += cursor_.memory().hash(transfer.from.allocation, offset / kChunkSize).low;
    if (work.number != next_launch_) uploads_.clear();
    transfer.returned =
        uploads_.add_copy(cursor_.memory(), call,
                          !is_memset && call.source && !transfer.from.is_on_device() && transfer.to.is_on_device());
    timeline_.blocks.add_copy(timeline_.work.size() - 1, cursor_.memory(), call);
    timeline_.transfers.push_back(transfer);
    const bool is_synchronous =
        call.name.find("Async") == std::string::npos && call.name.find(' ') == std::string::npos;
    if (is_synchronous && !is_memset && !(transfer.from.is_on_device() && transfer.to.is_on_device()))
      timeline_.order.wait_for(*call.stream);
  }

  // `number` is that of the launch that ends a run of transfers.
  void close_gap(std::uint64_t number) {
    for (; gap_start_ < timeline_.transfers.size(); ++gap_start_)
      timeline_.transfers[gap_start_].is_compared = number == next_launch_;
    next_launch_ = number + 1;
  }

  void add_launch() {
    const capture::Launch& launch = cursor_.launch();
    launch.number == next_launch_ ? uploads_.add_launch(cursor_) : uploads_.clear();
    gaps_ += launches_ != 0 && launch.number != next_launch_;
    close_gap(launch.number);
    Work work = launch_in_brief(timeline_.process, launch, launches_++);
    work.gaps = gaps_;
    for (const capture::Parameter& parameter : work.kernel->parameters) {
      const ByteView bytes = capture::argument_bytes(launch, parameter);
      if (bytes.size() <= 4 || (bytes.size() == 8 && load<std::uint64_t>(bytes) <= UINT32_MAX))
        work.numbers = stirred(work.numbers, checksum(bytes));
    }
    for (const capture::ChunkChange& change : cursor_.after().chunks) {
      work.results[0] += change.hash.low;
      work.results[1] += change.hash.low - cursor_.memory().hash(change.allocation, change.chunk).low;
    }
    work.is_dependent = awaiting_.erase(launch.stream) != 0 || (launch.graph && launch.graph->programmatic) ||
                        has_attribute(launch, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    has_programmatic_events_ |= has_attribute(launch, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) ||
                                has_attribute(launch, CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT);
    const auto [last, is_first] = last_launches_.try_emplace(launch.stream);
    if (!is_first) timeline_.work[last->second].has_dependent = work.is_dependent;
    last->second = timeline_.work.size();
    add_work(work, work.site, launch.graph);
    const LaunchBuffers buffers{cursor_, no_rules_};
    add_accesses(buffers);
    timeline_.blocks.add_launch(timeline_.work.size() - 1, buffers);
    note_writes_of_others();
  }

  void add_accesses(const LaunchBuffers& buffers) {
    constexpr std::size_t kMostGiven = 16;
    bool follows_pointers = !cursor_.launch().opaque.empty();
    std::vector<Buffer::Key> outputs;
    for (const auto& [key, pieces] : buffers.touched()) {
      const Buffer& buffer = pieces[0].buffer;
      // Telling the buffers of one chunk apart takes its bytes, which is worth it only with several streams.
      const auto is_written = timeline_.order.may_be_concurrent() || buffers.pieces_of(pieces[0].chunk).size() == 1
                                  ? buffers.is_written(buffer)
                                  : std::nullopt;
      if (is_written == false || (buffer.pointer != nullptr && !is_written && buffers.is_const(*buffer.pointer)))
        continue;
      follows_pointers |= is_written && buffer.pointer == nullptr && buffer.allocation->name.empty();
      if (is_written) outputs.push_back(key);
      const std::uint64_t start = buffer.start() + (buffer.pointer != nullptr ? 0 : pieces[0].offset);
      const std::uint64_t last = buffer.start() + pieces.back().offset;
      add_write(*buffer.allocation, {start, is_written ? last + 1 : start, last + pieces.back().size, true,
                                     buffer.pointer == nullptr || buffers.is_member(*buffer.pointer)});
    }
    for (const capture::ArgumentPointer& pointer : buffers.pointers()) {
      if (is_left_over(cursor_, pointer.value)) continue;
      if (timeline_.given.size() < timeline_.work.back().first_given + kMostGiven)
        timeline_.given.push_back(pointer.allocation->id);
      follows_pointers |= std::ranges::count(buffers.type_name(pointer.argument), '*') > 1;
      const Buffer buffer = buffers.buffer_of(pointer);
      // An output may be read too, but its end is known.
      if (std::ranges::binary_search(outputs, buffer.key())) continue;
      add_access(pointer.allocation, {pointer.value, pointer.value + 1, pointer.value + buffers.room_of(buffer), false,
                                      buffers.is_member(pointer)});
    }
    if (follows_pointers) add_access(nullptr, {0, 0, UINT64_MAX, false});
    if (!timeline_.order.may_be_concurrent()) return;
    for (const std::uint32_t id : variables_of(cursor_.kernel().module))
      if (const capture::Allocation* variable = cursor_.memory().find(id))
        add_access(variable, {variable->address, variable->address, variable->address + variable->size, false});
  }

  const std::vector<std::uint32_t>& variables_of(std::optional<std::uint32_t> module) {
    constexpr std::size_t kMostVariables = 64;
    const auto [entry, is_new] = variables_.try_emplace(module);
    if (is_new && module)
      for (const auto& [id, one] : cursor_.memory().entries())
        if (one.allocation.module == module && entry->second.size() < kMostVariables) entry->second.push_back(id);
    return entry->second;
  }

  void note_writes_of_others() {
    for (const capture::ChunkChange& change : cursor_.before().chunks)
      if (seen_shared_.contains(change.allocation) && !copied_to_.contains(change.allocation))
        timeline_.filled_by_others.insert(change.allocation);
    for (const std::uint32_t id : cursor_.before().reached) {
      const capture::Allocation* allocation = cursor_.memory().find(id);
      if (allocation == nullptr || !is_shared(allocation->kind)) continue;
      seen_shared_.insert(id);
      copied_to_.erase(id);
    }
  }

  Timeline& timeline_;
  capture::Cursor cursor_;
  const Rules no_rules_{{}};
  std::unordered_map<std::uint32_t, std::deque<Access>> recent_;  // by allocation, the latest first
  std::map<std::optional<std::uint32_t>, std::vector<std::uint32_t>> variables_;
  std::unordered_map<std::uint32_t, std::size_t> last_launches_;  // by stream
  ReturnedUploads uploads_;
  std::set<std::uint32_t> seen_shared_;
  std::set<std::uint32_t> copied_to_;
  std::set<std::uint32_t> awaiting_;  // streams that wait for an event, which may be a programmatic one
  std::unordered_map<std::uint32_t, bool> is_autograds_;  // by thread
  std::uint32_t last_caller_ = 0;
  bool has_programmatic_events_ = false;
  std::uint64_t next_launch_ = 0;
  std::uint64_t launches_ = 0;
  std::size_t gap_start_ = 0;
  std::uint32_t gaps_ = 0;
};

}  // namespace

Timeline::Timeline(const capture::Process& recorded) : process{recorded} {
  if (has_snapshots(process.info().state)) {
    TimelineReader{*this}.run();
    return;
  }
  // Nothing but its kernels can be compared, and the table of launches is much quicker to read.
  for (capture::LaunchList list{process}; list.next();) {
    work.push_back(launch_in_brief(process, list.launch(), work.size()));
    work.back().thread = 0;
  }
}

bool Timeline::uses(std::uint32_t index, std::uint32_t allocation) const {
  if (work[index].kernel == nullptr) return transfer_of(work[index]).from.allocation == allocation;
  const auto end = index + 1 < work.size() ? given.begin() + work[index + 1].first_given : given.end();
  return std::find(given.begin() + work[index].first_given, end, allocation) != end;
}

std::string Timeline::describe(std::uint32_t index) const {
  const Work& one = work[index];
  const std::string launch = to_string(LaunchId{process.number(), one.number});
  if (one.kernel != nullptr) return fmt::format("launch {} {}", launch, short_name(one.kernel->symbol));
  const Transfer& transfer = transfer_of(one);
  return fmt::format("{} of {} {}", *transfer.call, format_size(transfer.size),
                     one.number < process.index().seen
                         ? "before launch " + launch
                         : fmt::format("after the last launch of process {}", process.number()));
}

}  // namespace reprise::diff
