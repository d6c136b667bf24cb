#include "base/quantity.hpp"
#include "cli/progress_bar.hpp"
#include "cli/replay_options.hpp"
#include "cli/verbs/verbs.hpp"
#include "library/checks.hpp"
#include "report/verbs/bench_report.hpp"

namespace reprise::cli {
namespace {

struct BenchRequest : ReplayRequest {
  Words blocks;
  Words grids;
  Words shared;
  std::string repeat;
  std::string budget;
  std::string slower_limit;
  bool cold = false;
};

replay::BenchSettings settings_of(const BenchRequest& request) {
  constexpr std::uint64_t kMostSamples = 100'000;
  constexpr std::size_t kMostVariants = 256;
  replay::BenchSettings settings;
  for (const std::string& text : request.blocks)
    settings.blocks.push_back(in_option("--block", parse_dimensions, text));
  for (const std::string& text : request.grids) settings.grids.push_back(in_option("--grid", parse_dimensions, text));
  for (const std::string& text : request.shared) settings.shared.push_back(in_option("--shared", parse_shared, text));
  std::size_t variants = 1;
  bool has_variants = false;
  for (const Words* values : {&request.new_files, &request.blocks, &request.grids, &request.shared}) {
    has_variants |= !values->empty();
    variants *= std::max<std::size_t>(values->size(), 1);
    if (variants > kMostVariants)
      fail("--with, --block, --grid and --shared combine to more than {} variants; give fewer values", kMostVariants);
  }
  if (!request.repeat.empty() && !request.budget.empty())
    fail("--repeat fixes the number of samples, which leaves nothing for --budget to limit; give one of them");
  if (!request.repeat.empty()) settings.samples = parse_repeat(request.repeat, kMostSamples);
  settings.budget_ms = in_option("--budget", parse_duration, request.budget.empty() ? "1s" : request.budget).count();
  settings.cold = request.cold;
  if (request.slower_limit.empty()) return settings;
  if (!has_variants) fail("--fail-if-slower needs something to compare; add --with, --block, --grid or --shared");
  if (settings.samples && *settings.samples < numeric::kFewestForConfidence)
    fail("--fail-if-slower needs at least {} samples; raise --repeat", numeric::kFewestForConfidence);
  settings.slower_limit = in_option("--fail-if-slower", parse_percentage, request.slower_limit);
  return settings;
}

}  // namespace

int bench_verb(const Words& words) {
  BenchRequest request;
  CommandLine line{"bench",
                   "Time launches on their recorded inputs, and compare variants of them whose results hold.\n"
                   "This runs the code in the capture, so time only captures that you trust.",
                   R"(Examples:
  reprise bench capture.reprise
  reprise bench capture.reprise 17 --cold
  reprise bench capture.reprise 17 --block 128 --block 256 --block 512
  reprise bench capture.reprise --kernel attention --with attention.cu --fail-if-slower 5%)"};
  request.add_selection(line);
  request.add_new_code(line,
                       "A variant with the kernel of this cubin, PTX, fatbin, library,\nexecutable or .cu file. May be "
                       "repeated");
  line.repeated("--block", "X[,Y[,Z]]", request.blocks,
                "A variant with this block; without --grid, its grid has as\nmany threads as before. May be repeated");
  line.repeated("--grid", "X[,Y[,Z]]", request.grids, "A variant with this grid, for each block. May be repeated");
  line.repeated("--shared", "SIZE", request.shared, "The same for dynamic shared memory. May be repeated");
  line.option("--fail-if-slower", "PERCENT", request.slower_limit,
              "Exit 1 if a variant is surely slower than that, as in 5%");
  line.flag("--cold", request.cold, "Evict the kernel's data from L2 before each sample");
  line.option("--repeat", "N", request.repeat, "Take N samples, and not as many as it takes to settle");
  line.option("--budget", "TIME", request.budget, "The longest to wait for each launch's samples to settle (1s)");
  request.add_rest(line);
  if (!line.parse(words)) return 0;

  replay::ReplayOptions options = request.options();
  const replay::BenchSettings& settings = options.settings.bench.emplace(settings_of(request));
  const capture::Capture capture{request.folder};
  resolve_failed(capture, options);
  const Json unused = request.rules.report_unused(analysis::Rules{options.settings.rules}, {&capture});
  results::ReplayResult result = [&] {
    ProgressBar bar{"timing"};
    return library::replay_anywhere(capture, options,
                                    [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); });
  }();
  results::doubt_idle_files(result);
  report::BenchReport bench{result, {}, settings.cold};
  if (settings.slower_limit) bench.gate = results::gate_speed(result, *settings.slower_limit);
  request.json ? report::print_bench_json(bench, unused) : report::print_bench(bench);
  tell_of_gaps(capture, result);
  return status_code(results::bench_status(result, bench.gate, request.allow_skipped));
}

}  // namespace reprise::cli
