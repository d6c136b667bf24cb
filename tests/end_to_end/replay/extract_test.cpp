// extract, and what reads or rewrites its files.

#include "support/pipeline_test.hpp"
#include "support/tamper.hpp"

namespace reprise::test {
namespace {

class Extract : public PipelineTest {
 protected:
  static std::string image(const std::string& name) { return test_folder() / "images" / name; }
  // Builds the program in that folder, and runs it.
  Finished run_standalone(const std::string& folder) const {
    const std::string driver = on_real_gpu() ? "" : "-L" + (test_folder() / "standin").string();
    const Finished built = run(
        {"sh", "-c", R"(cd "$0" && c++ -Wall -Werror -I"$1" main.cpp $2 -l:libcuda.so.1 -Wl,--allow-shlib-undefined)",
         folder, CUDA_INCLUDE, driver});
    EXPECT_EQ(built.status, 0) << built.err;
    return run_built(folder);
  }

  // With address randomisation, something else may lie where the recorded memory was.
  Finished run_built(const std::string& folder) const {
    for (int attempt = 1;; ++attempt) {
      Finished finished = run({"sh", "-c", R"(cd "$0" && ./a.out)", folder});
      if (attempt == 4 || !finished.out.ends_with("is taken; run this again\n")) return finished;
    }
  }
};
constexpr int kInitialValues = 20;  // the bytes of variables that are as the module has them
using ExtractOnStandIn = WithPipeline<StandInTest>;

TEST_F(Extract, KeepsOnlyTheMemoryThatTheLaunchNeeds) {
  record({"rounds", "2", "16"});
  const Finished extracted = type("extract capture.reprise 3 -o one --json");
  ASSERT_EQ(extracted.status, 0) << extracted.out << extracted.err;
  EXPECT_EQ(extracted.at("/launches/0/input_bytes"), std::to_string(((128 + 80) << 10) + kInitialValues));
  EXPECT_LT(fs::file_size(scratch / "one"), 400'000);
  EXPECT_EQ(type("diff capture.reprise one --json").at("/summary/equal"), "1");
  fs::remove_all(scratch / "capture.reprise");
  EXPECT_THAT(type("replay one --json").each("/verdict"), ElementsAre("exact"));
  EXPECT_EQ(type("show one --verify").status, 0);
  EXPECT_EQ(type("export one 3 -o exported").status, 0);
  EXPECT_EQ(type("extract one 3 -o again").status, 0);
  EXPECT_EQ(files_under(scratch.path()).size(), files_under(scratch / "exported").size() + 2);
}

TEST_F(Extract, KeepsWhatIsOverwrittenAndSaysWhatItKept) {
  record({"rounds", "2"});
  const Finished extracted = type("extract capture.reprise 2 -o one");
  EXPECT_THAT(
      extracted.out,
      HasSubstr(
          "It holds 80.0 KiB of the GPU's memory from before and 80.0 KiB from after, which may be model weights"));
}

TEST_F(Extract, StoresTheResultAsADifference) {
  record({"basic"});
  ASSERT_EQ(type("extract capture.reprise 2 -o one").status, 0);
  ASSERT_EQ(run(words_of("tar xf one")).status, 0);
  EXPECT_LT(fs::file_size(scratch / "process-0/pack-0.bin"), (64 << 10) + fs::file_size(image("first.fatbin")) / 2);
}

// Enough chunks for several threads to store them.
TEST_F(Extract, KeepsALargeResultWhole) {
  record({"rounds", "2", "4"});
  const Finished extracted = type("extract capture.reprise 2 -o one --json");
  EXPECT_EQ(extracted.at("/launches/0/output_bytes"), std::to_string(4 << 20)) << extracted.err;
  EXPECT_EQ(type("show one --verify").status, 0);
  EXPECT_EQ(type("diff capture.reprise one --json").at("/summary/equal"), "1");
}

TEST_F(Extract, KeepsWhatPointersVariablesAndTexturesLeadTo) {
  for (const char* name : {"pointers", "variables", "textures", "virtual_memory"}) {
    record({name}, {"--force"});
    const Finished extracted = type("extract capture.reprise --kernel . -o all --force");
    EXPECT_EQ(extracted.status, 0) << name << extracted.out << extracted.err;
    EXPECT_EQ(type("replay all --json").each("/verdict"), replay().each("/verdict")) << name;
  }
}

TEST_F(Extract, AFaultStaysTheSameFault) {
  record({"failing", "fault"});
  const Finished extracted = type("extract capture.reprise failed -o one --json");
  ASSERT_EQ(extracted.status, 0) << extracted.out << extracted.err;
  EXPECT_EQ(extracted.at("/launches/0/input_bytes"), std::to_string(8 + kInitialValues));  // one holds a pointer
  EXPECT_EQ(type("replay one --json").at("/launches/0/reason"), replay({"failed"}).at("/launches/0/reason"));
}

TEST_F(Extract, AMismatchStaysTheSameMismatch) {
  record({"basic"}, {"-o", "true"});
  copy_with_lie(scratch / "true", scratch / "capture.reprise", {3, [](Bytes& chunk) { chunk[40] ^= std::byte{1}; }});
  ASSERT_EQ(type("extract capture.reprise 3 -o one").status, 0);
  EXPECT_EQ(type("replay one --json").at("/launches/0/differences"), replay({"3"}).at("/launches/0/differences"));
}

TEST_F(Extract, FloatAtomicsKeepTheirInputs) {
  record_steps("a", "first upload total");
  Finished extracted = type("extract a 0 -o one --json");
  // The first replay may happen to round as the recording did, and is then not repeatable.
  for (int tries = 0; tries < 5 && extracted.status == 3 && extracted.at("/launches/0/verdict") == "exact"; ++tries)
    extracted = type("extract a 0 -o one --json");
  EXPECT_EQ(extracted.at("/launches/0/input_bytes"), std::to_string(80 << 10)) << extracted.out;
}

TEST_F(Extract, AGoldenFileHasOneLaunchOfEachKernelThatFits) {
  record_steps("a", "first copy upload axpy axpy copy count link nan nan");
  const Finished extracted = type("extract a --each-kernel -o golden --json");
  EXPECT_EQ(extracted.status, 0);
  EXPECT_THAT(extracted.each("/id"), ElementsAre("0:1", "0:3", "0:4", "0:5", "0:6"));
  const std::uint64_t limit = fs::file_size(scratch / "golden") - 1;
  const Finished smaller = type("extract a --each-kernel -o small --json --max-size " + std::to_string(limit));
  EXPECT_EQ(smaller.status, 0);
  EXPECT_THAT(smaller.each("/reason"), testing::Contains(HasSubstr("raise --max-size")));
  EXPECT_LE(fs::file_size(scratch / "small"), limit);
  EXPECT_EQ(type("extract a --each-kernel -o none --max-size 1k").status, 3);
  EXPECT_FALSE(fs::exists(scratch / "none"));
}

TEST_F(Extract, UpdateAcceptsNewResultsIntoAGoldenFile) {
  record_steps("a", "first upload axpy copy total");
  ASSERT_EQ(type("extract a --each-kernel -o golden").status, 0);
  const auto with = [&](const std::string& build, const std::string& more = "") {
    return type("replay golden --json --with " + image("numerics-" + build + ".fatbin") + more);
  };
  EXPECT_EQ(with("second").status, 1);
  fs::permissions(scratch / "golden", fs::perms::owner_all);
  const Finished updated = with("second", " --update");
  EXPECT_EQ(updated.status, 0) << updated.err;
  EXPECT_EQ(updated.at("/accepted"), "2");
  EXPECT_EQ(fs::status(scratch / "golden").permissions(), fs::perms::owner_all);
  EXPECT_EQ(with("second").status, 0);
  EXPECT_THAT(with("first").each("/verdict"), ElementsAre("mismatch", "exact", "mismatch"));
  EXPECT_THAT(type("replay golden --json").each("/verdict"), ElementsAre("skipped", "exact", "skipped"));
  EXPECT_EQ(type("replay a --update --with " + image("numerics-second.fatbin")).status, 2);
  EXPECT_EQ(type("replay golden --update").status, 2);
}

TEST_F(Extract, AStandaloneProgramNeedsOnlyTheDriver) {
  record({"variables"});
  const Finished extracted = type("extract capture.reprise 1 --standalone -o good");
  ASSERT_EQ(extracted.status, 0) << extracted.out << extracted.err;
  EXPECT_THAT(run_standalone("good").out, testing::StartsWith("exact: 0 of "));
  write_text(scratch / "good/after.bin", std::string(fs::file_size(scratch / "good/after.bin"), 'x'));
  const Finished spoilt = run_built("good");
  EXPECT_EQ(spoilt.status, 1) << spoilt.out;

  record({"failing", "fault"}, {"--force"});
  ASSERT_EQ(type("extract capture.reprise failed --standalone -o bad").status, 0);
  EXPECT_EQ(run_standalone("bad").out, "the launch failed with CUDA_ERROR_ILLEGAL_ADDRESS\n");
}

TEST_F(ExtractOnStandIn, PtxThatCannotBeCompiledIsAnError) {
  record({"demo_good"});
  const Finished extracted = type("extract capture.reprise 1 --standalone -o alone");
  EXPECT_EQ(extracted.status, 2);
  EXPECT_THAT(extracted.err, HasSubstr("PTX compiler"));
}

TEST_F(ExtractOnStandIn, NeverWritesOverWhatIsNotItsOwn) {
  record_steps("a", "first count count");
  write_text(scratch / "notes", "mine");
  for (const char* words : {"-o notes", "-o notes --force", "-o a --force", "-o a --standalone", "-o no/such/file", ""})
    EXPECT_EQ(type(std::string{"extract a 0 "} + words).status, 2) << words;
  EXPECT_EQ(read_text(scratch / "notes"), "mine");
  EXPECT_EQ(type("extract a -o one").status, 2);
  record_steps("b", "first count", "--state digest");
  EXPECT_THAT(type("extract b 0 -o one").out, HasSubstr("replay needs --state full"));
}

TEST_F(ExtractOnStandIn, AFileThatWasDamagedOnItsWaySaysSo) {
  record_steps("a", "first upload axpy");
  ASSERT_EQ(type("extract a 0 -o one").status, 0);
  const std::string whole = read_text(scratch / "one");
  write_text(scratch / "cut", whole.substr(0, whole.size() / 2));
  EXPECT_THAT(type("replay /dev/null").err, HasSubstr("is not a capture"));
  EXPECT_THAT(type("replay cut").err, HasSubstr("cut is cut short"));
  for (const std::size_t at : {std::size_t{3}, whole.find("RPCK") + 100, whole.find("RPST") + 5}) {
    write_text(scratch / "changed", whole.substr(0, at) + static_cast<char>(~whole[at]) + whole.substr(at + 1));
    EXPECT_EQ(type("replay changed").status, 2) << at;
  }
}

}  // namespace
}  // namespace reprise::test
