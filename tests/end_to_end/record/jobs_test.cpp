// Many processes and launchers on one capture, and replay in parts.

#include "base/error.hpp"
#include "base/shell.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

class JobsOnStandIn : public StandInTest {
 protected:
  // Runs the lines side by side, and gives their statuses in order as the output.
  Finished in_parallel(const Words& lines) const {
    std::string script;
    for (std::size_t i = 0; i < lines.size(); ++i) script += fmt::format("{} >/dev/null & p{}=$!\n", lines[i], i);
    for (std::size_t i = 0; i < lines.size(); ++i) script += fmt::format("wait $p{}; printf $?\n", i);
    return run({"sh", "-c", script});
  }

  // Rank r launches r + 1 times over.
  static std::string rank_program(int rank) { return shell_line({program("rounds"), std::to_string(rank + 1), "1"}); }

  static Words launchers(const std::string& variables, const std::string& options = {}, int count = 4) {
    Words lines;
    for (int rank = count - 1; rank >= 0; --rank)
      lines.push_back(fmt::format("{} {} record {} -- {}", fmt::format(fmt::runtime(variables), rank),
                                  shell_word(command()), options, rank_program(rank)));
    return lines;
  }

  void expect_ranks(const std::vector<int>& ranks) const {
    const Finished shown = show();
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      EXPECT_EQ(shown.at(fmt::format("/processes/{}/number", i)), std::to_string(ranks[i]));
      EXPECT_EQ(shown.at(fmt::format("/processes/{}/command/1", i)), std::to_string(ranks[i] + 1));
    }
    EXPECT_EQ(occurrences(shown.out, R"("pid")"), ranks.size());
  }
};

constexpr const char* kSlurm = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_PROCID={}";
constexpr const char* kOpenMpi = "PMIX_NAMESPACE=99 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_RANK={}";
constexpr const char* kHydra = "PMI_SIZE=4 PMI_RANK={}";

TEST_F(JobsOnStandIn, ALauncherForEachRankGivesOneCapture) {
  for (const char* variables : {kSlurm, kOpenMpi, kHydra}) {
    fs::remove_all(scratch / "capture.reprise");
    const Finished job = in_parallel(launchers(variables));
    EXPECT_EQ(job.out, "0000") << job.err;
    EXPECT_EQ(occurrences(job.err, "in 4 processes"), 1) << job.err;
    expect_ranks({0, 1, 2, 3});
    EXPECT_EQ(replay().status, 0);
  }
}

TEST_F(JobsOnStandIn, ASecondRunIsRefusedByEveryRankOrReplacesTheFirstOnce) {
  for (const char* variables : {kSlurm, kHydra}) {
    ASSERT_EQ(in_parallel(launchers(variables, "--force")).out, "0000");
    EXPECT_EQ(in_parallel(launchers(variables)).out, "2222");
    EXPECT_EQ(in_parallel(launchers(variables, "--force")).out, "0000");
    expect_ranks({0, 1, 2, 3});
  }
}

TEST_F(JobsOnStandIn, AnotherJobNeverJoins) {
  in_parallel(launchers(kSlurm, {}, 1));
  EXPECT_EQ(in_parallel({launchers("SLURM_JOB_ID=8 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_PROCID={}")[0]}).out, "2");
}

TEST_F(JobsOnStandIn, ARankThatNeverWroteKeepsTheCaptureFromPassing) {
  EXPECT_EQ(in_parallel(launchers(kSlurm, {}, 3)).out, "000");
  const Finished replayed = replay();
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.at("/not_compared/0"), HasSubstr("only 3 of the job's 4 ranks"));

  in_parallel(launchers(kSlurm, "-o run-%q{SLURM_JOB_ID}", 3));
  EXPECT_EQ(reprise({"replay", "run-7"}).status, 3);
  environment = {{"WORLD_SIZE", "2"}};
  for (const char* ranks : {"0", "0-1"}) {
    reprise({"record", "-o", ranks, "--job", "x", "--rank", ranks, "--", "env", "RANK=0", program("basic")});
    EXPECT_EQ(reprise({"replay", ranks}).status, ranks == std::string{"0"} ? 0 : 3);
  }
}

TEST_F(JobsOnStandIn, AJobWithoutANameDoesNotJoinOneThatEndedLongAgo) {
  in_parallel(launchers(kHydra, {}, 1));
  const fs::path process_list = scratch / "capture.reprise/roster.jsonl";
  fs::last_write_time(process_list, fs::last_write_time(process_list) - std::chrono::minutes{5});
  EXPECT_EQ(in_parallel({launchers(kHydra)[0]}).out, "2");
}

TEST_F(JobsOnStandIn, RanksMayEachHaveACaptureOfTheirOwn) {
  EXPECT_EQ(in_parallel(launchers(kHydra, "--rank 1-2 -o rank-%q{PMI_RANK}")).out, "0000");
  EXPECT_EQ(reprise({"replay", "rank-2"}).status, 0);
}

TEST_F(JobsOnStandIn, OnlyTheChosenRanksRecord) {
  EXPECT_EQ(in_parallel(launchers(kOpenMpi, "--rank 0,2-3")).out, "0000");
  expect_ranks({0, 2, 3});
  EXPECT_EQ(replay({"2:0"}).status, 0);
  EXPECT_THAT(replay({"1:0"}).err, HasSubstr("there is no process 1"));

  const Finished none = record({"basic"}, {"--force", "--rank", "5"});
  EXPECT_EQ(none.status, 3);
  EXPECT_THAT(none.err, HasSubstr("--rank 5"));
  for (const char* list : {"a", "3-1", "1,,2", "1,"})
    EXPECT_THAT(record({"basic"}, {"--rank", list}).err, HasSubstr("not a list of ranks"));
}

TEST_F(JobsOnStandIn, RanksUnderOneLauncherLineUpWhateverOrderTheyStartIn) {
  const auto record_in_order = [&](const std::string& output, const std::vector<int>& ranks) {
    std::string script;
    for (const int rank : ranks) script += fmt::format("RANK={} WORLD_SIZE=3 {}\n", rank, rank_program(rank));
    reprise({"record", "-o", output, "--", "sh", "-c", script});
  };
  record_in_order("capture.reprise", {2, 0, 1});
  record_in_order("other", {1, 2, 0});
  record_in_order("fewer", {2, 0});
  record_in_order("twice", {1, 1, 0});
  expect_ranks({0, 1, 2});
  EXPECT_EQ(reprise({"diff", "capture.reprise", "other"}).status, 0);
  EXPECT_EQ(reprise({"diff", "--json", "capture.reprise", "fewer"}).at("/not_compared/0"),
            "only the first run has process 1");
  EXPECT_EQ(reprise({"show", "--json", "twice"}).at("/processes/2/number"), "4");
}

// srun starts a launcher on each node, and torchrun gives the ranks.
TEST_F(JobsOnStandIn, NodesShareACaptureUnderTheInnermostRanks) {
  Words nodes;
  for (const int node : {1, 0}) {
    const std::string ranks = fmt::format("RANK={} {} & RANK={} {}; wait", 2 * node, rank_program(2 * node),
                                          2 * node + 1, rank_program(2 * node + 1));
    nodes.push_back(fmt::format("SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_NTASKS=2 SLURM_PROCID={} {}", node,
                                shell_line({command(), "record", "--", "env", "WORLD_SIZE=4", "sh", "-c", ranks})));
  }
  EXPECT_EQ(in_parallel(nodes).out, "00");
  expect_ranks({0, 1, 2, 3});
}

TEST_F(JobsOnStandIn, ABatchScriptAnInteractiveShellAndAStrayVariableAreNoRank) {
  environment = {{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}, {"RANK", "16"}};
  expect_round_trip({"basic"}, 5);
  environment["SLURM_STEP_ID"] = "4294967290";
  expect_round_trip({"basic"}, 5, {"--force"});
  EXPECT_EQ(show().at("/processes/0/rank"), "null");
}

TEST_F(JobsOnStandIn, ABarePreloadUnderSrunGivesOneCapture) {
  Words lines;
  for (const int rank : {1, 0, 3, 2})
    lines.push_back(fmt::format("{} LD_PRELOAD=$LD_PRELOAD:{} {}", fmt::format(fmt::runtime(kSlurm), rank),
                                shell_word(preload_library()), rank_program(rank)));
  in_parallel(lines);
  expect_ranks({0, 1, 2, 3});
}

TEST_F(JobsOnStandIn, ShardsCoverEveryLaunchOnceCountedFrom0Or1) {
  in_parallel(launchers(kHydra));
  for (const int first : {0, 1}) {
    Words ids;
    for (int shard = first; shard < first + 3; ++shard) {
      const Finished replayed = replay({"--shard", fmt::format("{}/3", shard)});
      EXPECT_EQ(replayed.status, 0);
      std::ranges::copy(replayed.each("/id"), std::back_inserter(ids));
    }
    EXPECT_THAT(ids, testing::UnorderedElementsAreArray(show().each("/id")));
  }
  EXPECT_EQ(replay({"3:0-1", "--shard", "2/2"}).each("/id"), Words{"3:1"});
  EXPECT_EQ(replay({"3:0-1", "--shard", "2/2"}).status, 0);
  EXPECT_EQ(replay({"3:0", "--shard", "2/2"}).status, 3);
  for (const char* shard : {"3", "4/3", "1/0", "a/b"})
    EXPECT_THAT(replay({"--shard", shard}).err, HasSubstr("is not a shard"));
}

TEST_F(JobsOnStandIn, ReplayRunsOnTheChosenGpu) {
  record({"basic"});
  environment["STANDIN_DEVICES"] = "2";
  EXPECT_THAT(replay({"--device", "1"}).at("/gpu"), HasSubstr("other GPU"));
  const Finished missing = replay({"--device", "2"});
  EXPECT_EQ(missing.status, 2);
  EXPECT_THAT(missing.err, HasSubstr("there is no GPU 2"));
}

}  // namespace
}  // namespace reprise::test
