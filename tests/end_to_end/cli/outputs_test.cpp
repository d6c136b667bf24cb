// What the commands may replace, and how much of the disk they may take.

#include "capture/format/layout.hpp"
#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class OutputsOnStandIn : public WithPipeline<StandInTest> {
 protected:
  // "$R" is the command, and "$P" the program `pipeline`.
  Finished script(const std::string& text, Words shell = {}) {
    environment.insert({{"R", command()}, {"P", program("pipeline")}, {"ROUNDS", program("rounds")}});
    shell.insert(shell.end(), {"sh", "-c", "await() { until [ -e $1 ]; do sleep 0.01; done; }\n" + text});
    return run(shell);
  }
  std::map<fs::path, std::string> contents_under(const std::string& folder) const {
    std::map<fs::path, std::string> contents;
    for (const fs::path& file : files_under(scratch / folder)) contents[file] = read_text(file);
    return contents;
  }
  std::string recorded_in(const std::string& capture) const {
    return type("show --json " + capture).at("/summary/recorded");
  }

  // Runs it beside a folder "disk" of that size, where the system lets a user mount one.
  std::optional<Finished> with_disk(const std::string& size, const std::string& text) {
    const std::string mount = "mkdir -p disk && mount -t tmpfs -o size=" + size + " none disk || exit\n";
    if (script(mount, {"unshare", "-rm"}).status != 0) return std::nullopt;
    return script(mount + text, {"unshare", "-rm"});
  }
};

TEST_F(OutputsOnStandIn, AReportReplacesOnlyAReportOfItsKind) {
  record_steps("a", "first count");
  ASSERT_EQ(type("extract a 0 -o golden").status, 0);
  ASSERT_EQ(type("replay a --junit out.xml --html out.html").status, 0);
  write_text(scratch / "other.xml", "<?xml version=\"1.0\"?>\n<testsuites name=\"pytest\"/>\n");
  const auto before = contents_under(".");
  for (const char* words :
       {"replay --junit golden", "replay a --html golden", "diff a a --junit other.xml", "diff a a --junit out.html",
        "replay a --html out.xml", "replay a --html a/manifest.json"}) {
    const Finished refused = type(words);
    EXPECT_EQ(refused.status, 2) << words;
    EXPECT_THAT(refused.err, HasSubstr("replaces only an earlier report"));
    EXPECT_TRUE(contents_under(".") == before) << words;
  }
  EXPECT_EQ(type("replay a --junit out.xml --html golden").status, 2);
  EXPECT_THAT(read_text(scratch / "out.xml"), HasSubstr("<error message=\"golden exists"));
}

TEST_F(OutputsOnStandIn, APipeGetsOneReport) {
  record_steps("a", "first count");
  const Finished piped = script(R"(mkfifo pipe; cat pipe & "$R" diff a a --junit pipe >/dev/null; wait)");
  EXPECT_EQ(occurrences(piped.out, "<?xml"), 1);
  EXPECT_THAT(piped.out, HasSubstr(R"(errors="0")"));
}

TEST_F(OutputsOnStandIn, AnArchiveOfAWholeCaptureIsNoEarlierExtract) {
  record_steps("a", "first upload axpy");
  ASSERT_EQ(script("tar cf whole -C a .").status, 0);
  const std::string whole = read_text(scratch / "whole");
  EXPECT_EQ(type("extract a 0 --force -o whole").status, 2);
  EXPECT_EQ(reprise({"replay", "whole", "--update", "--with", program("images/numerics-second.fatbin")}).status, 2);
  EXPECT_TRUE(read_text(scratch / "whole") == whole);
}

TEST_F(OutputsOnStandIn, ForceKeepsTheEarlierCaptureUntilTheNewRunHasSomething) {
  record_steps("a", "first count count");
  const auto before = contents_under("a");
  for (const auto& [words, status] : {std::pair{"-- false", 1}, {R"(--kernel none -- "$P" first count)", 3}}) {
    const Finished empty = script(std::string{R"("$R" record --force -o a )"} + words);
    EXPECT_EQ(empty.status, status);
    EXPECT_THAT(empty.err, HasSubstr("a still holds the earlier capture"));
    EXPECT_TRUE(contents_under("a") == before);
  }
  record_steps("a", "first count");
  EXPECT_EQ(recorded_in("a"), "1");
  EXPECT_FALSE(fs::exists(capture::replacement_path(scratch / "a")));
  EXPECT_EQ(type("replay a").status, 0);
}

TEST_F(OutputsOnStandIn, AKilledLauncherLeavesWhicheverCaptureHasSomething) {
  record_steps("a", "first count count");
  script(R"("$R" record --force -o a -- sh -c 'kill -9 $PPID')");
  EXPECT_EQ(recorded_in("a"), "2");
  script(R"("$R" record --force -o a -- sh -c '"$P" first count; kill -9 $PPID')");
  EXPECT_EQ(recorded_in("a"), "1");
  EXPECT_EQ(type("record --force -o a -- false").status, 1);
  EXPECT_EQ(recorded_in("a"), "1");
}

TEST_F(OutputsOnStandIn, ForceDeletesNoFileOfTheUsersAtAnyDepth) {
  record_steps("a", "first count count");
  for (const char* name : {"a/process-0/notes.txt", "a/process-7.json", "a/replacement"}) {
    write_text(scratch / name, "mine");
    const Finished refused = script(R"("$R" record --force -o a -- "$P" first count)");
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.err, HasSubstr(name));
    EXPECT_TRUE(fs::remove(scratch / name));
  }
  EXPECT_EQ(script(R"("$R" record --force -o a -- sh -c '"$P" first count; echo mine > a/process-0/late')").status, 0);
  EXPECT_EQ(read_text(scratch / "a/process-0/late"), "mine\n");
  EXPECT_EQ(recorded_in("a"), "1");
}

TEST_F(OutputsOnStandIn, ForceRefusesTheFolderOfARecorderThatHasNotYetUsedCuda) {
  for (const char* earlier : {"no capture", "a capture"}) {
    const Finished both = script(R"(rm -f started go
      "$R" record --force -o a -- sh -c 'touch started; until [ -e go ]; do sleep 0.01; done; "$P" first count' &
      await started; "$R" record --force -o a -- "$P" first count count; printf $?; touch go; wait $!; printf $?)");
    EXPECT_EQ(both.out, "20") << earlier;
    EXPECT_THAT(both.err, HasSubstr("is being recorded by a running program"));
    EXPECT_EQ(recorded_in("a"), "1");
  }
}

TEST_F(OutputsOnStandIn, AProcessThatOutlivesItsLauncherStaysOutOfTheNextRunsCapture) {
  const Finished both = script(R"(
    "$R" record -o a -- sh -c '(until [ -e go ]; do sleep 0.01; done; "$P" first count count; touch ended) &'
    "$R" record --force -o a -- "$P" first count; touch go; await ended)");
  EXPECT_THAT(both.err, HasSubstr("no longer holds the capture of this run"));
  EXPECT_EQ(recorded_in("a"), "1");
  EXPECT_EQ(type("replay a").status, 0);
}

TEST_F(OutputsOnStandIn, ByDefaultHalfOfTheFreeSpaceIsLeft) {
  const auto finished = with_disk("16m", R"(head -c 8M /dev/zero > disk/earlier
    "$R" record -o disk/a -- "$ROUNDS" 8 1 && head -c 4M /dev/zero > disk/checkpoint && cp -r disk/a a)");
  if (!finished) GTEST_SKIP() << "this test needs to mount a tmpfs";
  EXPECT_EQ(finished->status, 0) << finished->err;
  EXPECT_THAT(finished->err, HasSubstr("at most half of the 8.0 MiB"));
  EXPECT_EQ(recorded_in("a"), "16");
  EXPECT_EQ(type("replay a 0-1").status, 0);
}

TEST_F(OutputsOnStandIn, TheLogStopsWithinThatHalfToo) {
  const auto finished = with_disk("512k", R"(head -c 256K /dev/zero > disk/earlier
    "$R" record --state none -o disk/a -- "$P" first $(yes pad | head -2000) >/dev/null; printf $?
    head -c 112K /dev/zero > disk/checkpoint; printf $?)");
  if (!finished) GTEST_SKIP() << "this test needs to mount a tmpfs";
  EXPECT_EQ(finished->out, "20") << finished->err;
  EXPECT_THAT(finished->err, HasSubstr("later launches were not even logged"));
}

TEST_F(OutputsOnStandIn, TheSummarySaysWhenTheLogItselfIsCutShort) {
  const Finished recorded = script(R"(ulimit -f 12; "$R" record --state digest -o a -- "$ROUNDS" 15)");
  EXPECT_EQ(recorded.status, 2);
  EXPECT_EQ(recorded.out, run({program("rounds"), "15"}).out);
  EXPECT_THAT(recorded.err, HasSubstr("saw at least "));
  EXPECT_THAT(recorded.err, HasSubstr("the capture is cut short"));
  EXPECT_THAT(type("show a").out, HasSubstr("the log is cut short"));
  EXPECT_EQ(type("diff a a").status, 3);
}

}  // namespace
}  // namespace reprise::test
