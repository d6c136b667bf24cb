#include "describe/nonfinite_text.hpp"

#include "base/quantity.hpp"
#include "describe/tensor_text.hpp"
#include "describe/text.hpp"

namespace reprise::describe {
namespace {

std::string inputs_text(const analysis::NonFinite& found) {
  if (!found.has_pointers) return "nothing says where its inputs are, so they were not searched";
  if (!found.earlier)
    return found.are_inputs_whole ? "its inputs held no NaN or +Inf"
                                  : "its inputs held none, as far as they were searched";
  if (const auto& place = found.earlier->place)
    return fmt::format(
        "{} was there already, in {}{}", found.earlier->value, place_text(*place),
        found.earlier->is_in_output ? ", which it writes and may not have read" : allocated_text(place->tensor));
  return fmt::format("{} was there already, {} past where argument {} points; {}", found.earlier->value,
                     counted(found.earlier->offset, "byte"), found.earlier->argument,
                     found.earlier->is_in_output  ? "that is its output, which it may not have read"
                     : found.earlier->offset == 0 ? "it may have read that"
                                                  : "it may have read that, or its input may end sooner");
}

}  // namespace

std::string place_text(const analysis::NonFinite& found) {
  if (found.place && found.type.certainty == numeric::Certainty::tensor) return place_text(*found.place);
  return fmt::format("{}, element {} ({})",
                     found.argument ? fmt::format("argument {}", *found.argument) : found.allocation, found.element,
                     type_text(found.type.type, found.type.certainty));
}

Lines nonfinite_lines(const analysis::NonFinite& found) {
  return {fmt::format("{}: it wrote {}{}", place_text(found), found.value,
                      found.count > 1 ? fmt::format(", and {} more", found.count - 1) : ""),
          inputs_text(found)};
}

Lines doubt_lines(const analysis::NonFinite& found) {
  analysis::Rule rule = analysis::rule_for(found.symbol, found.argument);
  rule.dtype = found.type.type;
  return {fmt::format("launch {}, of {}, wrote what reads as {} in {}", found.id.number, short_name(found.symbol),
                      found.value, place_text(found)),
          "state that buffer's type in --rules, as in " + rule_text(rule)};
}

std::string doubts_text(std::uint64_t count) {
  return counted(count, "launch") + " wrote bits that are not finite as floats, where the type is in doubt";
}

std::string fills_text(std::uint64_t count) {
  return counted(count, "launch") + " of PyTorch's fill stored NaN on request, as for torch.empty, which is no finding";
}

}  // namespace reprise::describe
