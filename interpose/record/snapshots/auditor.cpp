#include "record/snapshots/auditor.hpp"

namespace reprise::interpose {
namespace {

using namespace std::chrono_literals;
using Kind = AuditEntry::Kind;

constexpr int kShare = 64;  // audits take one part of the time in this many
constexpr auto kLeastCost = 50us;
constexpr double kLeastBytesPerSecond = 50e9;  // for a GPU that reports no memory clock
// Past this many between two launches, they are not worth their memory.
constexpr std::size_t kMostWrites = 1 << 20;

}  // namespace

Auditor::Auditor(Device& device, const Context& context, snapshot::Scanner& scanner, StreamOrder& order)
    : device_{device},
      scanner_{scanner},
      order_{order},
      own_stream_{&context, context.handle, create_stream(device), UINT32_MAX},
      entry_{context.record.id, has_neighbours_} {}

void Auditor::note_write(AddressSpan span) {
  if (entry_.lost_track) return;
  std::ranges::copy(scanner_.chunks_in(span.address, span.size), std::back_inserter(entry_.written));
  if (entry_.written.size() > kMostWrites) lose_track();
}

void Auditor::lose_track() {
  has_baseline_ = is_owed_ = false;
  entry_.lost_track = true;
  entry_.written.clear();
}

void Auditor::charge() {
  const double rate = std::max(static_cast<double>(own_stream_.context->gpu.bytes_per_second), kLeastBytesPerSecond);
  const std::chrono::duration<double> reading{static_cast<double>(scanner_.bytes_to_audit()) / rate};
  next_due_ = std::max(next_due_, Clock::now()) + std::chrono::ceil<Clock::duration>(kShare * (reading + kLeastCost));
  is_owed_ = false;
}

AuditEntry Auditor::take_entry(Kind kind, std::uint32_t snapshot) {
  entry_.kind = kind;
  entry_.snapshot = snapshot;
  return std::exchange(entry_, {entry_.context, has_neighbours_});
}

AuditEntry Auditor::before_launch(const Stream& stream) {
  Kind kind = Kind::none;
  if (*has_neighbours_) lose_track();
  if (!*has_neighbours_ && (is_owed_ || !has_baseline_) && Clock::now() >= next_due_) {
    kind = std::exchange(has_baseline_, true) ? Kind::full : Kind::baseline;
    charge();
  }
  is_owed_ = has_baseline_;
  return take_entry(kind, kind == Kind::none ? 0 : scanner_.audit(stream.handle, kind == Kind::baseline));
}

AuditEntry Auditor::run_pending(const capture::Allocation* about_to_go) {
  const bool covers_all = about_to_go == nullptr || Clock::now() >= next_due_;
  if (covers_all) charge();
  const ScopedContext scope{device_, own_stream_.scope};
  order_.before_audit(own_stream_);
  const std::uint32_t snapshot =
      scanner_.audit_known(own_stream_.handle, covers_all ? std::nullopt : std::optional{about_to_go->address});
  order_.after_audit(own_stream_, snapshot);
  return take_entry(covers_all ? Kind::closing : Kind::partial, snapshot);
}

}  // namespace reprise::interpose
