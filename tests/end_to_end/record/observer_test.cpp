// record --observer.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class Observing : public PipelineTest {
 protected:
  Finished observe(const std::string& plugin, const Words& words, Words options = {}) const {
    options.insert(options.end(), {"--force", "--observer", program("lib" + plugin + ".so")});
    return record_unnoticed(words, options);
  }
};

TEST_F(Observing, APlugInInCWithAnOlderTableSeesEachSelectedLaunchAndItsMemory) {
  const Finished recorded =
      observe("plain_observer", words_of("pipeline first upload copy count count"), {"--kernel", "count"});
  EXPECT_THAT(
      recorded.err,
      testing::StartsWith("plain before 0:1 count(int*, int) grid 160 block 128 graph 0 in device of 81920 valid 100 "
                          "below 1 above 1\nplain after 1 result 0\nplain before 0:2 "));
  EXPECT_EQ(occurrences(recorded.err, "plain after"), 2);
  expect_all_exact(2);
}

TEST_F(Observing, ItSeesEachNodeOfAGraphEvenWithoutSnapshots) {
  const Finished recorded = observe("plain_observer", {"graphs", "captured"}, {"--state", "none"});
  const Words graphs = show().each("/graph");
  EXPECT_EQ(occurrences(recorded.err, "plain before"), graphs.size());
  EXPECT_EQ(occurrences(recorded.err, " graph 1"), graphs.size() - std::ranges::count(graphs, "null"));
  EXPECT_THAT(recorded.err, HasSubstr(" graph 1"));
}

TEST_F(Observing, ItIsToldOfALaunchThatTheDriverRefuses) {
  EXPECT_THAT(observe("plain_observer", {"invalid_calls"}).err,
              testing::ContainsRegex("block 2048[^\n]*\nplain after 1 result 1\n"));
}

TEST_F(Observing, ItMayWaitForTheGpuAndThrowWithoutHarm) {
  const Finished recorded = observe("waiting_observer", words_of("pipeline first count=5 count=9"));
  EXPECT_THAT(recorded.err,
              testing::StartsWith("first word 5\nreprise: the observer failed: on purpose\nfirst word 9\n"));
  EXPECT_THAT(recorded.err, HasSubstr("saw 9, 1 times"));
  expect_all_exact(2);
}

TEST_F(Observing, ItMayEndTheProgramAndTheCaptureIsStillWhole) {
  const Finished recorded =
      record(words_of("pipeline first count=9 count=13 count"), {"--observer", program("libwaiting_observer.so")});
  EXPECT_EQ(recorded.status, 13);
  EXPECT_THAT(recorded.err, HasSubstr("saw 9, 1 times"));
  expect_all_exact(2);
}

TEST_F(Observing, TheExampleFindsAPointerPastAnAllocation) {
  const Finished recorded = observe("stray_pointers", words_of("pipeline first count past=16"), {"--state", "none"});
  EXPECT_THAT(recorded.err, HasSubstr("launch 1, of divide(float*, float): argument 0 is 16 bytes past allocation"));
  EXPECT_THAT(recorded.err, Not(HasSubstr("launch 0, of")));
  EXPECT_THAT(recorded.err, HasSubstr("checked the pointers of 2 launches"));
}

TEST_F(Observing, OneThatCannotStartLetsTheProgramRunAndDoesNotPass) {
  environment["PLAIN_OBSERVER_FAILS"] = "1";
  const Finished recorded = record({"basic"}, {"--observer", program("libplain_observer.so")});
  EXPECT_EQ(recorded.out, run({program("basic")}).out);
  EXPECT_EQ(recorded.status, 3);
  EXPECT_THAT(recorded.err, HasSubstr("runs on unrecorded: the observer did not start"));
}

TEST_F(Observing, AFileThatIsNoObserverIsRefusedBeforeTheProgramRuns) {
  for (const auto& [file, message] :
       {std::pair{std::string{"missing.so"}, "cannot load"}, {program("libdecoy.so"), "is no observer"}}) {
    const Finished recorded = record({"basic"}, {"--observer", file});
    EXPECT_EQ(recorded.status, 2);
    EXPECT_EQ(recorded.out, "");
    EXPECT_THAT(recorded.err, HasSubstr(message));
  }
}

}  // namespace
}  // namespace reprise::test
