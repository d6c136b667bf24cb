#include "replay/check/check.hpp"

#include "base/log.hpp"
#include "check/findings.hpp"
#include "replay/supervisor/job_runner.hpp"
#include "replay/trace/sanitizer.hpp"

namespace reprise::replay {
namespace {

using results::FindingKind;

Job trace_job(const capture::Process& process, const ReplayOptions& options) {
  Job job{.process = process.number(), .ranges = {}, .last_launch = UINT64_MAX - 1, .device = options.device};
  job.settings.rules = options.settings.rules;
  TraceJob& trace = job.trace.emplace();
  trace.sanitizer = copy_of(bytes_of(find_sanitizer(options.worker_executable).value_or("").native()));
  if (options.timeout) trace.timeout_ms = options.timeout->count();
  return job;
}

// An experiment that faults ends its worker. The next one starts again, and knows how that experiment ends.
void run_traced(const capture::Process& process, Job job, const ReplayOptions& options, const Progress& progress,
                const std::function<void(Traced)>& take, std::string* gpu = nullptr) {
  constexpr std::size_t kMostFatal = 32;
  TraceJob& trace = job.trace.value();
  const fs::path accesses_file{text_of(trace.accesses_file)};
  const std::uint64_t accesses_size = accesses_file.empty() ? 0 : fs::file_size(accesses_file);
  const std::uint64_t total = std::min(job.last_launch + 1, process.index().seen);
  for (std::size_t known = 0;; known = trace.fatal.size()) {
    JobRunner{{options.worker_executable, process.files().folder().parent_path(), options.filter}, {}}.run(
        job, [&](Message message) {
          if (message.kind == Message::Kind::ready && gpu != nullptr) *gpu = message.text;
          if (message.kind == Message::Kind::progress && progress) progress(std::min(message.reached, total), total);
          if (message.traced)
            message.traced->fatal ? trace.fatal.push_back(*message.traced->fatal) : take(std::move(*message.traced));
        });
    if (trace.fatal.size() == known) return;
    if (known == kMostFatal)
      fail(
          "more than {} launches fault on other values in memory that they should not depend on; check launch {} alone",
          kMostFatal, trace.fatal[0].launch);
    if (!accesses_file.empty()) fs::resize_file(accesses_file, accesses_size);
  }
}

std::uint32_t context_of(const capture::Process& process, std::uint64_t launch) {
  std::uint32_t context = 0;
  capture::Selection{{fmt::format("{}:{}", process.number(), launch)}, {}}.each_launch(
      process, [&](const capture::Launch& one) { context = one.context; });
  return context;
}

std::optional<Question> question_about(const results::Finding& finding, const results::Side& side) {
  const std::uint64_t launch = side.work.launch;
  if (side.work.is_call) return std::nullopt;
  if (finding.kind >= FindingKind::fault)
    return {{finding.kind == FindingKind::hang ? Question::Kind::hang : Question::Kind::fault, launch}};
  if (!side.access) return std::nullopt;
  const auto kind = finding.kind == FindingKind::nondeterministic ? Question::Kind::inner_race : Question::Kind::access;
  return {
      {kind, launch, side.access->address, side.access->is_write, side.access->is_write ? ByteSet{} : finding.untried}};
}

void take_answer(results::Finding& finding, results::Side& side, const Answer& answer) {
  if (answer.finding) {
    std::ranges::copy(answer.finding->details, std::back_inserter(finding.details));
    std::tie(finding.kind, finding.place, side.access) =
        std::tie(answer.finding->kind, answer.finding->place, answer.finding->side.access);
  }
  if (answer.access) side.access = answer.access;
  if (answer.other) finding.other = {side.work, answer.other};
  if (answer.is_in_shared_memory) {
    finding.is_undecided = false;
    finding.details.emplace_back(
        "that store to shared memory and another warp's use of the same bytes have no barrier between them");
  }
}

// The threads and lines take a further replay, and so does a read that a later write races with.
void complete_findings(const capture::Process& process, const ReplayOptions& options, const Progress& progress,
                       results::CheckResult& result) {
  constexpr std::size_t kMostLocated = 256;
  std::vector<Question> questions;
  std::vector<std::pair<results::Finding*, results::Side*>> askers;
  for (results::Finding& finding : result.findings)
    for (results::Side* side : {&finding.side, finding.other ? &*finding.other : nullptr})
      if (auto question = side != nullptr ? question_about(finding, *side) : std::nullopt;
          question && (questions.size() < kMostLocated || !question->untried.empty()))
        questions.push_back(std::move(*question)), askers.emplace_back(&finding, side);
  const std::vector<std::optional<Answer>> answers =
      questions.empty() ? decltype(answers){} : ask(process, questions, options, progress);
  std::set<const results::Finding*> harmless;
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const auto [finding, side] = askers[i];
    const std::optional<Answer>& answer = answers[i];
    if (answer) take_answer(*finding, *side, *answer);
    if (answer && !questions[i].untried.empty() && !answer->matters) harmless.insert(finding);
  }

  const analysis::Rules rules{options.settings.rules};
  const std::vector<results::Finding> all = std::exchange(result.findings, {});
  checking::Findings findings{result, rules};
  for (const results::Finding& one : all) {
    results::Finding finding = one;
    finding.untried = {};
    if (harmless.contains(&one)) {
      ++result.harmless;
      // It stands for the occurrences that were too many to try.
      if (--finding.occurrences == 0) continue;
      finding.is_undecided = true;
      finding.details.emplace_back(
          "no result depended on that read where it was tried, but it comes too often to try each");
    }
    findings.add(std::move(finding));
  }
}

bool is_selected(const capture::Selection& selection, const results::Side& side) {
  const results::Work& work = side.work;
  const auto holds = [&](const capture::LaunchRange& range) {
    return range.holds(work.process, work.launch) || (work.is_call && range.holds(work.process, work.launch - 1));
  };
  return (selection.ranges().empty() || std::ranges::any_of(selection.ranges(), holds)) &&
         selection.matches(work.symbol, &work.origin.site);
}

void check_context(const capture::Process& process, std::uint32_t context, const CheckOptions& options,
                   const Progress& progress, results::CheckResult& total) {
  const capture::Selection selection{options.replay.ranges, options.replay.filter};
  Job job = trace_job(process, options.replay);
  job.context = context;
  job.ranges = options.replay.ranges;
  if (!job.ranges.empty()) job.last_launch = selection.span(process).value().last;
  job.trace.value().timeout_is_hang = options.timeout_is_hang;
  job.trace.value().accesses_file = copy_of(bytes_of(options.accesses_file.native()));
  results::CheckResult result;
  run_traced(
      process, job, options.replay, progress, [&](Traced traced) { result = std::move(traced.check.value()); },
      &total.gpu);
  std::erase_if(result.findings, [&](const results::Finding& one) {
    return !is_selected(selection, one.side) && !(one.other && is_selected(selection, *one.other));
  });
  complete_findings(process, options.replay, progress, result);

  total.checked += result.checked;
  total.harmless += result.harmless;
  total.excused += result.excused;
  for (const results::IncompleteLaunches& some : result.incomplete) total.add_incomplete(some);
  for (std::string& warning : result.warnings) total.add_warning(std::move(warning));
  const analysis::Rules none;
  checking::Findings findings{total, none};
  for (results::Finding& finding : result.findings) findings.add(std::move(finding));
}

void check_process(const capture::Process& process, const CheckOptions& options, const Progress& progress,
                   results::CheckResult& result) {
  std::set<std::uint32_t> contexts;
  std::uint64_t launches = 0;
  results::Work last;
  const bool is_forward = process.info().state == capture::StateLevel::checkpoint;
  capture::Selection{options.replay.ranges, options.replay.filter}.each_launch(
      process, [&](const capture::Launch& launch) {
        contexts.insert(is_forward ? 0 : launch.context);
        last = {process.number(), launch.number, process.kernel(launch).symbol};
        ++launches;
      });
  const auto accounted = [&] {
    std::uint64_t count = result.checked;
    for (const results::IncompleteLaunches& some : result.incomplete) count += some.launches;
    return count;
  };
  result.launches += launches;
  if (!stores_bytes(process.info().state)) {
    if (launches != 0)
      result.add_incomplete({fmt::format("--state {} keeps no memory; run the program under 'reprise check'",
                                         name_of(process.info().state)),
                             last, launches});
    return;
  }
  if (contexts.size() > 1) result.add_warning("races between contexts");
  for (const std::uint32_t context : contexts) check_context(process, context, options, progress, result);
  if (accounted() < result.launches)
    result.add_incomplete({"an earlier launch had failed", last, result.launches - accounted()});
}

std::vector<Question> questions_for(const std::vector<std::uint64_t>& launches, Question::Kind kind) {
  std::vector<Question> questions;
  questions.reserve(launches.size());
  for (const std::uint64_t launch : launches) questions.push_back({kind, launch});
  return questions;
}

std::vector<std::optional<Answer>> ask_if_possible(const capture::Process& process, std::vector<Question> questions,
                                                   const ReplayOptions& options) {
  try {
    if (!questions.empty() && stores_bytes(process.info().state) && find_sanitizer(options.worker_executable))
      return ask(process, std::move(questions), options);
  } catch (const Error& error) {
    log_debug("launches cannot be traced: {}", error.what());
  }
  return {};
}

}  // namespace

std::vector<std::optional<Answer>> ask(const capture::Process& process, std::vector<Question> questions,
                                       const ReplayOptions& options, const Progress& progress) {
  const auto [first, last] = std::ranges::minmax(questions, {}, &Question::launch);
  Job job = trace_job(process, options);
  job.context = context_of(process, first.launch);
  // A fault may be in a tensor that was freed long before.
  const bool has_fault = std::ranges::count(questions, Question::Kind::fault, &Question::kind) != 0;
  job.first_launch = has_fault ? 0 : first.launch;
  job.last_launch = last.launch;
  std::vector<std::optional<Answer>> answers(questions.size());
  job.trace.value().questions = std::move(questions);
  run_traced(process, job, options, progress,
             [&](Traced traced) { answers.at(traced.answer.value().question) = std::move(traced.answer); });
  return answers;
}

std::optional<results::Finding> locate_failure(const capture::Process& process, std::uint64_t launch, bool is_hang,
                                               const ReplayOptions& options) {
  const auto answers =
      ask_if_possible(process, {{is_hang ? Question::Kind::hang : Question::Kind::fault, launch}}, options);
  return answers.empty() ? std::nullopt : answers[0].value_or(Answer{}).finding;
}

void locate_failures(const capture::Capture& capture, const ReplayOptions& options, results::ReplayResult& result) {
  int left = 3;
  const Settings& settings = options.settings;
  if (!settings.new_files.empty() || settings.grid || settings.block || settings.shared || !options.tool.empty())
    return;
  for (results::ReplayedLaunch& launch : result.launches) {
    const bool is_hang = launch.verdict == Verdict::hang;
    // An assert names its own thread and line.
    if ((!is_hang && launch.verdict != Verdict::fault) || launch.reason.ends_with("CUDA_ERROR_ASSERT") || left-- <= 0)
      continue;
    const capture::Process& process = *capture.find(launch.process);
    if (const bool is_overrun = launch.fault[1] != 0; is_overrun) {
      for (const std::optional<Answer>& answer :
           ask_if_possible(process, {{Question::Kind::access, launch.number, launch.fault[0], true}}, options))
        launch.access = answer.value_or(Answer{}).access;
    } else if (const auto finding = locate_failure(process, launch.number, is_hang, options)) {
      std::tie(launch.access, launch.access_details) = std::tie(finding->side.access, finding->details);
    }
  }
}

std::map<std::uint64_t, checking::Accesses> exact_accesses(const capture::Process& process,
                                                           const std::vector<std::uint64_t>& launches,
                                                           const ReplayOptions& options) {
  std::vector<Question> questions = questions_for(launches, Question::Kind::accesses);
  std::map<std::uint64_t, checking::Accesses> accesses;
  for (std::optional<Answer>& answer : ask_if_possible(process, std::move(questions), options))
    if (answer && answer->seen && answer->seen->incomplete.empty())
      accesses.emplace(launches[answer->question], std::move(answer->seen->accesses));
  return accesses;
}

std::map<std::uint64_t, checking::Observation> observe_launches(const capture::Process& process,
                                                                const std::vector<std::uint64_t>& launches,
                                                                const ReplayOptions& options) {
  std::vector<Question> questions = questions_for(launches, Question::Kind::writes);
  std::map<std::uint64_t, checking::Observation> observed;
  for (std::optional<Answer>& answer : ask(process, std::move(questions), options, [](std::uint64_t, std::uint64_t) {}))
    if (answer && answer->seen && answer->seen->has_reads)
      observed.emplace(launches[answer->question], std::move(*answer->seen));
  return observed;
}

results::CheckResult check_capture(const capture::Capture& capture, const CheckOptions& options,
                                   const Progress& progress) {
  results::CheckResult result{.damage = capture.damage()};
  if (result.damage) return result;
  const capture::Selection selection{options.replay.ranges, options.replay.filter};
  selection.check_against(capture);
  if (selection.ranges().empty()) result.warnings = capture.omissions();
  try {
    for (const capture::Process& process : capture.processes()) check_process(process, options, progress, result);
  } catch (const capture::Damage& damage) {
    result.damage = damage.what();
  }
  // What goes wrong first is the likeliest cause of the rest. A race begins with its earlier side.
  std::ranges::stable_sort(result.findings, {}, [](const results::Finding& one) {
    const auto place = [](const results::Work& work) { return std::pair{work.launch, !work.is_call}; };
    const bool is_race = one.kind == FindingKind::race && one.other;
    return std::tuple{one.is_undecided, one.side.work.process,
                      std::min(place(one.side.work), place((is_race ? *one.other : one.side).work)), !is_race};
  });
  return result;
}

results::Chain trace_back(const capture::Process& process, const ElementQuery& query, const ReplayOptions& options,
                          const Progress& progress) {
  Job job = trace_job(process, options);
  job.context = context_of(process, query.launch);
  job.last_launch = query.launch;
  job.trace.value().query = query;
  results::Chain chain;
  const auto take = [&](Traced traced) { chain = std::move(traced.chain.value()); };
  run_traced(process, job, options, progress, take);
  job.trace.value().query.value().stops_before = true;
  if (chain.first_launch_fails) run_traced(process, job, options, progress, take);
  return chain;
}

}  // namespace reprise::replay
