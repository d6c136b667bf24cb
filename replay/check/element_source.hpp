#pragma once

// Which inputs one element of a launch's result depends on, by experiment.

#include "replay/check/trace_rig.hpp"

namespace reprise::replay {

struct Element {
  std::uint64_t address = 0;
  std::optional<numeric::ElementType> type{};

  std::uint64_t size() const { return type ? size_of(*type) : sizeof(float); }
  ByteSet bytes() const { return ByteSet::of_range(address, size()); }
};

struct ElementInput {
  Element element;
  std::string text;     // its value, and where it lies
  bool is_nan = false;  // and so is the result, because of it
  Bytes value{};
  bool is_on_host = false;  // so the host may have written it
};

// Of the cursor's launch, which has been observed.
class ElementSources {
 public:
  ElementSources(TraceRig& rig, const analysis::Rules& rules) : rig_{rig}, rules_{rules} {}

  // With the type that a rule, its tensor or the kernel's signature gives it.
  Element element_at(std::uint64_t address) const;
  // What memory holds there now.
  Bytes value_of(const Element& element) const;
  // The first NaN in those bytes, as they are now.
  std::optional<Element> first_nan(const ByteSet& bytes) const;

  // One element of each input that it depends on. If it is a NaN, only one that is a NaN too, or else those of its
  // other inputs. `near` is what its block read, which is tried first.
  std::vector<ElementInput> inputs_of(const Element& element, const ByteSet& near, const ByteSet& reads);
  bool is_nan(const Element& element) const;
  // Without a value, it has the one from before the launch.
  ElementInput describe(const Element& input, Bytes value = {}) const;

 private:
  ByteSet nans_in(const ByteSet& bytes, std::optional<numeric::ElementType> type, bool is_before,
                  bool only_first) const;
  std::optional<ElementInput> nan_input(const Element& element, const ByteSet& reads);
  std::optional<ElementInput> input_in(const Element& element, const ByteSet& bytes);

  TraceRig& rig_;
  const analysis::Rules& rules_;
};

std::string element_value_text(const Element& element, ByteView bytes);

}  // namespace reprise::replay
