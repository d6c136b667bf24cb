#include "replay/check/element_source.hpp"

#include "capture/memory/arguments.hpp"
#include "numeric/arithmetic.hpp"

namespace reprise::replay {
namespace {

using numeric::ElementType;

// Memory of no known type is taken for f32, but only the NaNs that arithmetic makes count there.
bool holds_nan(std::optional<ElementType> type, const std::byte* bytes) {
  const ElementType part = part_of(type.value_or(ElementType::f32));
  const std::uint64_t bits = bits_at(part, bytes);
  return is_floating(part) && (type ? std::isnan(numeric::value_of(part, bits)) : is_usual_nan(part, bits));
}

// It is a small, finite number in every type of float.
constexpr std::uint64_t kFiniteWord = 0x3c3c3c3c3c3c3c3c;

// The lowest whole elements of the set for which `matters` holds, if it does for all of them together.
std::uint64_t first_that_matters(ByteSet bytes, std::uint64_t size,
                                 const std::function<bool(const ByteSet&)>& matters) {
  for (std::uint64_t start = round_down(bytes.first(), size); bytes.end() - start > size;
       start = round_down(bytes.first(), size)) {
    const std::uint64_t half = std::max(size, round_down((bytes.end() - start) / 2, size));
    ByteSet lower = bytes & ByteSet::of_range(start, half);
    bytes = matters(lower) ? std::move(lower) : bytes - lower;
  }
  return round_down(bytes.first(), size);
}

}  // namespace

std::string element_value_text(const Element& element, ByteView bytes) {
  if (element.type) return value_text(*element.type, bytes.data());
  return fmt::format("{:#010x} ({} as f32)", load<std::uint32_t>(bytes), value_text(ElementType::f32, bytes.data()));
}

Element ElementSources::element_at(std::uint64_t address) const {
  const capture::Cursor& cursor = rig_.cursor;
  const std::optional<checking::Region> region = checking::region_at(cursor, address);
  Element element{address, region ? region->type : std::nullopt};
  if (const capture::Allocation* holder = cursor.memory().holding(address);
      holder != nullptr && !rules_.list().empty()) {
    const auto pointers = argument_pointers(cursor.kernel(), cursor.launch(), cursor.memory());
    const capture::ArgumentPointer* owner = owner_of(pointers, *holder, address - holder->address);
    const analysis::Policy policy =
        rules_.policy(cursor.kernel().symbol, owner != nullptr ? std::optional{owner->argument} : std::nullopt);
    if (policy.dtype && !(policy.is_dtype_for_all && element.type)) element.type = policy.dtype;
  }
  element.address = round_down(address, element.size());
  return element;
}

Bytes ElementSources::value_of(const Element& element) const {
  Bytes bytes(element.size());
  rig_.memory.download(bytes, element.address);
  return bytes;
}

bool ElementSources::is_nan(const Element& element) const { return holds_nan(element.type, value_of(element).data()); }

ByteSet ElementSources::nans_in(const ByteSet& bytes, std::optional<ElementType> type, bool is_before,
                                bool only_first) const {
  const std::uint64_t size = size_of(part_of(type.value_or(ElementType::f32)));
  ByteSet nans;
  if (type && !is_floating(*type)) return nans;
  for (const std::uint64_t page : bytes.units(kPage)) {
    const ByteSet own = bytes & ByteSet::of_range(page, kPage);
    const std::uint64_t start = round_down(own.first(), size);
    Bytes held(round_up(own.end(), size) - start);
    is_before ? void(held = rig_.experimenter.before(start, held.size())) : rig_.memory.download(held, start);
    for (std::uint64_t at = 0; at < held.size(); at += size)
      if (holds_nan(type, &held[at]) && own.contains(start + at)) nans.add(start + at, size);
    if (only_first && !nans.empty()) break;
  }
  return nans;
}

std::optional<Element> ElementSources::first_nan(const ByteSet& bytes) const {
  for (const checking::Region& region : checking::regions_of(rig_.cursor, bytes)) {
    const ByteSet own = bytes & region.bytes();
    if (const ByteSet nans = nans_in(own, element_at(own.first()).type, false, true); !nans.empty())
      return element_at(nans.first());
  }
  return std::nullopt;
}

ElementInput ElementSources::describe(const Element& input, Bytes value) const {
  const std::optional<checking::Region> region = checking::region_at(rig_.cursor, input.address);
  const capture::Allocation* holder = rig_.cursor.memory().holding(input.address);
  if (value.empty()) value = rig_.experimenter.before(input.address, input.size());
  return {input,
          fmt::format("{} in {}", element_value_text(input, value),
                      region ? region->text_at(input.address) : fmt::format("{:#x}", input.address)),
          false, value, holder != nullptr && is_shared(holder->kind)};
}

// With every NaN among its inputs made finite but a few, it is a NaN only if those few reach it.
std::optional<ElementInput> ElementSources::nan_input(const Element& element, const ByteSet& reads) {
  ByteSet nans;
  for (const checking::Region& region : checking::regions_of(rig_.cursor, reads))
    if (const ByteSet own = reads & region.bytes(); !own.empty())
      nans |= nans_in(own, element_at(own.first()).type, true, false);
  const auto stays_nan = [&](const ByteSet& kept) {
    const Bytes result = rig_.experimenter.result_with(nans - kept, kFiniteWord, element.address, element.size());
    return !result.empty() && holds_nan(element.type, result.data());
  };
  if (nans.empty() || stays_nan({})) return std::nullopt;
  for (const checking::Region& region : checking::regions_of(rig_.cursor, nans))
    if (const ByteSet own = nans & region.bytes(); !own.empty() && stays_nan(own))
      return describe(element_at(first_that_matters(own, element_at(own.first()).size(), stays_nan)));
  return describe(element_at(nans.first()));
}

// A float gets a NaN, or else a large value. An integer gets 0, or else 1, which are safe as indices.
std::optional<ElementInput> ElementSources::input_in(const Element& element, const ByteSet& bytes) {
  const Element first = element_at(bytes.first());
  const Bytes usual = rig_.experimenter.result_with({}, 0, element.address, element.size());
  const bool is_float = first.type && is_floating(*first.type);
  const std::uint64_t ones =
      ~std::uint64_t{0} / (~std::uint64_t{0} >> (64 - 8 * std::min<std::uint64_t>(first.size(), 8)));
  const std::uint64_t spreading = holds_nan(element.type, value_of(element).data()) ? kFiniteWord : ~std::uint64_t{0};
  for (const std::uint64_t word : {is_float ? spreading : 0, is_float ? 0x4747474747474747 : ones}) {
    const auto matters = [&](const ByteSet& changed) {
      const Bytes result = rig_.experimenter.result_with(changed, word, element.address, element.size());
      if (result.empty() || usual.empty()) return result.empty();
      // A sum by atomics varies a little by itself.
      constexpr std::uint64_t kRoundingSteps = 8;
      const ElementType type = part_of(element.type.value_or(ElementType::u32));
      const bool may_round = is_floating(type) && rig_.experimenter.may_round();
      return result != usual && (!may_round || steps_between(type, bits_at(type, result.data()),
                                                             bits_at(type, usual.data())) > kRoundingSteps);
    };
    if (matters(bytes)) return describe(element_at(first_that_matters(bytes, first.size(), matters)));
  }
  return std::nullopt;
}

std::vector<ElementInput> ElementSources::inputs_of(const Element& element, const ByteSet& near, const ByteSet& reads) {
  constexpr std::size_t kMostInputs = 8;
  const ByteSet known = reads & rig_.memory.mapped();
  if (is_nan(element))
    if (auto input = nan_input(element, known)) return input->is_nan = true, std::vector{*input};
  std::vector<ElementInput> inputs;
  for (const ByteSet& candidates : {near & known, known - near}) {
    for (const checking::Region& region : checking::regions_of(rig_.cursor, candidates))
      if (const ByteSet own = candidates & region.bytes(); !own.empty() && inputs.size() < kMostInputs)
        if (auto input = input_in(element, own)) inputs.push_back(std::move(*input));
    if (!inputs.empty()) break;
  }
  return inputs;
}

}  // namespace reprise::replay
