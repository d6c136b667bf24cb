#pragma once

#include <unordered_map>

#include "replay/trace/access_marks.hpp"

namespace reprise::replay {

// The whole pages that have any of the bytes.
ByteSet pages_of(const ByteSet& bytes);

// What some pages held at one time, and the work between memory and those copies. All of it is only queued, unless it
// returns something.
class PageCopies {
 public:
  // A page that has no copy here has the one that it has in `base`.
  PageCopies(TraceMemory& memory, AccessMarks& marks, const PageCopies* base = nullptr)
      : memory_{memory}, marks_{marks}, base_{base} {}

  void save(const ByteSet& pages);
  void drop(const ByteSet& pages);
  void restore(const ByteSet& bytes);
  // The same by a launch that lets the next one start at once, and waits a while before it writes.
  void restore_late(const ByteSet& bytes);
  void fill(const ByteSet& bytes, std::uint64_t word);
  void invert(const ByteSet& bytes);
  // One group for each set of bytes. `work` is `measure`, or one of those that mark.
  std::vector<trace::Group> compare(std::span<const ByteSet> sets, trace::SpanWork work,
                                    std::vector<trace::Group> groups = {});
  // From the copies.
  Bytes read(std::uint64_t address, std::uint64_t size) const;

 private:
  CUdeviceptr copy_of_page(std::uint64_t page) const;
  void add_spans(std::vector<trace::Span>& spans, const ByteSet& bytes, unsigned group, bool has_copies) const;
  void write(const ByteSet& bytes, trace::SpanWork work, std::uint64_t word = 0);

  TraceMemory& memory_;
  AccessMarks& marks_;
  const PageCopies* base_;
  CUfunction write_ = memory_.kernel("reprise_write_spans");
  CUfunction compare_ = memory_.kernel("reprise_compare_spans");
  CUfunction write_late_ = nullptr;
  DeviceList spans_{memory_};
  DeviceList groups_{memory_};
  std::unordered_map<std::uint64_t, CUdeviceptr> copies_;
};

}  // namespace reprise::replay
