#pragma once

#include <memory>

#include "capture/format/seen_nan.hpp"
#include "capture/memory/memory_state.hpp"
#include "probe/probes.hpp"

namespace reprise::interpose {

// Follows the indices and truth values that a NaN has decided, through the log. Only the
// rows with a NaN count, so a batch's padding does not spoil the rest.
class Decisions {
 public:
  using Seen = std::shared_ptr<const capture::SeenNan>;

  // A launch has written those of `given` that are not floats, from an input with that count.
  void decide(std::span<const capture::Tensor> given, const capture::Tensor& input, probe::NanCount count,
              const Seen& seen);
  void clear(std::span<const capture::Tensor> given);
  void follow(const capture::Record& record, const capture::MemoryState& memory);

  bool is_empty() const { return ranges_.empty(); }
  // Null if no NaN has decided any of those bytes.
  Seen cause_of(std::uint64_t address, std::uint64_t size) const;

 private:
  struct Range {
    std::uint64_t start;
    std::uint64_t end;
    Seen seen;
  };

  static Range rows_of(const capture::Tensor& to, const capture::Tensor& from, const Range& range);
  void add(Range range);
  void clear(std::uint64_t address, std::uint64_t size);
  void copy(const capture::Call& call);
  void spread(std::span<const capture::Tensor> given);

  std::vector<Range> ranges_;
};

// Each with its own type, or else that of its block. Those that have neither are left out.
std::vector<capture::Tensor> typed_tensors(std::span<const capture::Tensor> given, const capture::MemoryState& memory);

}  // namespace reprise::interpose
