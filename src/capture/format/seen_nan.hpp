#pragma once

#include "capture/format/tensors.hpp"

namespace reprise::capture {

// A NaN that --on nan has noticed between checkpoints. The launcher finds its origin by a forward replay.
struct SeenNan {
  enum class Kind {
    copied,     // to the host
    decided,    // an operator such as argmax was given it, and the result went to the host
    parameter,  // of a model
    appeared,   // in tensors that were finite at the last checkpoint
    untyped,    // bytes that read as one went to the host
    elsewhere,  // another rank has seen one
    unchecked,  // something could not be searched
  };

  Kind kind = Kind::unchecked;
  std::uint64_t next_launch = 0;  // the tensors hold it before this one
  std::vector<Tensor> tensors{};
  std::optional<std::uint32_t> site{};  // of the copy or the decision
  std::optional<std::uint64_t> iteration{};
  bool is_sure = false;     // it is a float, and it matters
  bool has_scaler = false;  // the program expects its backward passes to overflow
  std::string why_unchecked{};
  REPRISE_FIELDS(kind, next_launch, tensors, site, iteration, is_sure, has_scaler, why_unchecked)
};

constexpr std::array<std::string_view, 7> enum_names(SeenNan::Kind /*unused*/) {
  return {"copied", "decided", "parameter", "appeared", "untyped", "elsewhere", "unchecked"};
}

}  // namespace reprise::capture
