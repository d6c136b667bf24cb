// Run against run.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class Diff : public PipelineTest {
 protected:
  Finished diff(const Words& first, const Words& second, const Words& options = {}) const {
    for (const auto& [words, name] : {std::pair{first, "a"}, {second, "b"}}) {
      Words all = options;
      all.insert(all.end(), {"--force", "-o", name});
      record(words, all);
    }
    return reprise({"diff", "--json", "a", "b"});
  }
};
using DiffOnStandIn = WithPipeline<StandInTest>;

TEST_F(Diff, EqualRunsHold) {
  const Finished compared = diff({"basic"}, {"basic"});
  EXPECT_EQ(compared.status, 0);
  EXPECT_EQ(compared.at("/summary/launches"), "5");
  EXPECT_EQ(compared.at("/summary/equal"), "5");
  EXPECT_EQ(compared.at("/first_divergence"), "null");
}

TEST_F(Diff, NamesTheFirstLaunchThatDivergesAndTheByte) {
  const Finished compared = diff({"basic"}, {"basic", "second.fatbin"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:2");
  EXPECT_EQ(compared.at("/first_divergence/kernel"), "stamp_build");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/argument"), "0");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/offset"), "400");
  EXPECT_EQ(reprise({"diff", "a", "b", "--kernel", "fill"}).status, 0);
}

TEST_F(Diff, FindsTheDemosPlantedBug) {
  const Finished compared = diff({"demo_good"}, {"demo_bug"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:2");
  EXPECT_EQ(compared.at("/first_divergence/kernel"), "smooth");
  EXPECT_EQ(compared.at("/first_divergence/differences/0/argument"), "1");
  EXPECT_EQ(std::stoi(compared.at("/first_divergence/differences/0/offset")) / 4, 255);
  EXPECT_THAT(compared.each("/role"), ElementsAre("cause", "effect", "effect"));
}

TEST_F(Diff, TheSameBytesInTheWrongBufferDiverge) {
  record({"basic"}, {"-o", "a"});
  environment["WRONG_BUFFER"] = "1";
  record({"basic"}, {"-o", "b"});
  EXPECT_EQ(reprise({"diff", "--json", "a", "b"}).at("/first_divergence/id"), "0:0");
}

TEST_F(Diff, WorksFromDigestsAlone) {
  EXPECT_EQ(diff({"basic"}, {"basic", "second.fatbin"}, {"--state", "digest"}).at("/first_divergence/id"), "0:2");
  EXPECT_FALSE(fs::exists(scratch / "a/process-0/pack-0.bin"));
  record({"basic"}, {"-o", "full"});
  EXPECT_EQ(reprise({"diff", "a", "full"}).status, 0);
}

TEST_F(Diff, LogsAloneCompareNothing) {
  EXPECT_EQ(diff({"basic"}, {"basic", "second.fatbin"}, {"--state", "none"}).status, 3);
  EXPECT_EQ(reprise({"diff", "a", "b", "--allow-skipped"}).status, 3);
}

TEST_F(Diff, ARunThatStopsEarlyDiverges) {
  const Finished compared = diff({"rounds", "3"}, {"rounds", "2"});
  EXPECT_EQ(compared.status, 1);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:4");
  EXPECT_EQ(compared.at("/first_divergence/reason"), "the second run ended after 4 launches");
}

TEST_F(Diff, AnotherKernelDiverges) {
  EXPECT_THAT(diff_steps("first upload axpy copy count", "first upload axpy mask count").at("/first_divergence/reason"),
              HasSubstr("launched mask here"));
  EXPECT_EQ(type("diff a b --json").at("/first_divergence/changes/code"), "true");
}

TEST_F(Diff, ALaunchThatOnlyOneRunRecordedIsNotAPass) {
  record({"basic"}, {"-o", "a"});
  record({"basic"}, {"-o", "b", "--skip", "2"});
  const Finished compared = reprise({"diff", "--json", "a", "b"});
  EXPECT_EQ(compared.status, 3);
  EXPECT_EQ(compared.at("/summary/equal"), "3");
  EXPECT_EQ(compared.at("/summary/skipped"), "2");
}

TEST_F(Diff, TellsCausesFromEffects) {
  for (const std::string state : {"full", "digest"}) {
    const Finished compared =
        diff_steps("first upload axpy copy count=1", "second upload axpy copy count=2", "--state " + state);
    EXPECT_THAT(compared.each("/role"), ElementsAre("cause", "effect", "cause"));
    EXPECT_EQ(compared.at("/launches/1/input/launch"), "0:0");
    EXPECT_THAT(compared.each("/changes/code"), state == "full" ? testing::ElementsAreArray({"true", "false", "false"})
                                                                : testing::ElementsAreArray({"null", "null", "null"}));
    EXPECT_THAT(compared.each("/changes/arguments"), ElementsAre("[]", "[]", "[1]"));
  }
}

TEST_F(Diff, IsUnclearAboutWhatALaunchMayNotHaveRead) {
  EXPECT_EQ(diff_steps("first upload pad=1 mask", "first upload pad=2 block=256 mask").at("/first_divergence/role"),
            "unclear");
  EXPECT_EQ(diff_steps("first upload table follow", "first upload=5 table follow", "--state digest")
                .at("/first_divergence/role"),
            "unclear");
  EXPECT_EQ(diff_steps("first upload pad=1 mask", "first upload pad=2 mask", "--state digest").status, 3);
}

TEST_F(Diff, SaysThatTheGeometryChanged) {
  const Finished compared = diff_steps("first upload mask", "first upload block=256 mask");
  EXPECT_EQ(compared.at("/first_divergence/changes"), R"({"code":false,"geometry":true,"arguments":[]})");
  EXPECT_EQ(diff_steps("first upload axpy", "first upload block=256 axpy").status, 0);
}

TEST_F(Diff, NamesTheHostCopyWhereTheRunsPart) {
  for (const std::string state : {"full", "digest"}) {
    const Finished compared = diff_steps("first count upload=1 axpy", "first count upload=2 axpy", "--state " + state);
    EXPECT_EQ(compared.at("/first_divergence/role"), "effect");
    EXPECT_THAT(type("diff a b").out,
                testing::ContainsRegex("the runs part at a host copy: cuMemcpyHtoD.* of 80.0 KiB, before launch 0:1"));
  }
}

TEST_F(Diff, DoesNotCallALaunchRemovedThatWasOnlyNotRecorded) {
  record({"demo_good"}, {"-o", "whole.reprise"});
  record({"demo_good"}, {"-o", "part.reprise", "--kernel", "smooth"});
  const Finished compared = type("diff whole.reprise part.reprise");
  EXPECT_EQ(compared.status, 3);
  EXPECT_THAT(compared.out, HasSubstr("the second run did not record it"));
  EXPECT_THAT(compared.out, Not(HasSubstr("removed")));
}

TEST_F(Diff, LinesUpLaunchesThatWereAddedRemovedOrRenamed) {
  const Finished compared =
      diff_steps("first upload count axpy copy axpy mask", "first upload axpy copy_v2 axpy link mask");
  EXPECT_EQ(compared.status, 3);
  EXPECT_THAT(compared.each("/short_name"), ElementsAre("count", "copy", "link"));
  EXPECT_THAT(compared.each("/outcome"), ElementsAre("skipped", "equal", "skipped"));
  EXPECT_THAT(type("diff a b").out, HasSubstr("1 added, 1 removed, 1 renamed"));
  EXPECT_EQ(type("diff a b --allow-skipped").status, 0);
  EXPECT_EQ(diff_steps("first upload count copy axpy", "second upload copy axpy").at("/first_divergence/second/id"),
            "0:1");
}

TEST_F(Diff, StreamsMayTakeTurnsInAnyOrder) {
  const std::string first = "first upload stream=1 axpy axpy copy stream=2 count=1 count=2";
  const std::string other_order = " upload stream=2 count=1 stream=1 axpy stream=2 count=2 stream=1 axpy copy";
  EXPECT_EQ(diff_steps(first, "first" + other_order).at("/summary/equal"), "5");
  const Finished compared = diff_steps(first, "second" + other_order);
  EXPECT_EQ(compared.at("/first_divergence/id"), "0:0");
  EXPECT_EQ(compared.at("/first_divergence/second/id"), "0:1");
}

TEST_F(Diff, PrintsCommandsThatFetchTheBytesBehindHashes) {
  const Finished compared = diff_steps("first upload count count=1 copy axpy copy",
                                       "second upload count count=1 axpy copy", "--state digest --skip 1");
  Finished last;
  for (const char* step : {"0", "1", "2"})
    last = run(
        {"sh", "-c", R"(reprise() { "$0" "$@"; }; )" + compared.at(std::string{"/fetch_bytes/"} + step), command()});
  EXPECT_THAT(last.out, HasSubstr("first divergence  0:3 axpy")) << compared.at("/fetch_bytes");
  EXPECT_THAT(last.out, HasSubstr("element 12345"));
}

TEST_F(Diff, FollowsTablesOfPointersWithRandomAddresses) {
  for (const std::string state : {"full", "digest"}) {
    const auto status_of = [&](const std::string& first, const std::string& second) {
      environment.erase("STANDIN_FIRST_ADDRESS");
      record_steps("a", first, "--aslr --state " + state);
      environment["STANDIN_FIRST_ADDRESS"] = "0x210000000000";
      record_steps("b", second, "--aslr --state " + state);
      return type("diff a b").status;
    };
    EXPECT_EQ(status_of("first upload table follow", "first upload table follow"), 0);
    // Hashes cannot tell other addresses from other values.
    EXPECT_THAT(status_of("first upload link follow", "first upload link follow"),
                testing::AnyOf(0, state == "full" ? 0 : 3));
    EXPECT_EQ(status_of("first upload link follow axpy", "second upload link follow axpy"), 1);
    EXPECT_EQ(type("diff a b --json").at("/first_divergence/id"), "0:2");
    EXPECT_EQ(type("diff a b --json").at("/first_divergence/role"), "cause");
  }
}

TEST_F(DiffOnStandIn, MovedAddressesAreNoDifference) {
  for (const Words& words : {Words{"pointers"}, Words{"variables", "leak"}}) {
    environment.clear();
    record(words, {"--force", "-o", "a"});
    environment["STANDIN_FIRST_ADDRESS"] = "0x210000000000";
    record(words, {"--force", "-o", "b"});
    EXPECT_EQ(reprise({"diff", "a", "b"}).status, 0);
  }
}

}  // namespace
}  // namespace reprise::test
