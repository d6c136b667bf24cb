// replay --with, and other geometry.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

class NewCode : public PipelineTest {
 protected:
  static std::string image(const std::string& name) { return test_folder() / "images" / name; }
  // The stand-in knows a module by such a kernel.
  void write_source(const std::string& kernel) const {
    write_text(scratch / "new.cu", R"(extern "C" __global__ void numerics_original() {})" + kernel);
  }
};

TEST_F(NewCode, FailsTheChangedKernelAloneInEveryKindOfImage) {
  record({"basic"});
  for (const std::string kind : {".cubin", ".ptx", ".fatbin"}) {
    EXPECT_EQ(replay({"--with", image("first" + kind)}).status, 0) << kind;
    const Finished replayed = replay({"--with", image("second" + kind)});
    EXPECT_EQ(replayed.status, 1) << kind;
    EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact", "exact", "mismatch", "exact", "exact"));
    EXPECT_EQ(replayed.at("/code"), "new");
    EXPECT_EQ(replayed.at("/new_code/launches"), "5");
  }
}

TEST_F(NewCode, SeesTheRecordedVariables) {
  record({"variables"});
  const Finished replayed = replay({"--with", image("second.fatbin")});
  EXPECT_EQ(replayed.status, 0) << replayed.out;
}

TEST_F(NewCode, ComesFromAnExecutable) {
  record({"demo_good"});
  EXPECT_EQ(replay({"--with", program("demo_good")}).status, 0);
  EXPECT_THAT(replay({"--with", program("demo_bug")}).each("/verdict"),
              ElementsAre("exact", "exact", "mismatch", "exact", "mismatch"));
}

TEST_F(NewCode, IsBuiltFromSource) {
  record_steps("capture.reprise", "first upload axpy copy");
  const Finished same = replay({"--with", image("numerics.cu")});
  EXPECT_EQ(same.status, 0) << same.out << same.err;
  EXPECT_THAT(replay({"--with", image("numerics.cu"), "--nvrtc=-DSECOND_BUILD"}).each("/verdict"),
              ElementsAre("mismatch", "exact"));
  EXPECT_EQ(replay({"--with", image("numerics.cu"), "--nvrtc=-DSECOND_BUILD", "--ulp", "1"}).status, 0);
  write_source("\n__global__ void copy(const float* in, float* out) { out[0] = inn[0]; }");
  const Finished broken = replay({"--with", "new.cu"});
  EXPECT_EQ(broken.status, 2);
  EXPECT_THAT(broken.err, testing::AllOf(HasSubstr("new.cu(2)"), HasSubstr(R"("inn" is undefined)")));
}

TEST_F(NewCode, FloatAtomicsThatAreOnePercentWrongFail) {
  record_steps("capture.reprise", "first upload total");
  EXPECT_EQ(replay({"--with", image("numerics-first.fatbin")}).status, 0);
  const Finished replayed = replay({"--with", image("numerics-second.fatbin")});
  EXPECT_EQ(replayed.status, 1);
  EXPECT_THAT(replayed.each("/verdict"), ElementsAre("mismatch"));
}

TEST_F(NewCode, WithOtherArgumentsIsNotRun) {
  record_steps("capture.reprise", "first upload axpy copy");
  write_source("__global__ void copy(const float*, float*, int) {}");
  const Finished replayed = replay({"--with", "new.cu", "--allow-skipped"});
  EXPECT_EQ(replayed.status, 3);
  EXPECT_THAT(replayed.each("/reason"), ElementsAre(HasSubstr("other arguments")));
}

TEST_F(NewCode, ThatTestsNothingIsInconclusive) {
  record_steps("capture.reprise", "first copy upload axpy");
  const Finished unrelated = replay({"--with", image("first.cubin")});
  EXPECT_EQ(unrelated.status, 3);
  EXPECT_EQ(unrelated.at("/new_code/left_out/0/launches"), "1");
  const Finished idle = replay({"0", "--with", image("numerics-first.fatbin")});
  EXPECT_EQ(idle.status, 3);
  EXPECT_EQ(idle.at("/new_code/changed_nothing"), "1");
  EXPECT_EQ(replay({"--with", image("numerics-first.fatbin")}).at("/new_code/launches"), "1");
}

TEST_F(NewCode, AFileWithoutKernelsIsAnError) {
  record_steps("capture.reprise", "first count");
  write_text(scratch / "notes.txt", "no code");
  for (const std::string& file : Words{"notes.txt", "missing.cubin", ".", program("decoy")}) {
    const Finished replayed = replay({"--with", file});
    EXPECT_EQ(replayed.status, 2) << file;
    EXPECT_THAT(replayed.err, HasSubstr(file));
  }
}

TEST_F(NewCode, RunsInAnotherGeometry) {
  record_steps("capture.reprise", "first upload axpy");
  EXPECT_EQ(replay({"--grid", "80", "--block", "256,1", "--shared", "1K"}).status, 0);
  EXPECT_THAT(replay({"--grid", "80"}).each("/verdict"), ElementsAre("mismatch"));
  EXPECT_EQ(replay({"--block", "4096"}).status, 3);
  EXPECT_EQ(replay({"--block", "0"}).status, 2);
}

}  // namespace
}  // namespace reprise::test
