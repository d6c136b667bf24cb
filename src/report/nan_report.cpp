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
                 {"tainted_argument", encode(found->tainted_argument)}});
  return object;
}

}  // namespace

Lines nonfinite_lines(const diff::NonFinite& found) {
  return {fmt::format("{}: it wrote {}{}", place_text(found), found.value,
                      found.count > 1 ? fmt::format(", and {} more", found.count - 1) : ""),
          found.tainted_argument ? fmt::format("its inputs held a NaN or an infinity already, where argument {} points",
                                               *found.tainted_argument)
                                 : "its inputs held none, as far as they were read"};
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
    print_line(fmt::format("No NaN or +Inf was written in {}.", counted(search.searched, "launch")));
  }
  if (const auto& mask = search.first_mask)
    print_line(fmt::format("The first -Inf, as masks hold, was written by {} {}: {}.", to_string(mask->id),
                           short_name(mask->symbol), place_text(*mask)));
  if (search.searched != 0 && search.without_bytes != 0)
    print_line(fmt::format("Not searched: {} without stored bytes.", counted(search.without_bytes, "launch")));
}

Json nan_search_json(const diff::NanSearch& search) {
  return {{"first_nan", found_json(search.first)},
          {"first_negative_inf", found_json(search.first_mask)},
          {"summary", {{"searched", search.searched}, {"not_searched", search.without_bytes}}}};
}

}  // namespace reprise::report
