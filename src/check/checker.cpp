#include "check/checker.hpp"

#include "capture/read/cursor.hpp"

namespace reprise::checking {
namespace {

// The host has the bytes, or is done with them, when such a call returns.
bool makes_host_wait(const capture::Call& copy, const capture::MemoryState& memory) {
  if (copy.value || copy.name.find(' ') != std::string::npos) return false;
  const capture::Allocation* to = memory.holding(copy.address.value_or(0));
  const capture::Allocation* from = memory.holding(copy.source.value_or(0));
  const auto is_on_host = [](const capture::Allocation* one) { return one == nullptr || is_host_writable(one->kind); };
  return copy.name.find("Async") == std::string::npos ? is_on_host(to) || is_on_host(from)
                                                      : copy.address && to == nullptr;
}

}  // namespace

Checker::Checker(std::uint32_t process, const capture::LaunchMemory& scene, const analysis::Rules& rules,
                 Coverage coverage, results::CheckResult& result)
    : process_{process}, scene_{scene}, coverage_{coverage}, result_{result}, findings_{result, rules} {}

void Checker::follow(const capture::Record& record) {
  const ByteSet fresh = ownership_.follow(record);
  if (const auto* allocation = std::get_if<capture::Allocation>(&record);
      allocation != nullptr && !capture::is_part(allocation->id)) {
    const ByteSet bytes = ByteSet::of_range(allocation->address, allocation->size);
    races_.forget(bytes);
    unwritten_.overwrite(bytes);
    if (const auto work = ordered_allocations_.extract(allocation->address))
      races_.add(work.mapped(), {.writes = bytes});
  }
  suspects_.overwrite(fresh);
  if (coverage_.has_all_writes) unwritten_.allocate(fresh);
  if (const auto* call = std::get_if<capture::Call>(&record)) add_call(*call);
  if (const auto* input = std::get_if<capture::Readback>(&record); input != nullptr && input->changed) {
    // That of a graph's copy comes before it, and is of its source.
    if (const auto* holder = scene_.memory().holding(input->address);
        holder != nullptr && is_host_writable(holder->kind))
      changed_sources_.push_back(input->address);
    for (auto& [thread, upload] : last_uploads_)
      if (upload && input->address - upload->address.value() < upload->size.value())
        add_changed_source(*std::exchange(upload, std::nullopt), input->address);
  }
  if (const auto* launch = std::get_if<capture::Launch>(&record); launch != nullptr && launch->graph)
    first_launches_.emplace(launch->graph->graph, launch->number);
}

void Checker::add_call(const capture::Call& call) {
  races_.add_call(call);
  if (capture::begins_capture(call.name, call.result)) ++captures_[call.thread];
  // A capture in relaxed mode may be ended by another thread.
  if (capture::ends_capture(call.name, call.result) && !captures_.empty())
    if (const auto open = captures_.contains(call.thread) ? captures_.find(call.thread) : captures_.begin();
        --open->second == 0)
      captures_.erase(open);
  if (call.result != 0 || !call.stream) return;
  if (call.size && (is_copy(call) || call.name.starts_with("cuMemcpy"))) add_copy(call);
  if (call.address && (call.name.starts_with("cuMemAllocAsync") || call.name.starts_with("cuMemAllocFromPoolAsync")))
    ordered_allocations_[*call.address] = work_of(process_, scene_.labels(), call);
  if (const auto* freed =
          call.name.starts_with("cuMemFreeAsync") ? ownership_.freed_at(call.address.value_or(0)) : nullptr) {
    Work work = work_of(process_, scene_.labels(), call);
    work.launch = freed->next_launch;
    check_order(work, {.writes = freed->region.bytes()}, {}, nullptr);
  }
}

void Checker::add_copy(const capture::Call& copy) {
  const Work work = work_of(process_, scene_.labels(), copy);
  const Accesses accesses = accesses_of(copy, scene_.memory());
  // The GPU or a host function may rightly fill a pinned source between the submission and the copy.
  const capture::Allocation* source = scene_.memory().holding(copy.source.value_or(0));
  const bool is_settled = source != nullptr && is_host_writable(source->kind) && !races_.may_be_writing(accesses.reads);
  last_uploads_[copy.thread] = is_settled && !accesses.writes.empty() ? std::optional{copy} : std::nullopt;
  if (std::erase_if(changed_sources_, [&](std::uint64_t at) { return accesses.reads.contains(at); }) != 0 && is_settled)
    add_changed_source(copy, copy.address.value_or(0));

  if (work.graph) first_launches_.emplace(work.graph->graph, work.launch);
  for (const bool is_write : {true, false}) {
    const ByteSet& bytes = is_write ? accesses.writes : accesses.reads;
    const auto given = bytes.empty() ? std::nullopt : ownership_.given_to_copy(bytes.first());
    if (const ByteSet outside = given ? bytes - given->bytes : ByteSet{}; !outside.empty())
      findings_.add(stray_access(scene_, *given, work, outside, is_write));
  }
  check_order(work, accesses, {}, nullptr);
  if (makes_host_wait(copy, scene_.memory())) races_.wait_for(work.stream);
  unwritten_.add_copy(work, copy, accesses);
  use_suspects(work, accesses);
  // Libraries upload their constants whenever they first need them.
  if (source != nullptr && !is_host_writable(source->kind)) note_escape(work, copy.thread, accesses);
  follow_drift(accesses, false);
}

void Checker::add_changed_source(const capture::Call& copy, std::uint64_t address) {
  Finding finding{FindingKind::race, {work_of(process_, scene_.labels(), copy), {{copy.source.value(), false}}}};
  const std::optional<Region> source = region_at(scene_, copy.source.value(), false);
  finding.details.push_back(
      fmt::format("the host changed its source, {}, after the call had returned and before the copy was made",
                  source ? source->text() : "pinned memory"));
  if (const std::optional<Region> to = region_at(scene_, address, false)) {
    finding.place = to->place_at(address);
    finding.details.push_back(fmt::format("so the later values went to {}", to->text()));
  }
  finding.details.emplace_back("wait for the copy, as with an event, before you write to its source again");
  findings_.add(std::move(finding));
}

// Returns the bytes that it read outside its memory.
ByteSet Checker::check_bounds(const Work& work, const Observation& seen, Experiments& experiments) {
  Ownership::Given given = ownership_.given();
  const ByteSet outside = outside_of(scene_, ownership_, given, seen, experiments);
  if (const ByteSet writes = outside & seen.accesses.writes; !writes.empty())
    findings_.add(stray_access(scene_, given, work, writes, true));
  ByteSet reads = outside - seen.accesses.writes;
  if (reads.empty()) return reads;
  Finding finding = stray_access(scene_, given, work, reads, false);
  if (findings_.count_if_known(finding)) return reads;
  if (reads.overlaps(seen.wild) || experiments.poison(reads, {}).matters()) {
    findings_.add(std::move(finding));
  } else {
    ++result_.harmless;
  }
  return reads;
}

void Checker::add_launch(const Observation& seen, Experiments& experiments) {
  const Work work = work_of(process_, scene_);
  Accesses accesses = seen.accesses;
  accesses.reads -= check_bounds(work, seen, experiments);
  if (may_start_early(scene_.launch()))
    for (const RaceFinder::Earlier* before : races_.still_running_at(work))
      check_overlap(work, accesses, *before, experiments);
  check_order(work, accesses, {seen.releases_dependents, may_start_early(scene_.launch()) && !seen.waits_first},
              &experiments);
  unwritten_.add_launch(work, accesses, seen.variation > Variation::rounding ? nullptr : &experiments);
  if (!seen.incomplete.empty()) unwritten_.overwrite(ownership_.given().bytes);
  use_suspects(work, accesses);
  note_escape(work, scene_.launch().thread, accesses);
  note_variation(work, seen);
  // Atomics may have come in another order when it was recorded.
  follow_drift(accesses, seen.variation != Variation::none || !accesses.atomics.empty() || !seen.has_reads);
}

void Checker::add_unknown_launch() {
  const ByteSet given = ownership_.given().bytes;
  unwritten_.overwrite(given);
  suspects_.overwrite(given);
  races_.add(work_of(process_, scene_), {});
}

void Checker::note_escape(const Work& work, std::optional<std::uint32_t> thread, const Accesses& accesses) {
  if (work.graph || !captures_.contains(thread)) return;
  for (const bool is_write : {true, false})
    if (const ByteSet bytes = is_write ? accesses.writes : accesses.reads - accesses.writes; !bytes.empty())
      suspects_.add({{FindingKind::escaped_capture, {work, {{bytes.first(), is_write}}}}, bytes});
}

void Checker::note_variation(const Work& work, const Observation& seen) {
  if (seen.variation <= Variation::rounding || seen.varying.empty()) return;

  const bool is_by_order = !seen.between_blocks.empty();
  const std::uint64_t address = (is_by_order ? seen.between_blocks : seen.varying).first();
  Finding finding{FindingKind::nondeterministic, {work, {{address, true}}}};
  const Region region = region_at(scene_, address).value_or(Region{.label = "memory"});
  finding.place = region.place_at(address);
  finding.details.push_back(
      is_by_order
          ? fmt::format("its result depends on the order of its blocks: one writes {}, and another uses it",
                        region.text_at(address))
          : fmt::format("runs on the same inputs differ by more than rounding, first in {}", region.text_at(address)));
  if (!seen.accesses.atomics.empty())
    finding.details.emplace_back("it uses atomics, so this may be only an order that it is free to choose");
  finding.is_undecided = seen.variation == Variation::unclear;
  // A library's workspace is a block without a type.
  const auto is_result = [](const Region& one) { return !one.tensor || one.type; };
  const bool varies_in_result = std::ranges::any_of(regions_of(scene_, seen.varying), is_result);
  // A race counts even if nothing reads its result.
  if (is_by_order && varies_in_result) return findings_.add(std::move(finding));
  suspects_.add({std::move(finding), seen.varying, varies_in_result});
}

void Checker::use_suspects(const Work& work, const Accesses& accesses) {
  for (SuspectBytes::Entry& entry : suspects_.entries()) {
    Finding& finding = entry.finding;
    const bool was_written = finding.side.access.value().is_write;
    const ByteSet read = entry.bytes & (was_written ? accesses.reads : accesses.writes);
    if (read.empty()) continue;
    if (finding.kind == FindingKind::escaped_capture) {
      // A graph that had run before is not the one that was being captured.
      if (!work.graph || first_launches_.at(work.graph->graph) < finding.side.work.launch) continue;
      const Region region = region_at(scene_, read.first()).value_or(Region{.label = "memory"});
      finding.side.access = {read.first(), was_written};
      finding.other = {work, {{read.first(), !was_written}}};
      finding.place = region.place_at(read.first());
      finding.details = {
          fmt::format(
              "it went to stream {} while its thread was capturing another, so it ran once, and is not in the graph",
              finding.side.work.stream),
          was_written ? fmt::format("each run of the graph reads what it wrote then, in {}", region.text())
                      : fmt::format("so it read {} before the graph wrote that", region.text())};
    }
    was_written ? findings_.add(std::move(finding)) : void(escaped_readers_.try_emplace(finding.cause(), finding));
    entry.bytes = {};
  }
  suspects_.overwrite(accesses.writes);
}

void Checker::follow_drift(const Accesses& accesses, bool varies) {
  if (varies || drifting_.overlaps(accesses.reads)) {
    drifting_ |= accesses.writes;
  } else {
    drifting_ -= accesses.writes;
  }
}

bool Checker::has_open_questions(std::uint64_t launch) {
  const auto is_earlier = [&](const SuspectBytes::Entry& entry) { return entry.finding.side.work.launch < launch; };
  return races_.has_work_before(launch) || std::ranges::any_of(suspects_.entries(), is_earlier) ||
         std::ranges::any_of(unwritten_.results().entries(), is_earlier);
}

void Checker::finish(bool is_at_end) {
  for (SuspectBytes::Entry& entry : suspects_.entries())
    if (entry.counts_if_left) findings_.add(std::move(entry.finding));
  for (auto& [cause, finding] : escaped_readers_)
    if (!findings_.has(finding)) findings_.add(std::move(finding));
  unwritten_.finish(is_at_end);
  if (races_.has_missed_some())
    result_.add_warning("races among more than 256 streams, or with work that was more than 16,384 launches behind");
}

}  // namespace reprise::checking
