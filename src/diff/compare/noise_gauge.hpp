#pragma once

#include <array>

#include "diff/compare/element_ranges.hpp"
#include "numeric/type_guess.hpp"

namespace reprise::diff {

// A result may lie this many times further from a good one than good ones lie from each other.
inline constexpr int kAllowedMultiple = 8;
// And an element that never varied, this many ULP of its own value.
inline constexpr unsigned kFewUlp = 4;

// Learns how one buffer varies among good runs, and tells whether that explains another result. Everything is measured
// from the first good run, the reference.
//
// A buffer whose type is only guessed may hold several, so it is read as each float type. The widest under which the
// good runs differ only by rounding gives the measure. If none does, the measure is the number of bytes that differ.
class NoiseGauge {
 public:
  enum class Finding {
    rounding,  // the result is within the spread, which is the size of float rounding
    large,     // the result is within the spread, which is larger than that
    beyond,    // the spread does not explain the result
  };
  // A part of a run that differs from the reference.
  struct Part {
    std::uint64_t address;
    ByteView reference;
    ByteView bytes;
  };
  using Run = std::vector<Part>;
  struct Judgement {
    Finding finding = Finding::rounding;
    // The addresses of elements far outside their own spread. Cancellation makes a few in a noisy buffer, but other
    // ones each time.
    std::vector<std::uint64_t> outliers{};
  };

  explicit NoiseGauge(const numeric::TypeGuess& guess = {});

  void add_good(const Run& run);
  // Its values are good ones too, but it says nothing of how much runs vary.
  void add_recording(const Run& run);

  // Other code than that of the good runs must also leave about as many elements alone as they do.
  Judgement judge(const Run& result, bool is_other_code) const;
  bool varies() const { return most_bytes_ != 0; }
  bool varies_no_more_than(const NoiseGauge& other) const;

  static constexpr std::size_t kTypes = 4;  // f64, f32, f16 and bf16
  // Over the elements that differ from the reference.
  struct Distance {
    double largest = 0;
    double scale = 0;
    std::uint64_t elements = 0;
    std::uint64_t coarse_elements = 0;  // these differ in their upper half, and not by a carry
    double growth = 0;                  // of 16-bit types: the sum of their changes away from zero
    double squares = 0;
  };
  struct Distances {
    std::array<Distance, kTypes> by_type{};
    std::uint64_t bytes = 0;
  };

  // For a good run that was measured elsewhere. It serves only the next two.
  void add_measured(const Distances& distances);
  // The type under which the good runs differ only by rounding.
  std::optional<std::size_t> rounding_type() const;
  // The largest change that counts as rounding, relative to the value.
  static double most_noise(std::size_t type);

 private:
  bool may_be(std::size_t type) const;
  Distances measure(const Run& run) const;
  bool is_rounding(std::size_t type) const;
  bool is_near(std::size_t type, const Distance& result) const;
  Judgement judge_elements(std::size_t type, const Run& result, std::uint64_t varying, bool is_other_code) const;

  numeric::TypeGuess guess_;
  std::array<Distance, kTypes> most_{};  // each figure from the good run that has the largest
  std::uint64_t most_bytes_ = 0;
  std::map<unsigned, ElementRanges> ranges_;  // by width
};

}  // namespace reprise::diff
