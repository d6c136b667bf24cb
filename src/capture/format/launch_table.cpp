#include "capture/format/launch_table.hpp"

#include <algorithm>

namespace reprise::capture {
namespace {

constexpr std::uint64_t kRowsInBlock = 1024;

std::uint32_t check_of(const LaunchRow& row) {
  return static_cast<std::uint32_t>(checksum(object_bytes(row).subspan(sizeof row.check)));
}

[[noreturn]] void damaged(const Process& process, std::uint64_t row) {
  fail<Damage>("{} is damaged in row {}; copy the capture again, or delete {} to do without it",
               process.files().launch_table().string(), row, process.files().seal().string());
}

}  // namespace

LaunchRow row_of(const Launch& launch, std::uint64_t line) {
  const GraphPlace place = launch.graph.value_or(GraphPlace{});
  LaunchRow row{0,
                0,
                launch.number,
                line,
                launch.kernel,
                launch.context,
                launch.stream,
                launch.shared,
                launch.grid,
                launch.block,
                place.graph,
                place.node.value_or(0),
                place.launch};
  if (launch.before) row.flags |= LaunchRow::kHasBefore;
  if (launch.after) row.flags |= LaunchRow::kHasAfter;
  if (place.node) row.flags |= LaunchRow::kIsNode;
  if (!launch.skip_reason.empty() || !launch.opaque.empty() || launch.overlapped || !launch.ranges.empty() ||
      launch.caught || launch.site || launch.iteration)
    row.flags |= LaunchRow::kHasMore;
  row.check = check_of(row);
  return row;
}

// A row's own check holds wherever the row lies, and for a row of zeros. But the table has a row for each launch, so if
// their lines rise, each is in its place.
void check_row_order(const Process& process, const File& table) {
  const std::uint64_t count = process.index().recorded;
  std::uint64_t last_line = 0;
  std::vector<LaunchRow> block(std::min(kRowsInBlock, count));
  for (std::uint64_t index = 0; index < count; ++index) {
    if (index % kRowsInBlock == 0) table.read_some(index * sizeof(LaunchRow), std::as_writable_bytes(std::span{block}));
    const LaunchRow& row = block[index % kRowsInBlock];
    const bool is_in_place = index == 0 ? !hash_bytes(object_bytes(row)).is_zero() : row.line > last_line;
    if (!is_in_place || row.line >= process.index().journal_size) damaged(process, index);
    last_line = row.line;
  }
}

LaunchList::LaunchList(const Process& process, std::uint64_t first_launch)
    : process_{process}, journal_{process.journal(first_launch)}, table_{process.launch_table()} {
  if (!table_) return;
  for (std::uint64_t end = process.index().recorded; first_launch != 0 && next_row_ < end;) {
    const std::uint64_t middle = (next_row_ + end) / 2;
    if (row(middle).number < first_launch) {
      next_row_ = middle + 1;
    } else {
      end = middle;
    }
  }
}

LaunchRow LaunchList::row(std::uint64_t index) {
  if (index - block_start_ >= block_.size() / sizeof(LaunchRow)) {
    block_ = table_->read(index * sizeof(LaunchRow),
                          std::min(kRowsInBlock, process_.index().recorded - index) * sizeof(LaunchRow));
    block_start_ = index;
  }
  const auto found = load<LaunchRow>(block_, (index - block_start_) * sizeof(LaunchRow));
  if (found.check != check_of(found)) damaged(process_, index);
  return found;
}

bool LaunchList::next_in_journal() {
  while (auto record = journal_.next()) {
    if (auto* launch = std::get_if<Launch>(&*record)) {
      launch_ = std::move(*launch);
      return true;
    }
  }
  return false;
}

void LaunchList::read_line_of(const LaunchRow& brief) {
  journal_.seek(brief.line);
  if (!next_in_journal() || launch_.number != brief.number) damaged(process_, next_row_ - 1);
}

const Launch& LaunchList::whole_launch() {
  if (table_) read_line_of(row(next_row_ - 1));
  return launch_;
}

bool LaunchList::next() {
  if (!table_) return next_in_journal();
  if (next_row_ == process_.index().recorded) return false;
  const LaunchRow brief = row(next_row_++);
  if (brief.flags & LaunchRow::kHasMore) {
    read_line_of(brief);
    return true;
  }
  launch_ = {};
  std::tie(launch_.number, launch_.kernel, launch_.context, launch_.stream, launch_.shared, launch_.grid,
           launch_.block) =
      std::tie(brief.number, brief.kernel, brief.context, brief.stream, brief.shared, brief.grid, brief.block);
  if (brief.flags & LaunchRow::kHasBefore) launch_.before = 0;
  if (brief.flags & LaunchRow::kHasAfter) launch_.after = 0;
  if (brief.flags & LaunchRow::kIsNode) launch_.graph = {brief.graph, brief.graph_launch, brief.node};
  return true;
}

void LaunchList::check_next(const Launch& launch, std::uint64_t line) {
  if (!table_) return;
  if (next_row_ == process_.index().recorded ||
      !std::ranges::equal(object_bytes(row(next_row_)), object_bytes(row_of(launch, line))))
    fail<Damage>("{} does not agree with row {} of {}; copy or record the capture again",
                 process_.files().journal().string(), next_row_, table_->path().string());
  ++next_row_;
}

void LaunchList::check_end() const {
  if (table_ && next_row_ != process_.index().recorded) damaged(process_, next_row_);
}

}  // namespace reprise::capture
