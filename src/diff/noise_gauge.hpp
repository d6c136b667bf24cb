#pragma once

#include <array>

#include "numeric/type_guess.hpp"

namespace reprise::diff {

// A result may lie this many times further from a good one than good ones lie from each other.
inline constexpr int kAllowedMultiple = 8;

// Tells whether one buffer's recording lies within the spread of its replays. Everything is measured from the first
// replay, the reference.
//
// A buffer whose type is only guessed may hold several, so it is read as each float type. The widest under which the
// replays differ only by rounding gives the measure. If none does, the measure is the number of bytes that differ.
class NoiseGauge {
 public:
  enum class Finding {
    rounding,  // the recording is within the spread, which is the size of float rounding
    large,     // the recording is within the spread, which is larger than that
    beyond,    // the spread does not explain the recording
  };

  explicit NoiseGauge(const numeric::TypeGuess& guess = {}) : guess_{guess} {}

  // `address` is that of the first byte, and says how elements are aligned.
  void add_recording(std::uint64_t address, ByteView reference, ByteView recorded);
  void add_replay(std::uint64_t address, ByteView reference, ByteView replayed);
  void end_replay();

  bool varies() const { return most_bytes_ != 0; }
  Finding finding() const;

 private:
  static constexpr std::size_t kTypes = 4;

  // Over the elements that differ from the reference.
  struct Distance {
    double largest = 0;
    double scale = 0;
    std::uint64_t elements = 0;
    std::uint64_t coarse_elements = 0;  // these differ in their upper half, and not by a carry
    double growth = 0;                  // the sum of their changes away from zero
    double squares = 0;
  };
  struct Distances {
    std::array<Distance, kTypes> by_type{};
    std::uint64_t bytes = 0;
  };

  static void measure(Distances& distances, std::uint64_t address, ByteView reference, ByteView other);
  bool is_rounding(std::size_t type) const;
  bool is_biased(std::size_t type) const;

  numeric::TypeGuess guess_;
  std::array<double, kTypes> most_growth_{};
  Distances recording_;
  Distances replays_;  // `bytes` and `growth` are of the replay in progress
  std::uint64_t most_bytes_ = 0;
};

}  // namespace reprise::diff
