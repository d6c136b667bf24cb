#include "report/verbs/trace_report.hpp"

#include "base/quantity.hpp"
#include "describe/origin_text.hpp"
#include "describe/tensor_text.hpp"

namespace reprise::report {
namespace {

using results::NanTrace;

std::string at_site(const capture::Origin& origin) {
  const std::string site = describe::site_text(origin);
  return site.empty() ? "" : (origin.site.python ? " at " : " ") + site;
}

std::string step_text(const NanTrace::Step& step) {
  const auto& line = step.origin.site.python;
  return fmt::format("launch {}, of {}{}", step.launch, short_name(step.symbol),
                     line ? fmt::format(" ({}:{})", line->file, line->line) : "");
}

std::string named_place(const analysis::TensorPlace& place) {
  return describe::place_text(place) + describe::allocated_text(place.tensor);
}

}  // namespace

std::string seen_text(const capture::SeenNan& seen, const capture::Process& log) {
  using enum capture::SeenNan::Kind;
  const capture::Site* site = log.labels().site(seen.site);
  const std::string where = at_site({{}, site != nullptr ? *site : capture::Site{}, seen.iteration});
  if (seen.kind == copied || (seen.kind == untyped && seen.is_sure)) return "the NaN reached the host" + where;
  if (seen.kind == untyped) return "bits that read as NaN reached the host" + where;
  if (seen.kind == decided) return fmt::format("the NaN decided a result{}, which reached the host", where);
  if (seen.kind == elsewhere) return "the NaN went into a collective, and another rank saw one";
  return fmt::format("a checkpoint found the NaN in {}",
                     seen.kind == parameter ? "a parameter" : "a tensor that had been finite");
}

std::string start_text(const NanTrace& trace) {
  using enum NanTrace::Start;
  if (trace.start == upload) return "that NaN came from the host" + at_site(trace.source_origin);
  if (trace.start == memset) return "a memset had stored that NaN" + at_site(trace.source_origin);
  if (trace.start == collective)
    return "that NaN came from another rank, through a collective" + at_site(trace.source_origin);
  return trace.start == allocation ? "that memory had held it since it was allocated"
                                   : "its origin is unknown: no launch that is left in the log was seen to write it";
}

describe::Lines trace_lines(const NanTrace& trace, const NanTrace::Step& blamed) {
  describe::Lines lines{fmt::format("{}: it wrote nan{}", describe::place_text(blamed.place),
                                    blamed.nans > 1 ? fmt::format("; that tensor then held {}", blamed.nans) : "")};
  const NanTrace::Step& first = trace.steps.at(0);
  const std::string given = blamed.is_in_new_rows
                                ? "it made that NaN, or else spread one from other rows: it was given one "
                                : "it was given a NaN ";
  if (&blamed != &first) {
    lines.push_back(given + "that came from " + step_text(first));
  } else if (trace.start == NanTrace::Start::made) {
    lines.push_back(
        "its inputs held no NaN" +
        (blamed.with_inf ? fmt::format(", but {} held an infinity", describe::tensor_text(*blamed.with_inf)) : ""));
  } else {
    lines.push_back(given + "in " + named_place(trace.source));
  }
  if (trace.start != NanTrace::Start::made) lines.push_back(start_text(trace));
  for (const NanTrace::Step& step : std::span{trace.steps}.subspan(&blamed - trace.steps.data() + 1))
    lines.push_back(fmt::format("then {}{} put it in {}{}",
                                step.left_out != 0 ? counted(step.left_out, "launch") + " passed it on, and " : "",
                                step_text(step), describe::place_text(step.place),
                                step.had_others ? ", or else a NaN from another of its inputs" : ""));
  return lines;
}

}  // namespace reprise::report
