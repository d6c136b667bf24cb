#include "report/nan_report.hpp"

#include "base/quantity.hpp"
#include "report/common.hpp"

namespace reprise::report {
namespace {

std::string place_text(const diff::NonFinite& found) {
  return fmt::format("{}, element {} ({})",
                     found.argument ? fmt::format("argument {}", *found.argument) : found.allocation, found.element,
                     type_text(found.type.type, found.type.certainty));
}

std::string inputs_text(const diff::NonFinite& found) {
  if (!found.has_pointers) return "nothing says where its inputs are, so they were not searched";
  if (!found.earlier) return "its inputs held none, as far as they were searched";
  return fmt::format("{} was there already, {} past where argument {} points; {}", found.earlier->value,
                     counted(found.earlier->offset, "byte"), found.earlier->argument,
                     found.earlier->is_in_output  ? "that is its output, which it may not have read"
                     : found.earlier->offset == 0 ? "it may have read that"
                                                  : "it may have read that, or its input may end sooner");
}

Json found_json(const std::optional<diff::NonFinite>& found) {
  if (!found) return {};
  Json object = KernelNames{}.identify(found->id, found->symbol);
  object.update({{"ranges", found->ranges},
                 {"argument", encode(found->argument)},
                 {"allocation", found->allocation},
                 {"dtype", name_of(found->type.type)},
                 {"certainty", name_of(found->type.certainty)},
                 {"element", found->element},
                 {"value", found->value},
                 {"count", found->count},
                 {"tainted_argument", found->earlier ? Json(found->earlier->argument) : Json{}}});
  return object;
}

}  // namespace

Lines nonfinite_lines(const diff::NonFinite& found) {
  return {fmt::format("{}: it wrote {}{}", place_text(found), found.value,
                      found.count > 1 ? fmt::format(", and {} more", found.count - 1) : ""),
          inputs_text(found)};
}

Lines doubt_lines(const diff::NonFinite& found) {
  diff::Rule rule = diff::rule_for(found.symbol, found.argument);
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

void print_nan_search(const diff::NanSearch& search) {
  if (const auto& found = search.first) {
    print_line(fmt::format("first NaN or Inf  {} {}", to_string(found->id), short_name(found->symbol)));
    print_indented(range_lines(found->ranges));
    print_indented(nonfinite_lines(*found));
  } else if (search.searched == 0) {
    print_line(search.without_bytes == 0 ? "Nothing was searched: no recorded launch is selected."
                                         : "Nothing was searched: that takes launches recorded with --state full.");
  } else {
    print_line(fmt::format("No NaN or +Inf was written in {}{}.", counted(search.searched - search.doubtful, "launch"),
                           search.doubtful != 0 ? fmt::format(" of {}", search.searched) : ""));
  }
  if (const auto& doubt = search.first_doubt) {
    print_line(
        fmt::format("Not settled: {}. The first is in process {}:", doubts_text(search.doubtful), doubt->id.process));
    print_indented(doubt_lines(*doubt));
  }
  if (search.fills != 0) print_line(fills_text(search.fills) + ".");
  if (const auto& mask = search.first_mask)
    print_line(fmt::format("The first -Inf, as masks hold, was written by {} {}: {}.", to_string(mask->id),
                           short_name(mask->symbol), place_text(*mask)));
  if (search.searched != 0 && search.without_bytes != 0)
    print_line(fmt::format("Not searched: {} without stored bytes.", counted(search.without_bytes, "launch")));
}

Json nan_search_json(const diff::NanSearch& search) {
  return {{"first_nan", found_json(search.first)},
          {"first_negative_inf", found_json(search.first_mask)},
          {"first_doubt", found_json(search.first_doubt)},
          {"summary",
           {{"searched", search.searched},
            {"not_searched", search.without_bytes},
            {"doubtful", search.doubtful},
            {"nan_fills", search.fills}}}};
}

}  // namespace reprise::report
