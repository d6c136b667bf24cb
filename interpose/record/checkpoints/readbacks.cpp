#include "record/checkpoints/readbacks.hpp"

#include "base/thread.hpp"

namespace reprise::interpose {
namespace {

constexpr std::uint64_t kSlotSize = 4096;
constexpr std::uint64_t kLargestTiny = 64;
constexpr std::uint64_t kAnywhere = 0;
constexpr std::uint32_t kSlots = Readbacks::kRoom / kSlotSize;

CUdeviceptr allocate_bounce(Device& device) {
  CUdeviceptr address = 0;
  check(device, device.cuMemAlloc_v2(&address, Readbacks::kRoom), "allocate GPU memory to record inputs");
  return address;
}

// Stops once `visit` returns false.
bool each_piece(const Area& area, const std::function<bool(capture::Readback)>& visit) {
  constexpr std::uint64_t kLargest = capture::kLargestReadback;
  const capture::Rows rows = area.rows.value_or(capture::Rows{area.size, 1, area.size});
  const std::uint64_t rows_at_once = std::max<std::uint64_t>(1, kLargest / std::max<std::uint64_t>(1, rows.width));
  for (std::uint64_t z = 0; z < rows.depth; ++z)
    for (std::uint64_t y = 0; y < rows.height; y += rows_at_once)
      for (std::uint64_t x = 0; x < rows.width; x += kLargest)
        if (!visit({area.address.value() + z * rows.layer_pitch + y * rows.pitch + x,
                    std::min(kLargest, rows.width - x), std::min(rows_at_once, rows.height - y), rows.pitch}))
          return false;
  return true;
}

}  // namespace

Readbacks::Readbacks(Device& device, Journal& journal, std::chrono::milliseconds patience)
    : device_{device},
      journal_{journal},
      patience_{patience},
      bounce_{allocate_bounce(device)},
      memory_{device, kRoom + kSlots * sizeof(std::uint32_t)},
      slots_{kSlots} {}

std::uint32_t& Readbacks::mark_of(Slots slots) const {
  return reinterpret_cast<std::uint32_t*>(memory_.host() + kRoom)[slots.first];
}

std::byte* Readbacks::bytes_of(Slots slots) const { return memory_.host() + slots.first * kSlotSize; }

std::optional<Readbacks::Slots> Readbacks::reserve(std::uint64_t size) {
  const auto count = static_cast<std::uint32_t>(round_up(size, kSlotSize) / kSlotSize);
  for (std::unique_lock lock{mutex_};;) {
    if (const auto first = slots_.allocate(count)) return Slots{*first, count, ++serial_};
    if (released_.wait_for(lock, patience_) == std::cv_status::timeout) return std::nullopt;
  }
}

bool Readbacks::queue(const Stream& stream, const Area& area, Place place, Role role, const Inspection& inspection) {
  const ScopedContext scope{device_, stream.scope};
  return each_piece(area, [&](capture::Readback piece) {
    if (role.is_output) piece.output = true;
    piece.node = role.node;
    const ByteView submitted = role.submitted.first(std::min<std::size_t>(role.submitted.size(), piece.size()));
    role.submitted = role.submitted.subspan(submitted.size());
    return queue_piece(stream, std::move(piece), place, submitted, inspection);
  });
}

bool Readbacks::queue_piece(const Stream& stream, capture::Readback piece, Place place, ByteView submitted,
                            const Inspection& inspection) {
  piece.chunks = hash_chunks(submitted);
  const std::optional<Slots> slots = reserve(piece.size());
  if (!slots) return false;
  const auto copy = [&](Pitched to, Pitched from) {
    check(device_, queue_rows_copy(device_, to, from, piece.width, piece.height, stream.handle), "read memory back");
    return to;
  };
  const std::uint64_t offset = slots->first * kSlotSize;
  Pitched source{piece.address, piece.pitch};
  // A copy from host memory to host memory would make this thread wait for the stream.
  if (place == Place::host) source = copy({bounce_ + offset, piece.width}, source);
  copy({address_of(memory_.host() + offset), piece.width}, source);
  mark(stream, {piece.address, *slots, journal_.items(), piece.size(), inspection.is_urgent});
  journal_.add(std::move(piece), [self = shared_from_this(), taken = *slots, inspection](capture::Record& record) {
    self->complete(record, taken, inspection);
  });
  return true;
}

void Readbacks::mark(const Stream& stream, Queued queued) {
  const Slots slots = queued.slots;
  check(device_, device_.cuStreamWriteValue32_v2(stream.handle, memory_.on_device(&mark_of(slots)), slots.serial, 0),
        "mark a stream");
  const std::lock_guard lock{mutex_};
  queued_[slots.serial] = std::move(queued);
}

bool Readbacks::probe(const Stream& stream, const snapshot::Kernels& kernels, std::span<const probe::Probe> probes,
                      Probed done) {
  const std::optional<Slots> slots = reserve(probes.size_bytes());
  if (!slots) return false;
  const std::span own{reinterpret_cast<probe::Probe*>(bytes_of(*slots)), probes.size()};
  std::ranges::copy(probes, own.begin());
  const ScopedContext scope{device_, stream.scope};
  kernels.launch(stream.handle,
                 snapshot::ProbeParameters{reinterpret_cast<probe::Probe*>(memory_.on_device(own.data())),
                                           static_cast<std::uint32_t>(own.size())});
  mark(stream, {kAnywhere, *slots, journal_.items(), 0, [own](ByteView) { return probe::total_of(own).nans != 0; }});
  journal_.add_task([self = shared_from_this(), taken = *slots, own, done = std::move(done)] {
    if (self->await(taken)) done(own), self->release(taken);
  });
  return true;
}

void Readbacks::add_known(std::uint64_t address, Bytes bytes, Role role, const Inspection& inspection) {
  capture::Readback piece{address, bytes.size(), 1, bytes.size()};
  if (role.is_output) piece.output = true;
  const bool is_urgent = inspection.is_urgent && inspection.is_urgent(bytes);
  urgent_known_ += is_urgent;
  journal_.add(std::move(piece),
               [self = shared_from_this(), bytes = std::move(bytes), inspection, is_urgent](capture::Record& record) {
                 self->fill_in(record, bytes, inspection);
                 self->urgent_known_ -= is_urgent;
               });
}

bool Readbacks::has_urgent() {
  if (urgent_known_ != 0) return true;
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(queued_, [&](const auto& entry) {
    const Queued& one = entry.second;
    return one.is_urgent && has_arrived(one.slots) &&
           (one.size > kSlotSize || one.is_urgent({bytes_of(one.slots), one.size}));
  });
}

bool Readbacks::is_reading(AddressSpan memory) {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(queued_, [&](const auto& entry) {
    const std::uint64_t address = entry.second.address;
    return (address == kAnywhere || address - memory.address < memory.size) && !has_arrived(entry.second.slots);
  });
}

void Readbacks::persist() {
  std::unique_lock lock{mutex_};
  std::uint64_t items = journal_.items();
  for (const auto& [serial, queued] : queued_)
    if (!has_arrived(queued.slots)) items = std::min(items, queued.items_before);
  lock.unlock();
  journal_.persist_first(items);
}

bool Readbacks::store(const capture::Readback& piece, ByteView bytes) {
  std::atomic<bool> is_stored = true;
  parallel_for(piece.chunks.size(), [&](std::size_t i) {
    if (!journal_.store_chunks({{piece.chunks[i], chunk_of(bytes, i)}}, capture::Effort::hurried)) is_stored = false;
  });
  return is_stored;
}

bool Readbacks::await(Slots slots) {
  if (!has_arrived(slots))
    journal_.await_gpu([&] { poll_until(std::chrono::years{1}, [&] { return has_arrived(slots) || is_abandoned_; }); });
  return has_arrived(slots);
}

void Readbacks::complete(capture::Record& record, Slots slots, const Inspection& inspection) {
  if (!await(slots)) {
    record = pending_gap();
    return;
  }
  fill_in(record, {bytes_of(slots), std::get<capture::Readback>(record).size()}, inspection);
  release(slots);
}

void Readbacks::fill_in(capture::Record& record, ByteView bytes, const Inspection& inspection) {
  auto& piece = std::get<capture::Readback>(record);
  if (inspection.inspect) inspection.inspect(piece, bytes);
  const std::vector<Hash> submitted = std::exchange(piece.chunks, hash_chunks(bytes));
  if (!submitted.empty() && submitted != piece.chunks) piece.changed = true;
  if (piece.output && bytes.size() <= kLargestTiny) piece.bytes = copy_of(bytes);
  if (!piece.output && std::ranges::all_of(piece.chunks, &Hash::is_zero)) piece.chunks.clear();
  if (!piece.output && !store(piece, bytes)) record = capture::Gap{journal_.stop_reason()};
}

void Readbacks::release(Slots slots) {
  const std::lock_guard lock{mutex_};
  queued_.erase(slots.serial);
  slots_.release(slots.first, slots.count);
  released_.notify_all();
}

}  // namespace reprise::interpose
