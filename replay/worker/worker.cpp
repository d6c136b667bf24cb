#include "replay/worker/worker.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "capture/read/selection.hpp"
#include "driver/cuda_device.hpp"
#include "replay/bench/bencher.hpp"
#include "replay/check/trace_rig.hpp"
#include "replay/forward/forward_replayer.hpp"
#include "replay/forward/intervals.hpp"
#include "replay/worker/whole_graph.hpp"

namespace reprise::replay {
namespace {

using Kind = Message::Kind;

// Each job after the first is another trial, of the same launch or a later one.
Kind run_trials(capture::Cursor& cursor, Replayer& replayer, const Gpu& gpu, Job job, Channel& channel) {
  for (bool has_launch = cursor.next();;) {
    while (has_launch && cursor.launch().number < job.first_launch) has_launch = cursor.next();
    cursor.narrow(job.trial.value().excerpt);
    const results::ReplayedLaunch result = replayer.replay({}, job.trial->runs_once);
    channel.send(to_line(Message{Kind::result, {}, result}));
    if (result.phase && gpu.has_failed()) return Kind::restart;
    channel.send(to_line(Message{Kind::finished}));
    const auto line = channel.receive();
    if (!line) return Kind::finished;
    job = parse_job(*line);
  }
}

std::uint64_t start_of(const capture::Process& process, const Job& job) {
  if (job.forward)
    return job.forward->intervals.empty() ? 0 : IntervalPlayer::start_of(process, job.forward->intervals[0]);
  if (process.info().state != capture::StateLevel::checkpoint) return job.first_launch;
  return IntervalPlayer::start_of(process, interval_of(process, job.first_launch));
}

Kind work(const capture::Process& process, const capture::Selection& selection, const Job& job, Channel& channel) {
  const auto send = [&](const Message& message) { channel.send(to_line(message)); };
  // Timing holds the stream back until the launch is queued, and a launch that blocked would wait for that. A check
  // has launches overlap.
  if (job.settings.bench || job.trace) unsetenv("CUDA_LAUNCH_BLOCKING");
  // The program has shown what its kernels print, and here each runs several times.
  if (job.trace) dup2(File{::open("/dev/null", O_WRONLY | O_CLOEXEC), "/dev/null"}.descriptor(), STDOUT_FILENO);
  const auto device = CudaDevice::open();
  const CUdevice ordinal = usable_gpu(*device, job.device);
  AddressSpace space{*device, ordinal, process.index().footprint};
  if (!space.has_everything() && !job.last_attempt) return Kind::addresses_taken;
  if (job.only_reserves) return Kind::finished;

  std::optional<Sanitizer> sanitizer;
  const std::string no_sanitizer = job.trace ? open_sanitizer(*job.trace, sanitizer) : "";
  const Gpu gpu{*device, ordinal};
  const Settings& settings = job.settings;
  const analysis::Rules rules{settings.rules};
  // A bench keeps each file apart.
  const NewCode new_code{settings.bench ? std::vector<std::string>{} : texts_of(settings.new_files),
                         texts_of(settings.nvrtc_options), process, selection, gpu.properties.architecture};
  capture::Cursor cursor{process, start_of(process, job)};
  ReplayContext context{gpu, space, cursor, job};
  Replayer replayer{context, settings, rules, send};
  std::optional<Bencher> bencher;
  if (settings.bench) bencher.emplace(context, settings, rules, selection, send);
  send({Kind::ready, fmt::format("{} (sm_{})", gpu.properties.name, gpu.properties.architecture)});
  if (job.forward) return ForwardReplayer{context, cursor, *job.forward, selection, rules, send}.run(), Kind::finished;
  if (job.trace) {
    TraceRig rig{context, space, cursor, job, sanitizer ? &*sanitizer : nullptr, no_sanitizer, send};
    run_trace_job(rig, job, selection, rules);
    return send({Kind::finished}), Kind::finished;  // a kernel may still be running, and would hold up the rest
  }
  if (job.trial) return run_trials(cursor, replayer, gpu, job, channel);

  while (cursor.next() && cursor.launch().number <= job.last_launch) {
    if (cursor.launch().context != job.context) continue;
    if (cursor.launch().number < job.first_launch || !selection.selects(process, cursor.launch())) continue;
    const std::string& symbol = process.kernel(cursor.launch()).symbol;
    const std::optional<NewCode::Match> for_graph = match_graph(new_code, cursor);
    const NewCode::Match* match = for_graph ? &*for_graph : new_code.find(cursor.kernel());
    const bool has_new_code = bencher ? bencher->has_new_code(cursor.kernel()) : match != nullptr;
    if (rules.ignores(symbol) || (!has_new_code && !settings.new_files.empty())) {
      send({rules.ignores(symbol) ? Kind::ignored : Kind::lacks_new_code, {}, skipped(process, cursor.launch(), {})});
      continue;
    }
    const results::ReplayedLaunch result =
        bencher ? bencher->bench()
                : replayer.replay({match, settings.grid, settings.block, settings.shared, &new_code});
    const bool is_ignored = result.verdict <= Verdict::close && rules.ignores_anything() &&
                            analysis::LaunchBuffers{cursor, rules}.wrote_only_ignored();
    send({is_ignored ? Kind::ignored : Kind::result, {}, result, context.memory.is_partial()});
    if (result.phase && gpu.has_failed()) return Kind::restart;
  }
  return Kind::finished;
}

}  // namespace

void run_worker(const std::string& capture, const capture::LaunchFilter& filter) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung kernel must not outlive the command
  Channel channel{kMessageDescriptor};
  Message last;
  try {
    const auto line = channel.receive();
    if (!line) return;
    const Job job = parse_job(*line);
    last = {work(capture::Process{capture, job.process}, {job.ranges, filter}, job, channel)};
  } catch (const Replayer::UnsafePattern&) {
    last = {Kind::restart};
  } catch (const capture::Damage& damage) {
    last = {Kind::damage, fmt::format("read: {}", damage.what())};
  } catch (const std::exception& error) {
    last = {Kind::error, error.what()};
  }
  channel.send(to_line(last));
}

}  // namespace reprise::replay
