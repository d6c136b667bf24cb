// In a worker: goes to each launch that a question is about, and finds the answer by running it.

#include "check/failures.hpp"
#include "replay/check/trace_rig.hpp"

namespace reprise::replay {
namespace {

using QuestionKind = Question::Kind;

void answer_failure(TraceRig& rig, const checking::Ownership& ownership, bool is_hang, Answer& answer) {
  rig.tracer.set_slowdown(1);
  const std::optional<Tracer::Failure> failure = rig.tracer.find_failure(is_hang);
  if (!failure) return;
  const results::Work work = checking::work_of(rig.cursor.process().number(), rig.cursor);
  answer.finding = is_hang ? checking::hang_at(rig.cursor, work, failure->access, failure->awaited)
                           : checking::fault_at(rig.cursor, ownership, work, failure->access);
}

void answer_by_watching(TraceRig& rig, const checking::Observation& seen, const Question& question, Answer& answer) {
  if (!question.untried.empty()) answer.matters = rig.experimenter.poison(question.untried, {}).matters();
  if (question.kind == QuestionKind::inner_race) {
    const bool is_between_blocks = seen.between_blocks.contains(question.address);
    rig.experimenter.again([&] {
      const auto race =
          is_between_blocks ? rig.tracer.find_block_race(question.address) : rig.tracer.find_shared_race();
      if (race) std::tie(answer.access, answer.other) = std::tuple_cat(*race);
      answer.is_in_shared_memory = race && !is_between_blocks;
    });
  }
  if (!answer.access)
    rig.experimenter.again([&] { answer.access = rig.tracer.watch(question.address, question.is_write).access; });
}

}  // namespace

void answer_questions(TraceRig& rig, const TraceJob& job) {
  std::multimap<std::uint64_t, std::uint32_t> open;  // by launch
  for (std::uint32_t index = 0; index < job.questions.size(); ++index) open.emplace(job.questions[index].launch, index);
  checking::Ownership ownership{rig.cursor};
  const auto wants = [&](std::uint64_t first, std::uint64_t end) {
    return open.lower_bound(first) != open.lower_bound(end);
  };
  const auto visit = [&](const std::string& why_not) {
    rig.report_progress();
    bool has_run = !why_not.empty();
    std::optional<checking::Observation> seen;
    while (const auto entry = open.extract(rig.cursor.launch().number)) {
      if (!why_not.empty()) continue;
      const Question& question = job.questions[entry.mapped()];
      Answer answer{entry.mapped()};
      rig.player.finish();
      if (question.kind >= QuestionKind::fault) {
        answer_failure(rig, ownership, question.kind == QuestionKind::hang, answer);
        rig.send({.answer = std::move(answer)});
        throw LogPlayer::Stuck{rig.cursor.launch(), {}};
      }
      if (question.kind == QuestionKind::accesses) {
        answer.seen = rig.tracer.trace_alone();
        rig.experimenter.touch_all();
      } else if (question.kind == QuestionKind::writes) {
        answer.seen = rig.experimenter.observe(ownership.given().bytes, true);
      } else {
        if (!seen) seen = rig.experimenter.observe(ownership.given().bytes);
        answer_by_watching(rig, *seen, question, answer);
      }
      has_run = true;
      rig.send({.answer = std::move(answer)});
    }
    if (!has_run) rig.run_unobserved();
    return !open.empty();
  };
  rig.walk.run({[&](const capture::Record& record) { ownership.follow(record); }, wants, visit});
}

}  // namespace reprise::replay
