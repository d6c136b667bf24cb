#include "describe/differences.hpp"

#include "base/quantity.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::describe {
namespace {

using diff::Difference;
using diff::Standing;

constexpr std::size_t kMostBuffers = 8;
constexpr std::size_t kMostBuffersInBrief = 4;

std::string argument_text(const Difference& difference) {
  return difference.argument ? fmt::format(" (argument {})", *difference.argument) : "";
}

const numeric::ValueDifference* typed_values(const Difference& difference) {
  return difference.values && difference.values->certainty != numeric::Certainty::unknown ? &*difference.values
                                                                                          : nullptr;
}

std::string first_difference_text(const Difference& difference, Sides sides) {
  const std::uint64_t offset = difference.argument_offset.value_or(difference.offset);
  if (const auto* values = typed_values(difference); values != nullptr &&
                                                     values->certainty == numeric::Certainty::tensor &&
                                                     difference.place && difference.place->index)
    return fmt::format("{}{}: {} {}, {} {}", place_text(*difference.place), argument_text(difference), sides[0],
                       values->expected, sides[1], values->actual);
  if (const auto* values = typed_values(difference))
    return fmt::format("{}, element {} ({}): {} {}, {} {}", buffer_text(difference), values->element,
                       type_text(values->dtype, values->certainty), sides[0], values->expected, sides[1],
                       values->actual);
  if (difference.expected.empty())
    return fmt::format("{}, from byte {}: other hashes for {}", buffer_text(difference), offset,
                       format_size(difference.count));
  return fmt::format("{}, from byte {}, of unknown type: {} {}, {} {}", buffer_text(difference), offset, sides[0],
                     to_hex(difference.expected), sides[1], to_hex(difference.actual));
}

std::string count_text(const Difference& difference) {
  const auto* values = typed_values(difference);
  const std::uint64_t count = values ? values->count : difference.count;
  return counted(count, values ? "element" : "byte") + (count == 1 ? " differs" : " differ");
}

std::string amount_text(const Difference& difference) {
  std::string text = count_text(difference);
  const auto* values = typed_values(difference);
  if (values == nullptr) return text;
  const std::uint64_t count = values->count;
  if (values->beyond_tolerance != 0 && values->beyond_tolerance < count)
    text += fmt::format(" ({} beyond the tolerance)", values->beyond_tolerance);
  if (!values->histogram.empty() && is_floating(values->dtype))
    text += fmt::format(", by {}{}", count == 1 ? "" : "up to ",
                        error_text(values->max_abs, values->max_rel, values->max_ulp));
  if (!is_floating(values->dtype)) text += fmt::format(", by {}{}", count == 1 ? "" : "up to ", values->max_ulp);
  if (values->new_nan != 0) text += fmt::format("; {} new NaN", values->new_nan);
  if (values->new_inf != 0) text += fmt::format("; {} new Inf", values->new_inf);
  return text;
}

std::string_view standing_text(Standing standing) {
  return standing == Standing::ignored ? "; a rule ignores it"
         : standing == Standing::close ? "; within the tolerance"
         : standing == Standing::noise ? "; accepted as noise"
                                       : "";
}

template <class Describe>
Lines first_few(const std::vector<Difference>& differences, std::size_t most, const Describe& describe) {
  Lines lines;
  for (const Difference& difference : std::span{differences}.first(std::min(most, differences.size())))
    extend(lines, describe(difference));
  if (differences.size() > most)
    lines.push_back(fmt::format("and {}", counted(differences.size() - most, "more buffer")));
  return lines;
}

}  // namespace

std::string type_text(numeric::ElementType type, numeric::Certainty certainty) {
  constexpr std::array kSources{"as given",
                                "from its tensor",
                                "from the signature",
                                "guessed from the kernel's name",
                                "guessed from the values",
                                "since the type is unknown"};
  return fmt::format("{}, {}", name_of(type), kSources.at(static_cast<std::size_t>(certainty)));
}

std::string buffer_text(const Difference& difference) {
  if (difference.place) return tensor_text(difference.place->tensor) + argument_text(difference);
  if (!difference.argument) return analysis::allocation_label(difference.allocation, difference.kind, difference.name);
  return fmt::format("argument {}{}", *difference.argument,
                     difference.member ? fmt::format("'s pointer at byte {}", *difference.member) : "");
}

std::string error_text(double absolute, double relative, std::uint64_t ulp) {
  // No relative error is measured from 0.
  return fmt::format("{:.3g} absolute, {}{} ULP", absolute,
                     relative == 0 && absolute != 0 ? "" : fmt::format("{:.3g} relative, ", relative), ulp);
}

Lines difference_lines(const std::vector<Difference>& differences, Sides sides, bool in_detail) {
  return first_few(differences, in_detail ? kMostBuffers : kMostBuffersInBrief, [&](const Difference& difference) {
    Lines lines{first_difference_text(difference, sides)};
    if (!difference.expected.empty()) lines.push_back("    " + amount_text(difference));
    lines.back() += standing_text(difference.standing);
    return lines;
  });
}

Lines change_lines(const std::vector<Difference>& changes) {
  return first_few(changes, kMostBuffers, [](const Difference& change) {
    return Lines{first_difference_text(change, {"before", "after"}) +
                 (change.expected.empty() ? "" : "; " + count_text(change))};
  });
}

Json differences_json(const std::vector<Difference>& differences) {
  Json list = Json::array();
  for (const Difference& difference : differences) {
    Json object{{"argument", nullptr}, {"argument_offset", nullptr}};
    object.update(encode(difference));
    object.erase("place");
    object.update(place_json(difference.place));
    if (difference.values) object["values"]["histogram"] = difference.values->histogram;
    list.push_back(std::move(object));
  }
  return list;
}

Lines rule_lines(const std::vector<std::string>& rules) {
  Lines lines;
  for (const std::string& rule : rules) lines.push_back("    " + rule);
  if (!rules.empty())
    lines.insert(lines.begin(), R"(if that is right, add this to the "rules" of a file for --rules:)");
  return lines;
}

}  // namespace reprise::describe
