#pragma once

// The NaNs and infinities that launches write.

#include "analysis/buffers.hpp"
#include "capture/read/origin.hpp"
#include "capture/read/selection.hpp"
#include "numeric/nonfinite.hpp"
#include "reprise/launch_id.hpp"

namespace reprise::analysis {

// A NaN or an infinity that lay at or after an argument's pointer before the launch.
struct EarlierValue {
  std::uint32_t argument = 0;
  std::uint64_t offset = 0;
  std::string value;
  bool is_in_output = false;
  std::optional<TensorPlace> place{};
  std::uint64_t address = 0;
};

// The first element of a buffer that a launch changed to NaN or an infinity.
struct NonFinite {
  enum class Kind {
    finding,
    doubt,  // the bits may as well be an integer's
    fill,   // PyTorch stores NaN on request, as in torch.empty when it is deterministic; what reads that is a finding
  };

  LaunchId id{};
  std::string symbol;
  capture::Origin origin;  // only find_first_nan gives it
  std::optional<std::uint32_t> argument;
  std::string allocation;
  numeric::TypeGuess type;
  std::uint64_t element = 0;
  std::string value;
  bool is_nan = false;
  std::uint64_t count = 0;
  Kind kind = Kind::doubt;
  bool has_pointers = false;  // else nothing says where its inputs are
  std::optional<EarlierValue> earlier{};
  std::optional<TensorPlace> place{};
  bool are_inputs_whole = false;    // all are tensors, and were searched to their ends
  capture::AddressRange written{};  // from the first one to the end of what changed in that buffer
};

// Gives the float types in which a chunk may hold what is looked for. It spares reading the others.
using ChunkFilter = std::function<numeric::TypeSet(Hash)>;

// In the first buffer that surely has any, or else the first that may. The launch must have bytes on both sides. It
// leaves the process of `id` at 0.
std::optional<NonFinite> find_nonfinite(const Buffers& buffers, numeric::NonFiniteKinds kinds,
                                        const ChunkFilter& filter = {});

// The same for each buffer that may have any.
std::vector<NonFinite> find_each_nonfinite(const Buffers& buffers, numeric::NonFiniteKinds kinds);

struct NanSearch {
  std::optional<NonFinite> first;       // NaN or +Inf, in the process where it comes after the fewest launches
  std::optional<NonFinite> first_mask;  // -Inf alone, which masks and maxima begin with
  std::optional<NonFinite> first_doubt;
  std::uint64_t doubtful = 0;
  std::uint64_t fills = 0;
  std::uint64_t searched = 0;
  std::uint64_t without_bytes = 0;
};

NanSearch find_first_nan(const capture::Capture& capture, const capture::Selection& selection, const Rules& rules,
                         const std::function<void()>& progress);

}  // namespace reprise::analysis
