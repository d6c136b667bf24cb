// --junit and --html. tests/page opens the same files in a browser and an XML parser.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using ReportsOnStandIn = WithPipeline<StandInTest>;

TEST_F(ReportsOnStandIn, JunitHasATestForEachLaunch) {
  diff_steps("first upload count axpy", "second upload count axpy");
  EXPECT_EQ(type("diff a b --junit out.xml").status, 1);
  const std::string xml = read_text(scratch / "out.xml");
  EXPECT_THAT(xml, HasSubstr(R"(tests="2" failures="1" errors="0")"));
  EXPECT_THAT(xml, HasSubstr(R"(name="0:0 count"/>)"));
  EXPECT_THAT(xml, HasSubstr(R"(name="0:1 axpy"><failure message="different: it wrote other values">)"));
  EXPECT_EQ(type("replay a --junit out.xml").status, 0);
  EXPECT_THAT(read_text(scratch / "out.xml"), HasSubstr(R"(tests="3" failures="0" errors="0")"));
}

TEST_F(ReportsOnStandIn, ACheckThatComparedNothingIsNotGreen) {
  record_steps("a", "first count");
  for (const std::string words :
       {"replay a --kernel none", "replay missing", "diff a a --rtol x", "diff a a --rtoll 1"}) {
    ASSERT_EQ(type("replay a --junit out.xml --html out.html").status, 0);
    const int status = type(words + " --junit out.xml --html out.html").status;
    EXPECT_GE(status, 2);
    EXPECT_THAT(read_text(scratch / "out.xml"), HasSubstr("<error message="));
    EXPECT_THAT(read_text(scratch / "out.html"), HasSubstr(R"("exit_status":)" + std::to_string(status)));
  }
}

TEST_F(ReportsOnStandIn, AReportThatCannotBeWrittenIsAnErrorAndLosesNothing) {
  record_steps("a", "first count");
  write_rules(R"({"ulp": 1})");
  EXPECT_THAT(type("diff a a --html no/such/folder.html").err, HasSubstr("cannot write no/such/folder.html"));
  EXPECT_EQ(type("diff a a --junit /dev/full").status, 2);
  EXPECT_EQ(type("diff a a --rules rules.json --junit ./rules.json").status, 2);
  EXPECT_EQ(type("diff a a --rules rules.json").status, 0);
}

}  // namespace
}  // namespace reprise::test
