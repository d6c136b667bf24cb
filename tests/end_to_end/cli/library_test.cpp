// libreprise.so, through its public header.

#include <numeric>

#include "reprise/capture.hpp"
#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using testing::ThrowsMessage;

class Library : public PipelineTest {
 protected:
  // The workers inherit it.
  void SetUp() override {
    PipelineTest::SetUp();
    if (!on_real_gpu()) setenv("LD_LIBRARY_PATH", (test_folder() / "standin").c_str(), 1);
  }
  Capture recorded(const std::string& name, std::string_view steps, const std::string& options = "") const {
    record_steps(name, steps, options);
    return Capture{scratch / name};
  }
};

TEST_F(Library, WalksLaunchesAndReadsTheirBuffers) {
  // The launches outlive the capture that they came from.
  const std::vector<Launch> launches = recorded("a", "first upload count=5 count=9 copy").launches("1-2");
  ASSERT_EQ(launches.size(), 2);
  EXPECT_EQ(to_string(launches[0].id), "0:1");
  EXPECT_EQ(launches[0].kernel, "count(int*, int)");
  EXPECT_THAT(launches[0].grid, ElementsAre(160, 1, 1));
  EXPECT_EQ(launches[0].argument<int>(1), 9);

  const Buffer words = launches[0].buffer(0);
  std::vector<int> expected(160UL * 128);
  std::iota(expected.begin(), expected.end(), 5);
  EXPECT_EQ(words.before<int>(), expected);
  EXPECT_THAT(words.after<int>(2), ElementsAre(9, 10));
  EXPECT_EQ(words.dtype, "i32");
  EXPECT_EQ(words.is_written, true);
  EXPECT_EQ(launches[1].buffer(0).is_written, false);
}

TEST_F(Library, SaysWhatIsWrongAndNeverMakesBytesUp) {
  EXPECT_THAT([&] { Capture{scratch / "missing"}; }, ThrowsMessage<Error>(HasSubstr("missing")));
  const Capture capture = recorded("a", "first count");
  const Launch launch = capture.launches().at(0);
  EXPECT_THAT([&] { launch.buffer(1); }, ThrowsMessage<Error>(HasSubstr("holds no pointer")));
  EXPECT_THAT([&] { launch.argument<double>(1); }, ThrowsMessage<Error>(HasSubstr("has 4 bytes, not 8")));
  EXPECT_THAT([&] { launch.argument<int>(2); }, ThrowsMessage<Error>(HasSubstr("there is no argument 2")));
  EXPECT_THAT([&] { launch.buffer(0).before<int>(1 << 22); }, ThrowsMessage<Error>(HasSubstr("no memory at")));
  EXPECT_THROW(capture.launches("", "("), Error);
  EXPECT_THROW(capture.each_launch([](const Launch&) { throw std::logic_error{"the program's own"}; }),
               std::logic_error);
  const Buffer hashed = recorded("b", "first count", "--state digest").launches().at(0).buffer(0);
  EXPECT_THAT([&] { hashed.after<int>(); }, ThrowsMessage<Error>(HasSubstr("--state full")));
}

TEST_F(Library, ReplaysAsTheCommandDoes) {
  const Capture capture = recorded("a", "first upload axpy copy");
  EXPECT_TRUE(capture.replay().holds());
  ReplayOptions options;
  options.with = {test_folder() / "images/numerics-second.fatbin"};
  const Report<Verdict> changed = capture.replay(options);
  EXPECT_EQ(changed.status, ExitStatus::finding);
  EXPECT_EQ(changed.launches.at(0).verdict, Verdict::mismatch);
  EXPECT_EQ(changed.launches.at(1).verdict, Verdict::exact);
  EXPECT_THAT(testing::PrintToString(changed), HasSubstr("argument 2, element 12345"));
  options.ulp = 1;
  EXPECT_EQ(capture.replay(options).launches.at(0).verdict, Verdict::close);
  options.kernel = "no such kernel";
  EXPECT_EQ(capture.replay(options).status, ExitStatus::inconclusive);
}

TEST_F(Library, DiffsAsTheCommandDoes) {
  const Capture first = recorded("a", "first upload count axpy");
  EXPECT_TRUE(first.diff(recorded("b", "first upload count axpy")).holds());
  const Report<Outcome> report = first.diff(recorded("c", "second upload count axpy"));
  EXPECT_EQ(report.status, ExitStatus::finding);
  EXPECT_EQ(report.launches.at(0).verdict, Outcome::equal);
  EXPECT_EQ(report.launches.at(1).verdict, Outcome::different);
  EXPECT_THAT(report.summary, HasSubstr("First divergence: 0:1 axpy"));
}

TEST_F(Library, NeverDropsAnOptionInSilence) {
  record_steps("a", "first count");
  const auto capture = detail::owned(reprise_open((scratch / "a").c_str()), &reprise_close);
  struct {
    RepriseOptions known;
    std::uint64_t later;
  } options{};
  EXPECT_EQ(reprise_replay(capture.get(), &options.known), nullptr);
  EXPECT_THAT(reprise_error(), HasSubstr("set struct_size"));
  options.known.struct_size = sizeof options;
  EXPECT_EQ(reprise_status(detail::owned(reprise_replay(capture.get(), &options.known), &reprise_close_report).get()),
            0);
  options.later = 1;
  EXPECT_EQ(reprise_replay(capture.get(), &options.known), nullptr);
  EXPECT_THAT(reprise_error(), HasSubstr("upgrade the library"));
  EXPECT_EQ(reprise_open(nullptr), nullptr);
}

TEST_F(Library, TheExampleTestPassesTheDemoAndFailsItsBug) {
  record({"demo_good"}, {"-o", "demo.reprise"});
  const Finished good = run({program("capture_test")});
  EXPECT_EQ(good.status, 0) << good.out;
  record({"demo_bug"}, {"--force", "-o", "demo.reprise"});
  const Finished bad = run({program("capture_test")});
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.out, HasSubstr("launch 0:2, element 255"));
}

}  // namespace
}  // namespace reprise::test
