#include <gmock/gmock.h>

#include "base/quantity.hpp"
#include "base/shell.hpp"
#include "capture/read/selection.hpp"
#include "image/kernel_name.hpp"
#include "options/record_options.hpp"

namespace reprise::test {
namespace {

using namespace std::chrono_literals;

TEST(Quantities, SizesAreReadAsPeopleTypeThem) {
  const std::pair<const char*, std::uint64_t> cases[] = {
      {"2G", 2ULL << 30}, {"2GiB", 2ULL << 30}, {"500mb", 500'000'000}, {" 1.5 gb ", 1'500'000'000},
      {"4096", 4096},     {"64Ki", 65536},      {"1T", 1ULL << 40}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(parse_size(text), bytes) << text;
  for (const char* text : {"", "G", "-1G", "0", "1,5G", "2GG", "1e3", "nan", "inf", "99999999999T"})
    EXPECT_THROW(parse_size(text), Error) << text;
}

TEST(Quantities, TimesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_duration("30s"), 30s);
  EXPECT_EQ(parse_duration("30"), 30s);
  EXPECT_EQ(parse_duration("0.5 S"), 500ms);
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("2min"), 2min);
  for (const char* text : {"", "0", "-3s", "soon", "1d"}) EXPECT_THROW(parse_duration(text), Error) << text;
}

TEST(LaunchRanges, HaveAnOptionalProcessAndEnd) {
  const auto parsed = [](const char* text) {
    const capture::LaunchRange range = capture::parse_launch_range(text);
    return std::array<std::uint64_t, 3>{range.process, range.first, range.last};
  };
  EXPECT_THAT(parsed("17"), testing::ElementsAre(0, 17, 17));
  EXPECT_THAT(parsed("2:17-40"), testing::ElementsAre(2, 17, 40));
  for (const char* text : {"", "-3", "3-", ":3", "1:2:3", "4-2", "1.5", "99999999999999999999"})
    EXPECT_THROW(parsed(text), Error) << text;
}

TEST(OutputNames, ExpandHostProcessTimeAndVariables) {
  setenv("REPRISE_TEST_RANK", "3", 1);
  EXPECT_EQ(options::expand_output("%h/%p-%t-%q{REPRISE_TEST_RANK}%%", 42, 86400),
            options::host_name() + "/42-19700102-000000-3%");
  for (const char* text : {"%", "%z", "%q{", "%q{REPRISE_TEST_UNSET}"})
    EXPECT_THROW(options::expand_output(text, 0, 0), Error) << text;
}

TEST(ShellWords, AreQuotedOnlyWhenNeeded) {
  EXPECT_EQ(shell_line({"a/b.c", "", "it's", "$x"}), R"(a/b.c '' 'it'\''s' '$x')");
}

TEST(KernelNames, AreShortenedForTables) {
  EXPECT_EQ(short_name("softmax_rows"), "softmax_rows");
  EXPECT_EQ(short_name("_Z5saxpyfPKfPf"), "saxpy");
  EXPECT_EQ(short_name("_ZN12_GLOBAL__N_14fillIfLi4EEEvPT_"), "fill<float, 4>");
  EXPECT_EQ(short_name("_Z5applyPFiiE"), "apply");
  EXPECT_EQ(
      short_name("_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_"),
      "fill<float>");
}

TEST(KernelNames, TooLongForTheDemanglerKeepTheirLeadingNames) {
  const std::string symbol = "_ZN7cutlass6KernelI" + std::string(200000, 'i') + "EEvv";
  EXPECT_EQ(short_name(symbol), "cutlass::Kernel<...>");
  EXPECT_TRUE(KernelPattern{"^cutlass::.*v>$"}.matches(symbol));
}

TEST(KernelPatterns, SearchTheDemangledName) {
  EXPECT_TRUE(KernelPattern{R"(fill<float, \d>)"}.matches("_ZN12_GLOBAL__N_14fillIfLi4EEEvPT_"));
  EXPECT_FALSE(KernelPattern{"GLOBAL"}.matches("_ZN12_GLOBAL__N_14fillIfLi4EEEvPT_"));
  EXPECT_THROW(KernelPattern{"*gemm*"}, Error);
}

}  // namespace
}  // namespace reprise::test
