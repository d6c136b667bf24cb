// What reports say of causes, authors and pointers.

#include "support/explain_test.hpp"

namespace reprise::test {
namespace {

class Explanations : public ExplainTest {
 protected:
  Finished compare(std::string_view first, std::string_view second, const std::string& options = "") const {
    explain(first, "-o a " + options);
    explain(second, "-o b " + options);
    return type("diff a b --json");
  }
  std::string report() const { return type("diff a b").out; }
};

TEST_F(Explanations, AnOpaqueGraphIsACauseOnlyIfAllMemoryWasEqual) {
  for (const std::string state : {"full", "digest"}) {
    const Finished compared = compare("set=7 opaque", "set=8 opaque", "--state " + state);
    EXPECT_THAT(compared.each("/role"), ElementsAre("cause", "unclear"));
    EXPECT_EQ(compared.at("/launches/1/input/launch"), "0:0");
  }
  EXPECT_THAT(compare("set=7 opaque=1", "set=7 opaque=2").each("/role"), ElementsAre("cause"));
}

TEST_F(Explanations, AnInputBehindALongTableIsNoCause) {
  for (const std::string state : {"full", "digest"})
    EXPECT_THAT(compare("set=7 far", "set=8 far", "--state " + state).each("/role"), ElementsAre("cause", "unclear"));
}

TEST_F(Explanations, LeftoversHaveTheAuthorThatHistoryNames) {
  const Finished compared =
      compare("set_slot=5 set_half_slot=6 read_slot", "set_slot=5 clear_slot=0 set_half_slot=6 read_slot");
  EXPECT_NE(compared.at("/first_divergence/role"), "cause");
  EXPECT_THAT(report(), testing::ContainsRegex(
                            "in the first run, launch 0:0 wrote that, in set_words; in the second, cuMemsetD32"));
  const Finished history = type("show a 2 --json --history 0:6K");
  EXPECT_EQ(history.at("/history/0/writers/0/end"), "3069");  // of the last word, only the low byte changed
  EXPECT_EQ(history.at("/history/0/writers/1/id"), "0:0");
}

TEST_F(Explanations, ANeighboursDifferenceMakesNoEffect) {
  const std::string first = "set_slot=1 set_next_slot=2 read_blocks=1";
  EXPECT_THAT(compare(first, "set_slot=1 set_next_slot=3 read_blocks=2").each("/role"),
              ElementsAre("cause", "unclear"));
  EXPECT_THAT(compare(first, "set_slot=1 set_next_slot=3 read_blocks=2", "--state digest").each("/role"),
              Not(testing::Contains("effect")));
}

TEST_F(Explanations, AnAuthorOutlastsALoopInItsChunk) {
  std::string loop;
  for (int round = 1; round <= 100; ++round) loop += " set_next_slot=" + std::to_string(round);
  const Finished compared = compare("set_slot=1" + loop + " read_slot", "set_slot=2" + loop + " read_slot");
  EXPECT_THAT(compared.each("/role"), ElementsAre("cause", "effect"));
  EXPECT_EQ(compared.at("/launches/1/input/launch"), "0:0");
}

TEST_F(Explanations, ALaunchNumberComesWithItsRunWhereTheyDiffer) {
  compare("upload=floats move set=1 move", "upload=floats move read_slot move set=2 move");
  const std::string listed = type("diff a b --kernel move_words").out;
  EXPECT_THAT(listed, HasSubstr("in the first run, launch 0:1 wrote that, in set_words; in the second, launch 0:3"));
}

TEST_F(Explanations, ACopyThatIsSeenLateIsNotTakenForTheHost) {
  explain("read_slot clear_slot=9 set=1 read_slot", "--scope reachable");
  const Finished history = show({"2", "--history", "0"});
  EXPECT_EQ(history.at("/history/0/writers/0/kind"), "copy");
  EXPECT_THAT(history.out, Not(HasSubstr("unrecorded")));
}

TEST_F(Explanations, AMemsetInAGraphIsAnAuthorOnlyOnceItRuns) {
  explain("set_slot=5 capture_clear=9 read_slot launch_captured");
  const Finished before = show({"1", "--history", "0"});
  EXPECT_EQ(before.at("/history/0/writers/0/id"), "0:0");
  EXPECT_THAT(before.out, Not(HasSubstr("cuMemset (")));
  EXPECT_THAT(show({"2", "--history", "0"}).at("/history/0/writers/0/call"),
              HasSubstr("a graph's memset or write node"));
}

TEST_F(Explanations, RowsLeaveTheirGapsToEarlierAuthors) {
  explain("set_slot=5 clear_rows=9 read_gap read_slot");
  EXPECT_EQ(show({"1", "--history", "0"}).at("/history/0/writers/0/id"), "0:0");
  EXPECT_EQ(show({"2", "--history", "0"}).at("/history/0/writers/0/end"), "64");
}

TEST_F(Explanations, PaddingIsNotListedAsPointers) {
  explain("padded");
  const std::string shown = type("show capture.reprise failed").out;
  EXPECT_EQ(occurrences(shown, "is in no allocation"), 1) << shown;
  EXPECT_THAT(shown, testing::ContainsRegex("STALE.*40 words of it could be padding"));
  EXPECT_THAT(type("replay capture.reprise").out, HasSubstr(" at byte 0, if that is a pointer"));
}

TEST_F(Explanations, AReplayedFaultIsNotBlamedOnPadding) {
  explain("padded=null");
  const Finished replayed = type("replay capture.reprise");
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.out, Not(HasSubstr("no allocation")));
}

}  // namespace
}  // namespace reprise::test
