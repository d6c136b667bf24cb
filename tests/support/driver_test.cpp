#include "support/driver_test.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iterator>
#include <sstream>

#include "base/json.hpp"

namespace reprise::test {
namespace {

constexpr unsigned kSecondsUntilDeadlock = 120;

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void prepend(Environment& environment, const std::string& variable, const std::string& entry) {
  std::string& value = environment[variable];
  value = value.empty() ? entry : entry + ":" + value;
}

}  // namespace

std::string Finished::at(const std::string& pointer) const {
  return plain(Json::parse(out).at(Json::json_pointer{pointer}));
}

Words Finished::each(const std::string& pointer) const {
  Words values;
  for (const Json json = Json::parse(out); const Json& launch : json.at("launches"))
    values.push_back(plain(launch.at(Json::json_pointer{pointer})));
  return values;
}

Words words_of(std::string_view text) {
  std::istringstream stream{std::string{text}};
  return {std::istream_iterator<std::string>{stream}, {}};
}

bool on_real_gpu() { return std::getenv("REPRISE_TEST_GPU") != nullptr; }

std::size_t occurrences(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; at += part.size()) ++count;
  return count;
}

void DriverTest::SetUp() {
  if (!on_real_gpu()) return;
  static const Finished probe = run({program("has_gpu")});
  if (probe.status != 0) GTEST_SKIP() << probe.out;
}

void StandInTest::SetUp() {
  if (on_real_gpu()) GTEST_SKIP() << "this test is for the stand-in driver";
}

void GpuOnlyTest::SetUp() {
  if (!on_real_gpu()) GTEST_SKIP() << "this test needs a real GPU";
  DriverTest::SetUp();
}

Finished DriverTest::run(const Words& words) const {
  Environment variables = environment;
  if (!on_real_gpu()) prepend(variables, "LD_LIBRARY_PATH", test_folder() / "standin");
  variables.emplace("REPRISE_SANITIZER", "none");  // tests/python has the tests of tracing
#ifdef SANITIZER_RUNTIME
  // It has to be first. Leaks are the unit tests' business: these commands include shells and killed programs.
  prepend(variables, "LD_PRELOAD", SANITIZER_RUNTIME);
  variables["ASAN_OPTIONS"] =
      "detect_leaks=0:exitcode=99:max_allocation_size_mb=512:handle_sigill=1:intercept_tls_get_addr=0";
  variables["UBSAN_OPTIONS"] = "exitcode=99";
#endif
  std::vector<char*> arguments;
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  const Scratch logs;
  const File out = File::create(logs / "out");
  const File err = File::create(logs / "err");
  const pid_t child = fork();
  if (child == 0) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    // One of the programs is itself a GoogleTest.
    for (const char* name : {"GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX"}) unsetenv(name);
    dup2(out.descriptor(), STDOUT_FILENO);
    dup2(err.descriptor(), STDERR_FILENO);
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    alarm(kSecondsUntilDeadlock);
    if (chdir(scratch.path().c_str()) == 0) execvp(arguments[0], arguments.data());
    _exit(127);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status), read_text(out.path()), read_text(err.path())};
}

Finished DriverTest::reprise(const Words& words) const { return run(joined({command()}, words)); }

Finished DriverTest::record(const Words& words, Words options) const {
  options.insert(options.end(), {"--", program(words[0])});
  return reprise(joined(joined({"record"}, options), {words.begin() + 1, words.end()}));
}

Finished DriverTest::show(const Words& words) const {
  return reprise(joined({"show", "--json", "capture.reprise"}, words));
}
Finished DriverTest::replay(const Words& words) const {
  return reprise(joined({"replay", "--json", "capture.reprise"}, words));
}

Finished DriverTest::record_unnoticed(Words words, const Words& options) const {
  Finished recorded = record(words, options);
  words[0] = program(words[0]);
  const Finished bare = run(words);
  EXPECT_EQ(recorded.out, bare.out);
  EXPECT_EQ(recorded.status, bare.status) << recorded.err;
  return recorded;
}

void DriverTest::expect_all_exact(std::size_t launches, const Words& options) const {
  const Finished replayed = replay(options);
  ASSERT_EQ(replayed.status, 0) << replayed.out << replayed.err;
  EXPECT_EQ(replayed.each("/verdict"), Words(launches, "exact")) << replayed.out;
}

void DriverTest::expect_round_trip(const Words& words, std::size_t launches, const Words& options) const {
  const Finished recorded = record_unnoticed(words, options);
  ASSERT_EQ(recorded.status, 0) << recorded.out << recorded.err;
  expect_all_exact(launches);
}

}  // namespace reprise::test
