#include "record/flight/flight_recorder.hpp"

#include "base/quantity.hpp"
#include "describe/nonfinite_text.hpp"

namespace reprise::interpose {
namespace {

using capture::Event;

constexpr std::int64_t kMostUnclaimedChunks = 4096;

}  // namespace

FlightRecorder::FlightRecorder(capture::ProcessWriter& writer, const capture::ProcessInfo& info,
                               const options::RecordOptions& options, capture::ChunkWriter::Admit admit)
    : LaunchMemory{info},
      writer_{writer},
      options_{options},
      kinds_{options.waits_for(Event::nan), options.waits_for(Event::inf), options.waits_for(Event::inf)},
      rules_{options.rules.empty() ? std::vector<analysis::Rule>{} : analysis::read_rules(options.rules)},
      cache_{{[&writer](std::uint32_t number) {
                return File::create_nameless(writer.files().folder() / fmt::format("spool-{}", number));
              },
              std::move(admit)}},
      history_{cache_, options.keep} {
  write_count();
}

void FlightRecorder::store(std::vector<capture::Chunk> chunks, capture::Effort /*effort*/) {
  {
    std::unique_lock lock{pace_mutex_};
    pace_changed_.wait(lock, [&] { return !is_journal_busy_ || unclaimed_chunks_ < kMostUnclaimedChunks; });
    unclaimed_chunks_ += std::ssize(chunks);
  }
  for (const capture::Chunk& chunk : chunks)
    cache_.store(chunk, [&] {
      return options_.searches_each_launch() ? types_that_may_hold(kinds_, chunk.bytes) : numeric::TypeSet{};
    });
}

void FlightRecorder::done_with(const Snapshot& snapshot) {
  std::int64_t stored = 0;
  for (const Snapshot::Chunk& chunk : snapshot.chunks) {
    cache_.release(chunk.hash);
    stored += !chunk.hash.is_zero();
  }
  const std::lock_guard lock{pace_mutex_};
  unclaimed_chunks_ -= stored;
  if (unclaimed_chunks_ < kMostUnclaimedChunks) pace_changed_.notify_all();
}

void FlightRecorder::set_journal_busy(bool is_busy) {
  const std::lock_guard lock{pace_mutex_};
  is_journal_busy_ = is_busy;
  if (!is_busy) pace_changed_.notify_all();
}

std::uint64_t FlightRecorder::add_state(capture::StateChange change) {
  for (const capture::ChunkChange& chunk : change.chunks) cache_.hold(chunk.hash);
  states_.push_back(std::move(change));
  return states_.size() - 1;
}

void FlightRecorder::apply(const std::optional<capture::StateChange>& change) {
  if (!change) return;
  memory_.apply(change->chunks);
}

void FlightRecorder::add(const capture::Record& record, const LaunchMark& mark) {
  if (const auto* kernel = std::get_if<capture::Kernel>(&record)) kernels_[kernel->id] = *kernel;
  if (const auto* module = std::get_if<capture::Module>(&record)) {
    modules_[module->id] = *module;
    return;
  }
  labels_.follow(record);
  if (is_definition(record)) return writer_.append(record);
  if (const auto* count = std::get_if<capture::Count>(&record)) {
    count_ = {std::max(count_.seen, count->seen), count->audited, count_.watch};
    return;
  }
  memory_.follow(record);

  LaunchHistory::Entry entry{record, mark};
  if (!states_.empty()) entry.before = std::move(states_[0]);
  if (states_.size() > 1) entry.after = std::move(states_[1]);
  states_.clear();
  apply(entry.before);
  entry.launch() != nullptr ? add_launch(std::move(entry)) : history_.add(std::move(entry));
}

void FlightRecorder::add_launch(LaunchHistory::Entry entry) {
  capture::Launch& launch = *entry.launch();
  capture::Watch& watch = count_.watch.value();
  const bool has_memory = entry.after && launch.skip_reason.empty();
  const bool is_to_search =
      options_.searches_each_launch() && entry.mark.is_selected && !rules_.ignores(kernels_.at(launch.kernel).symbol);
  const bool is_searched = is_to_search && has_memory;
  if (is_searched) launch.caught = search(entry);
  const std::uint64_t watched_before = watch.watched;
  watch.watched +=
      entry.mark.word != nullptr || !watches_launches() || options_.uses_spool() ? entry.mark.launches : is_searched;
  watch.with_memory += has_memory;
  watch.searched += is_searched;
  if (options_.uses_spool() && options_.searches_values() && !launch.unselected) watch.searched += entry.mark.launches;
  watch.unsearched += is_to_search && !has_memory;
  count_.seen = std::max(count_.seen, launch.number + entry.mark.launches);
  // A process that is killed writes no last count. A count for every second would grow without bound.
  if (std::bit_width(watch.watched) > std::bit_width(watched_before)) write_count();

  apply(entry.after);
  const auto caught = launch.caught;
  const std::uint64_t number = launch.number;
  history_.add(std::move(entry));
  if (caught) write_capture(caught->event, number, number);
}

std::optional<capture::Catch> FlightRecorder::search(LaunchHistory::Entry& entry) {
  launch_ = *entry.launch();
  before_ = sorted({{}, entry.before.value().reached});
  after_ = sorted(entry.after.value());
  memory_.look_from(launch_.context);
  const auto found =
      analysis::find_nonfinite({*this, rules_}, kinds_, [&](Hash hash) { return cache_.suspect_types(hash); });
  if (!found) return std::nullopt;
  capture::Watch& watch = count_.watch.value();
  if (found->kind == analysis::NonFinite::Kind::fill) watch.nan_fills = watch.nan_fills.value_or(0) + 1;
  if (found->kind == analysis::NonFinite::Kind::doubt) {
    watch.doubtful = watch.doubtful.value_or(0) + 1;
    if (watch.first_doubt.empty()) watch.first_doubt = describe::doubt_lines(*found);
  }
  if (found->kind != analysis::NonFinite::Kind::finding) return std::nullopt;
  capture::Catch caught{found->is_nan ? Event::nan : Event::inf, describe::nonfinite_lines(*found)};
  if (watch.doubtful) caught.details.push_back("it may not be the first: " + watch.first_doubt.at(0));
  analysis::Rule rule = analysis::rule_for(found->symbol, found->argument);
  rule.ignore = true;
  caught.details.push_back("if that is meant, ignore it in --rules with " + rule_text(rule));
  return caught;
}

void FlightRecorder::raise(const FailureEvent& failure) {
  if (failure.event == Event::trigger || failure.event == Event::nan)
    return write_capture(failure.event, std::nullopt, 0);
  if (!options_.waits_for(failure.event)) {
    writer_.append(
        capture::Note{fmt::format("the watch ended at a fault, {}; --on fault would catch it", failure.error)});
    count_.watch->cut_short = is_over_ = true;
    return;
  }
  std::vector<LaunchHistory::Entry*> suspects = history_.running();
  std::erase_if(suspects, [&](LaunchHistory::Entry* entry) { return entry->launch()->context != failure.context; });
  // A kernel that has been running for long is more likely to be waiting than to fault.
  LaunchHistory::Entry* guilty = failure.event == Event::hang ? history_.find(failure.mark)
                                 : suspects.empty()           ? nullptr
                                                              : suspects.back();
  const std::string what = failure.event == Event::hang ? "it had run for " + format_duration(options_.timeout)
                                                        : "the GPU gave " + failure.error;
  if (guilty == nullptr) {
    writer_.append(capture::Note{"--on caught this outside the launches that it watched: " + what});
    return write_capture(failure.event, std::nullopt, 0);
  }

  if (options_.uses_spool())
    for (LaunchHistory::Entry* suspect : failure.event == Event::hang ? std::vector{guilty} : suspects)
      count_.watch->suspects.push_back({suspect->launch()->number, suspect->mark.launches});
  capture::Launch& launch = *guilty->launch();
  capture::Catch& caught = launch.caught.emplace(capture::Catch{failure.event, {what}});
  // It was given up when other work was let past it, but its inputs are whole.
  if (guilty->before && !guilty->after) std::tie(launch.skip_reason, launch.overlapped) = std::pair{"", std::nullopt};
  if (!launch.opaque.empty())
    caught.details.emplace_back("the graph ran whole, so this says nothing of any one of its nodes");
  std::uint64_t last = launch.number;
  for (LaunchHistory::Entry* other : suspects) {
    if (other == guilty) continue;
    last = std::max(last, other->launch()->number);
    caught.details.push_back(fmt::format("launch {}, of {}, was running too, and may be the cause",
                                         other->launch()->number,
                                         short_name(kernels_.at(other->launch()->kernel).symbol)));
  }
  write_capture(failure.event, launch.number, last);
}

void FlightRecorder::write_capture(Event event, std::optional<std::uint64_t> guilty, std::uint64_t last_suspect) {
  is_over_ = true;
  history_.close_at(guilty, last_suspect);
  std::map<std::uint32_t, const capture::Module*> used;
  history_.each_launch([&](capture::Launch& launch) {
    if (has_failed(launch) && !launch.caught) launch.skip_reason = "it had not ended when the capture was written";
    const auto module = modules_.find(kernels_.at(launch.kernel).module.value_or(UINT32_MAX));
    if (launch.before && module != modules_.end()) used[module->first] = &module->second;
  });
  std::vector<Hash> wanted = history_.chunks();
  for (const auto& [id, module] : used) wanted.insert(wanted.end(), module->chunks.begin(), module->chunks.end());
  if (info_.state == capture::StateLevel::full) cache_.empty_into(writer_.chunks(), std::move(wanted));
  for (const auto& [id, module] : used) writer_.append(*module);
  history_.write(writer_);
  count_.watch->caught = event;
}

void FlightRecorder::note_snapshots_stopped() {
  if ((!options_.searches_values() && watches_launches()) || count_.watch->cut_short) return;
  count_.watch->cut_short = true;
  write_count();
}

void FlightRecorder::finish(std::uint64_t seen) {
  count_.seen = seen;
  if (!is_over_ && history_.has_unfinished()) {
    writer_.append(
        capture::Note{"the program ended before all its launches had, so they were not watched to their end"});
    count_.watch->cut_short = true;
  }
  write_count();
  cache_.empty_into(writer_.chunks(), {});
}

void FlightRecorder::write_count() { writer_.append(count_); }

}  // namespace reprise::interpose
