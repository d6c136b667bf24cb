#include "cli/record/spool_reader.hpp"

#include <csignal>

#include "base/log.hpp"
#include "base/quantity.hpp"
#include "base/thread.hpp"
#include "capture/read/selection.hpp"
#include "capture/write/log_copy.hpp"
#include "cli/record/program.hpp"
#include "cli/verbs/verbs.hpp"
#include "describe/flight_summary.hpp"
#include "replay/forward/forward.hpp"

namespace reprise::cli {
namespace {

using namespace std::chrono_literals;
using capture::Event;

}  // namespace

DraftCapture::DraftCapture(const fs::path& capture) : DraftFolder{capture} {
  fs::permissions(path(), fs::status(capture).permissions());  // a job's group may share it
  capture::create_or_join(path(), capture::new_manifest({}, {}));
}

SpoolReader::SpoolReader(fs::path capture, const options::RecordOptions& options)
    : capture_{std::move(capture)}, options_{options} {
  setenv(options::option_variable("spool").c_str(), fs::absolute(folder_.path()).c_str(), 1);
}

// Freeing a server's memory takes seconds, so it comes after the report, and on several threads.
SpoolReader::~SpoolReader() {
  stop();
  parallel_for(files_.size(), [&](std::size_t i) { const File closed = std::move(files_[i]); });
}

void SpoolReader::start() {
  thread_ = start_quiet_thread("reprise-spool", [this] {
    while (!poll_until(100ms, [this] { return is_stopping_.load(); })) look_at_processes(std::nullopt);
  });
}

void SpoolReader::stop() {
  is_stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

void SpoolReader::finish(int wait_status) {
  stop();
  look_at_processes(wait_status);
}

// Signals stay blocked, so that an interrupt leaves no drafts. While the program runs, they are its own.
void SpoolReader::show_progress(ProgressBar& bar, std::uint64_t done, std::uint64_t total) const {
  bar.update(done, total);
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  const timespec at_once{};
  if (is_stopping_ && sigtimedwait(&interrupt, nullptr, &at_once) > 0) fail("it was interrupted");
}

void SpoolReader::look_at_processes(std::optional<int> wait_status) {
  for (const std::uint32_t number : spool_.processes()) {
    const capture::ProcessFiles files{capture_, number};
    try {
      if (!look_at(number, wait_status)) continue;
    } catch (const std::exception& error) {
      tell_user(fmt::format("the checkpoint and the log of process {} cannot be kept: {}", number, error.what()));
    }
    try {
      nans_.erase(number);
      const fs::path folder = spool_.packs_of(number).folder();
      is_stopping_ ? void(fs::remove_all(folder)) : spool_.give_back(folder);
      if (is_present(capture::trigger_path(capture_))) File::try_create(files.trigger_mark());
    } catch (const std::exception& error) {
      log_debug("the spool of process {} stays: {}", number, error.what());
    }
  }
}

bool SpoolReader::look_at(std::uint32_t number, std::optional<int> wait_status) {
  const capture::ProcessFiles files{capture_, number};
  const auto is_alive = [&] { return capture::is_being_written(files); };
  if (without_room_.contains(number) && !wait_status) return false;
  if (is_alive() && !is_present(files.seal())) return answer_nans(number), false;
  // After a fault most programs end at once, which leaves the GPU free.
  const auto lives_on = [&] { return !poll_until(2s, [&] { return !is_alive(); }) || !wait_status; };
  // One that has ended is kept in case the program fails, but the oldest make way for new ones.
  constexpr std::size_t kSpareFiles = 256;
  const auto is_in_the_way = [&] { return spool_.free_files() < kSpareFiles; };
  const capture::Process part{capture_, number};
  capture::Watch watch = part.index().watch.value_or(capture::Watch{});
  if (spool_.segments_of(number).empty()) return true;
  try {
    if ((nans_.contains(number) || !spool_.nans_of(number).empty()) && conclude_nans(part, watch, lives_on()))
      return true;
  } catch (const Error& error) {
    if (!wait_status) return put_off(number, error), false;
    const bool is_sure =
        std::ranges::any_of(spool_.nans_of(number), [](const auto& one) { return one.second.is_sure; });
    watch.first_doubt = {fmt::format("a NaN was seen, and could not be replayed forward: {}", error.what())};
    watch.doubtful = 1;
    if (is_sure) std::tie(watch.caught, watch.summary) = std::pair{Event::nan, watch.first_doubt};
    if (!is_sure && watch.caught == Event::nan) watch.caught.reset();
    rewrite(part, watch);
  }
  if (!watch.caught && options_.waits_for(Event::error)) {
    if (!wait_status) return is_in_the_way();
    if (*wait_status != 0) watch.caught = Event::error;
  }
  if (!watch.caught) return true;

  const capture::Process log = open_segment(spool_.segments_of(number).back(), number);
  if (watch.summary.empty())
    watch.summary = {watch.caught == Event::error ? "the program ended " + ending_text(wait_status.value())
                                                  : describe::catch_headline(part)};
  if (watch.caught == Event::fault || watch.caught == Event::hang) {
    // It waits for another rank, and that one has the cause.
    if (const auto launch = capture::caught_launch(part); launch && launch->collective) return true;
    try {
      const std::vector<std::string> why = regenerate(part, log, lives_on());
      if (why.empty()) return true;
      watch.summary.insert(watch.summary.end(), why.begin(), why.end());
    } catch (const Error& error) {
      if (!wait_status) return put_off(number, error), false;
      watch.summary.push_back(fmt::format("it could not be replayed forward: {}", error.what()));
    }
  }
  try {
    keep_log(part, log, watch);
  } catch (const std::exception&) {
    std::ranges::for_each(watch.summary, [](const std::string& line) { tell_user(line); });
    // For these, the log is all that was asked for.
    if (!is_finding(*watch.caught)) File::try_create(files.failure_mark());
    throw;
  }
  return true;
}

void SpoolReader::put_off(std::uint32_t number, const Error& why) {
  if (without_room_.insert(number).second)
    tell_user(fmt::format("{}; the replay waits until the program has ended", why.what()));
}

replay::ReplayOptions SpoolReader::replay_options(const capture::Process& log) const {
  replay::ReplayOptions options;
  options.timeout = options_.timeout;
  options.worker_executable = own_executable();
  options.device = log.contexts().empty() ? 0 : log.contexts().rbegin()->second.device;
  return options;
}

replay::ForwardJob SpoolReader::forward_job(bool is_alive) const {
  return {.only_reached = true, .max_size = options_.max_size, .room_patience_ms = is_alive ? 1000 : 10'000};
}

std::vector<capture::Process> SpoolReader::open_segments(std::uint32_t number) const {
  std::vector<capture::Process> segments;
  for (const fs::path& folder : spool_.segments_of(number)) segments.push_back(open_segment(folder, number));
  return segments;
}

capture::Process SpoolReader::open_segment(const fs::path& folder, std::uint32_t number) const {
  const capture::ProcessFiles packs = spool_.packs_of(number);
  const capture::ProcessFiles files{folder, number};
  for (std::size_t pack = 0; is_present(packs.pack(pack)); ++pack)
    if (!is_present(files.pack(pack))) fs::create_symlink(packs.pack(pack), files.pack(pack));
  capture::Process log{files.folder().parent_path(), number};
  if (log.damage()) throw capture::Damage{*log.damage()};
  return log;
}

// Only the replay tells which node of a graph fails, and by then that node's inputs are gone. So it may run twice.
std::vector<std::string> SpoolReader::regenerate(const capture::Process& part, const capture::Process& log,
                                                 bool is_alive) const {
  const auto interval = log.index().failed_interval;
  if (!interval) return {"it cannot be replayed, since the log ends before it"};
  const auto caught = capture::caught_launch(part);
  std::optional<std::uint64_t> suspect;
  if (caught && caught->opaque.empty()) suspect = caught->number;
  replay::ReplayOptions options = replay_options(log);
  tell_user(fmt::format("replaying process {} forward from its last checkpoint", part.number()));
  for (int runs = 0; runs < 3; ++runs) {
    const DraftCapture draft{capture_};
    replay::ForwardJob job = forward_job(is_alive);
    job.intervals = {*interval};
    job.watch = part.index().watch;
    if (suspect) {
      options.ranges = {fmt::format("{}:{}", part.number(), *suspect)};
      job.regenerate_into = copy_of(bytes_of(draft.path().native()));
    }
    results::ReplayResult result;
    ProgressBar bar{"replaying"};
    replay::run_intervals(log, options, std::move(job),
                          std::bind_front(&SpoolReader::show_progress, this, std::ref(bar)), result);
    if (const results::ReplayedInterval& replayed = result.intervals.at(0); result.launches.empty()) {
      if (!replayed.outlived_failure) return {"a forward replay did not get there: " + replayed.reason};
      return {"a forward replay did not bring it again: " + replayed.reason,
              "a replay runs one launch at a time, which may hide a race; for the launch's own inputs, record with "
              "--state full"};
    }
    if (std::exchange(suspect, result.launches[0].number) == result.launches[0].number)
      return replace(part, draft.path()), std::vector<std::string>{};
  }
  return {"another launch fails in each forward replay"};
}

void SpoolReader::rewrite(const capture::Process& part, const capture::Watch& watch) const {
  const DraftCapture draft{capture_};
  capture::ProcessWriter writer{draft.path(), part.info(), [](std::uint64_t) {}, capture::Rank{part.number(), {}, {}}};
  for (const auto& [id, kernel] : part.kernels()) writer.append(kernel);
  for (const capture::Note& note : part.notes()) writer.append(note);
  writer.append(capture::Count{part.index().seen, {}, watch});
  writer.seal(part.libraries());
  replace(part, draft.path());
}

void SpoolReader::keep_log(const capture::Process& part, const capture::Process& log, capture::Watch watch) const {
  std::vector<capture::ProcessFiles> segments;
  for (const fs::path& folder : spool_.segments_of(part.number())) segments.emplace_back(folder, part.number());
  const std::uint64_t room = options_.max_size.value_or(fs::space(capture_).available / 2);
  std::atomic<std::uint64_t> taken = 0;
  const auto admit = [&](std::uint64_t bytes) {
    if (taken.fetch_add(bytes) + bytes <= room) return bytes;
    if (options_.max_size) fail("they take more than --max-size {}; raise it", format_size(room));
    fail("they take more than {}, which is half of the free space; record elsewhere with -o, or give --max-size",
         format_size(room));
  };
  const DraftCapture draft{capture_};
  capture::ProcessWriter writer{draft.path(), log.info(), admit, capture::Rank{part.number(), {}, {}}};
  writer.limit_log([&](std::uint64_t bytes) { return admit(std::max(bytes, room >> 12)); });
  ProgressBar bar{"writing"};
  capture::copy_log(segments, log.chunks(), writer, std::bind_front(&SpoolReader::show_progress, this, std::ref(bar)));
  watch.watched = std::max(watch.watched, log.index().seen);
  writer.append(capture::Count{log.index().seen, {}, std::move(watch)});
  writer.seal(log.libraries());
  replace(part, draft.path());
}

void SpoolReader::replace(const capture::Process& part, const fs::path& draft) const {
  const capture::ProcessFiles made{draft, part.number()};
  fs::rename(part.files().folder(), draft / "replaced");
  fs::rename(made.folder(), part.files().folder());
  fs::rename(made.info(), part.files().info());
}

}  // namespace reprise::cli
