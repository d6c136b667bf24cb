#include "analysis/rules.hpp"

#include <gmock/gmock.h>

#include "base/error.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

using testing::HasSubstr;

std::vector<analysis::Rule> rules_in(std::string_view text) {
  const Scratch scratch;
  write_text(scratch / "rules.json", text);
  return analysis::read_rules(scratch / "rules.json");
}

std::string refusal(std::string_view text) {
  try {
    rules_in(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Rules, TheLaterRuleWins) {
  const analysis::Rules rules{rules_in(R"({"rules": [
    {"rtol": 1e-5, "atol": 1},  // for all
    /* but */ {"kernel": "soft", "ulp": 2},
    {"kernel": "softmax", "argument": 1, "dtype": "bfloat16", "nondeterministic": true},
    {"kernel": "^log", "ignore": true},
    {"kernel": "log_softmax", "argument": 0, "ignore": false}
  ]})")};
  EXPECT_EQ(rules.list()[2].line, 4);
  EXPECT_EQ(rules.policy("gemm", 0).tolerance.value().atol, 1);
  EXPECT_EQ(rules.policy("softmax", 0).tolerance.value().atol, 0);
  EXPECT_EQ(rules.policy("softmax", 0).tolerance.value().ulp, 2);
  EXPECT_FALSE(rules.policy("softmax", 0).nondeterministic);
  EXPECT_TRUE(rules.policy("softmax", 1).nondeterministic);
  EXPECT_EQ(rules.policy("softmax", 1).dtype, numeric::ElementType::bf16);
  EXPECT_TRUE(rules.ignores("logit"));
  EXPECT_FALSE(rules.ignores("log_softmax"));
}

TEST(Rules, AFileSavedOnWindowsReadsTheSame) {
  const auto rules = rules_in("\xef\xbb\xbf// ours\r\n{\"rules\": [\r\n\t{\"kernel\": \"a\", \"ulp\": 2.0}\r\n]}\r\n");
  ASSERT_EQ(rules.size(), 1);
  EXPECT_EQ(std::tuple(rules[0].line, rules[0].ulp), std::tuple(3, 2));
}

TEST(Rules, EachMistakeNamesItsLineAndCause) {
  for (const auto& [rule, cause] : {std::pair{R"({"rtoll": 1})", R"("rtoll": a rule has no such key)"},
                                    {R"({"rtol": "1e-3"})", "without quotes"},
                                    {R"({"rtol": -1})", "0 or more"},
                                    {R"({"ulp": 1.5})", "whole number"},
                                    {R"({"ulp": 1, "ulp": 2})", "given twice"},
                                    {R"({"dtype": "real"})", "not an element type"},
                                    {R"({"ignore": "yes"})", "true or false"},
                                    {R"({"kernel": "(", "ulp": 1})", "regular expression"},
                                    {R"({"kernel": "\bsum", "ulp": 1})", "backspace"},
                                    {R"({"kernel": ["a"], "ulp": 1})", "some text"},
                                    {R"({"kernel": "a"})", "says nothing"},
                                    {R"({"ulp": 1,})", "no comma before"},
                                    {R"("softmax")", "shape of a rules file"}}) {
    EXPECT_THAT(refusal(fmt::format("{{\"rules\": [\n{{\"ulp\": 1}},\n{}]}}", rule)),
                testing::AllOf(HasSubstr("rules.json, line 3: "), HasSubstr(cause)));
  }
  EXPECT_THAT(refusal(""), HasSubstr("not JSON"));
  EXPECT_THAT(refusal("{}"), HasSubstr(R"(there is no "rules")"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("shape of a rules file"));
  EXPECT_THAT(refusal(std::string(2 << 20, ' ')), HasSubstr("1.0 MiB"));
}

TEST(Rules, ASuggestedRuleReadsBackAndMatchesItsKernelAlone) {
  const std::string symbol = "_ZN5tests5scaleIjEEvPT_S1_";
  analysis::Rule rule = analysis::rule_for(symbol, 0);
  rule.nondeterministic = true;
  const analysis::Rules rules{rules_in(fmt::format(R"({{"rules": [{}]}})", rule_text(rule)))};
  EXPECT_TRUE(rules.policy(symbol, 0).nondeterministic);
  EXPECT_FALSE(rules.policy(symbol, 1).nondeterministic);
  EXPECT_FALSE(rules.policy("_ZN5tests5scaleIfEEvPT_S1_", 0).nondeterministic);
}

}  // namespace
}  // namespace reprise::test
