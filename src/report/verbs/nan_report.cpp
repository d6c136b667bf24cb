#include "report/verbs/nan_report.hpp"

#include "base/quantity.hpp"
#include "describe/nonfinite_text.hpp"
#include "describe/tensor_text.hpp"
#include "report/text.hpp"

namespace reprise::report {
namespace {

Json found_json(const std::optional<analysis::NonFinite>& found) {
  if (!found) return {};
  Json object = KernelNames{}.identify(found->id, found->symbol);
  object.update(origin_json(found->origin));
  object.update(place_json(found->place));
  object.update({{"argument", encode(found->argument)},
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

void print_nan_search(const analysis::NanSearch& search) {
  if (const auto& found = search.first) {
    print_line(fmt::format("first NaN or Inf  {} {}", to_string(found->id), short_name(found->symbol)));
    print_indented(origin_lines(found->origin));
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

Json nan_search_json(const analysis::NanSearch& search) {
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
