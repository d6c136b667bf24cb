#include "cli/self_test.hpp"

#include <unistd.h>

#include <numeric>
#include <sstream>

#include "base/draft_folder.hpp"
#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "cli/verbs/verbs.hpp"
#include "driver/cuda_device.hpp"
#include "replay/worker/small_kernels.hpp"
#include "reprise/capture.hpp"

namespace reprise::cli {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kBlocks = 200;
constexpr unsigned kStart = 7;

std::vector<unsigned> inputs() { return std::vector<unsigned>(std::size_t{kThreads} * kBlocks, kStart); }

std::vector<unsigned> outputs() {
  std::vector<unsigned> values = inputs();
  std::iota(values.begin(), values.end(), kStart);
  return values;
}

std::string one_line(const std::string& text) {
  std::string joined;
  std::istringstream lines{text};
  for (std::string line; std::getline(lines, line);) {
    constexpr std::string_view kPrefix = "reprise: ";
    if (line.starts_with(kPrefix)) line.erase(0, kPrefix.size());
    joined += fmt::format("{}{}", joined.empty() ? "" : "; ", trimmed(line));
  }
  return joined;
}

// Throws an Error with what the command said, if it fails. The user's options for recording do not apply.
void run_quietly(const Words& arguments, const fs::path& log) {
  Words words{"env"};
  for (char** entry = environ; *entry != nullptr; ++entry)
    if (const std::string variable = *entry; variable.starts_with("REPRISE_"))
      words.insert(words.end(), {"-u", variable.substr(0, variable.find('='))});
  words.push_back(own_executable());
  words.insert(words.end(), arguments.begin(), arguments.end());
  const std::string command = fmt::format("{} >{} 2>&1", shell_line(words), shell_word(log.string()));
  if (std::system(command.c_str()) == 0) return;  // NOLINT(bugprone-command-processor): every word is quoted
  const std::string said = one_line(std::string{text_of(read_file(log, capture::kLargestImage))});
  fail("{}", said.empty() ? "it ended without a word" : said);
}

}  // namespace

std::optional<SelfTestFailure> run_self_test(int gpu) {
  const char* step = "start";
  try {
    const DraftFolder scratch = DraftFolder::temporary();
    const fs::path folder = scratch.path() / "capture";
    const Words program{kSelfTestVerb, std::to_string(gpu)};
    step = "run without recording";
    run_quietly(program, scratch.path() / "log");
    step = "recording";
    std::string pattern;
    for (const char letter : folder.string()) pattern.append(letter == '%' ? 2 : 1, letter);
    run_quietly({"record", "-o", pattern, "--", own_executable(), program[0], program[1]}, scratch.path() / "log");

    step = "capture";
    const Capture capture{folder};
    const std::vector<Launch> launches = capture.launches();
    if (launches.size() != 1) fail("it has {}, and should have 1", counted(launches.size(), "launch"));
    const Buffer values = launches[0].buffer(0);
    if (values.before<unsigned>() != inputs() || values.after<unsigned>() != outputs())
      fail("it holds other values than the program saw; please report this");

    step = "replay";
    ReplayOptions options;
    options.device = gpu;
    options.command = own_executable();
    const Report<Verdict> report = capture.replay(options);
    if (!report.holds()) fail("{}", one_line(report.launches.empty() ? report.summary : report.launches[0].details));
  } catch (const std::exception& error) {
    return SelfTestFailure{step, error.what()};
  }
  return std::nullopt;
}

void run_self_test_program(const std::string& gpu) {
  const auto device = CudaDevice::open();
  const replay::Gpu on{*device, replay::usable_gpu(*device, parse_index(gpu))};
  std::vector<unsigned> values = inputs();
  const std::size_t size = values.size() * sizeof values[0];
  CUdeviceptr address = on.allocate(size);
  void* arguments[] = {&address};
  on.check(on.device.cuMemcpyHtoDAsync_v2(address, values.data(), size, on.stream), "copy to the GPU");
  on.check(on.device.cuLaunchKernel(load_small_kernel(on, "reprise_self_test"), kBlocks, 1, 1, kThreads, 1, 1, 0,
                                    on.stream, arguments, nullptr),
           "launch a kernel");
  on.check(on.device.cuMemcpyDtoHAsync_v2(values.data(), address, size, on.stream), "copy from the GPU");
  on.synchronize("run a kernel");
  if (values != outputs()) fail("the GPU computed a wrong result");
}

}  // namespace reprise::cli
