#pragma once

#include "analysis/tensors.hpp"
#include "capture/read/origin.hpp"

namespace reprise::results {

// The way of a NaN through one interval of a forward replay.
struct NanTrace {
  // A launch that left it in a tensor.
  struct Step {
    std::uint64_t launch = 0;
    std::string symbol{};
    capture::Origin origin{};
    analysis::TensorPlace place{};  // of the first NaN there
    std::uint64_t nans = 0;
    bool is_lasting = false;      // the tensor was there before the launch
    bool is_blamed = false;       // the selection has it, and it does more than store what the host chose
    bool is_ignored = false;      // by the rules
    bool had_others = false;      // it was also given NaNs of another origin
    bool is_in_new_rows = false;  // the NaNs that it was given lay in other rows
    std::optional<analysis::KnownTensor> with_inf{};  // an input that held an infinity
    std::uint64_t left_out = 0;                       // steps between the one before and this
    REPRISE_FIELDS(launch, symbol, origin, place, nans, is_lasting, is_blamed, is_ignored, had_others, is_in_new_rows,
                   with_inf, left_out)
  };
  enum class Start {
    made,     // by the first step
    earlier,  // it was in `source` as the interval began
    upload,
    memset,
    collective,
    allocation,  // new memory held it
  };

  Start start = Start::made;
  analysis::TensorPlace source{};   // unless it was made: where the first step found it
  capture::Origin source_origin{};  // of that copy or collective
  std::vector<Step> steps{};
  bool was_copied = false;  // on the GPU
  REPRISE_FIELDS(start, source, source_origin, steps, was_copied)
};

constexpr std::array<std::string_view, 6> enum_names(NanTrace::Start /*unused*/) {
  return {"made", "earlier", "upload", "memset", "collective", "allocation"};
}

}  // namespace reprise::results
