#include "replay/trace/page_copies.hpp"

namespace reprise::replay {
namespace {

using trace::SpanWork;

constexpr unsigned kSpanThreads = 256;
static_assert(kPage == std::uint64_t{1} << trace::kPageShift && ByteSet::kLine == 1 << trace::kLineShift);

}  // namespace

ByteSet pages_of(const ByteSet& bytes) {
  ByteSet pages;
  for (const std::uint64_t page : bytes.units(kPage)) pages.add(page, kPage);
  return pages;
}

CUdeviceptr PageCopies::copy_of_page(std::uint64_t page) const {
  if (const auto found = copies_.find(page); found != copies_.end()) return found->second;
  if (base_ == nullptr) fail("memory at {:#x} was mapped without the check's knowledge", page);
  return base_->copy_of_page(page);
}

void PageCopies::add_spans(std::vector<trace::Span>& spans, const ByteSet& bytes, unsigned group,
                           bool has_copies) const {
  const std::vector<ByteSet::Step>& steps = bytes.steps();
  for (std::size_t i = 1; i < steps.size(); ++i) {
    const std::uint64_t end = steps[i].line * ByteSet::kLine;
    for (std::uint64_t at = steps[i - 1].line * ByteSet::kLine; steps[i - 1].mask != 0 && at < end;) {
      const std::uint64_t page = round_down(at, kPage);
      const std::uint64_t size = std::min(end, page + kPage) - at;
      spans.push_back({at, has_copies ? copy_of_page(page) + (at - page) : 0, steps[i - 1].mask,
                       static_cast<unsigned>(size / ByteSet::kLine), group});
      at += size;
    }
  }
}

void PageCopies::write(const ByteSet& bytes, SpanWork work, std::uint64_t word) {
  std::vector<trace::Span> spans;
  add_spans(spans, bytes, 0, work == SpanWork::save || work == SpanWork::restore);
  if (spans.empty()) return;
  memory_.launch(
      write_, spans.size() * trace::kPartsOfSpan, kSpanThreads,
      trace::SpanParameters{spans_.holding(spans), static_cast<unsigned>(spans.size()), work, word, nullptr, nullptr});
}

void PageCopies::save(const ByteSet& pages) {
  for (const std::uint64_t page : pages.units(kPage))
    if (!copies_.contains(page)) copies_.emplace(page, memory_.take_page());
  write(pages, SpanWork::save);
}

void PageCopies::drop(const ByteSet& pages) {
  for (const std::uint64_t page : pages.units(kPage))
    if (const auto copy = copies_.extract(page)) memory_.give_back(copy.mapped());
}

void PageCopies::restore(const ByteSet& bytes) { write(bytes, SpanWork::restore); }
void PageCopies::fill(const ByteSet& bytes, std::uint64_t word) { write(bytes, SpanWork::fill, word); }
void PageCopies::invert(const ByteSet& bytes) { write(bytes, SpanWork::invert); }

// With few blocks, which leaves the next launch room to start.
void PageCopies::restore_late(const ByteSet& bytes) {
  constexpr unsigned kBlocks = 8;
  if (write_late_ == nullptr)
    write_late_ = memory_.kernel("reprise_write_late", memory_.load(reprise_native_kernels_fatbin));
  std::vector<trace::Span> spans;
  add_spans(spans, bytes, 0, true);
  if (spans.empty()) return;
  memory_.launch(write_late_, kBlocks, kSpanThreads,
                 trace::SpanParameters{spans_.holding(spans), static_cast<unsigned>(spans.size()), SpanWork::restore, 0,
                                       nullptr, nullptr});
}

std::vector<trace::Group> PageCopies::compare(std::span<const ByteSet> sets, SpanWork work,
                                              std::vector<trace::Group> groups) {
  trace::Group of_bytes{};
  of_bytes.type = trace::kNoType;
  groups.resize(sets.size(), of_bytes);
  std::vector<trace::Span> spans;
  for (unsigned group = 0; group < sets.size(); ++group) add_spans(spans, sets[group], group, true);
  if (spans.empty()) return groups;
  trace::Group* on_gpu = groups_.holding(groups);
  memory_.launch(compare_, spans.size() * trace::kPartsOfSpan, kSpanThreads,
                 trace::SpanParameters{spans_.holding(spans), static_cast<unsigned>(spans.size()), work, 0, on_gpu,
                                       marks_.on_gpu()});
  memory_.download(std::as_writable_bytes(std::span{groups}), reinterpret_cast<CUdeviceptr>(on_gpu));
  return groups;
}

Bytes PageCopies::read(std::uint64_t address, std::uint64_t size) const {
  Bytes bytes(size);
  for (std::uint64_t at = address; at < address + size;) {
    const std::uint64_t page = round_down(at, kPage);
    const std::uint64_t part = std::min(address + size, page + kPage) - at;
    memory_.download(std::span{bytes}.subspan(at - address, part), copy_of_page(page) + (at - page));
    at += part;
  }
  return bytes;
}

}  // namespace reprise::replay
