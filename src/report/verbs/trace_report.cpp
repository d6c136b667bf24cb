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
  if (seen.kind == copied) return "it reached the host" + where;
  if (seen.kind == untyped)
    return fmt::format("{} reached the host before launch {}{}", seen.is_sure ? "a NaN" : "bits that read as NaN",
                       seen.next_launch, where);
  if (seen.kind == decided) return fmt::format("it decided a result{}, and that reached the host", where);
  if (seen.kind == elsewhere) return "it went into a collective, and another rank saw a NaN";
  return fmt::format("before launch {}, it was in {}", seen.next_launch,
                     seen.kind == parameter ? "the model's parameters" : "a tensor that had been finite");
}

std::string start_text(const NanTrace& trace) {
  using enum NanTrace::Start;
  if (trace.start == copy) return "a copy or memset had put it there" + at_site(trace.source_origin);
  if (trace.start == collective)
    return "it came from another rank, through a collective" + at_site(trace.source_origin);
  return trace.start == allocation ? "that memory had held it since it was allocated"
                                   : "no launch that is left in the log was seen to write it";
}

describe::Lines trace_lines(const NanTrace& trace, const NanTrace::Step& blamed) {
  describe::Lines lines{fmt::format("{}: it {} nan{}", describe::place_text(blamed.place),
                                    blamed.is_lasting ? "left" : "wrote",
                                    blamed.nans > 1 ? fmt::format(", and {} more", blamed.nans - 1) : "")};
  const NanTrace::Step& first = trace.steps.at(0);
  if (&blamed != &first) {
    lines.push_back(fmt::format("nan was there already, from {}", step_text(first)));
  } else if (trace.start == NanTrace::Start::made) {
    lines.emplace_back("its inputs held no NaN");
  } else {
    lines.push_back("nan was there already, in " + named_place(trace.source));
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
