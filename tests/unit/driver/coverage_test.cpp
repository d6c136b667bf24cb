#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "support/scratch.hpp"

namespace reprise::test {
namespace {

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, ' ');
  std::istringstream stream{text};
  return {std::istream_iterator<std::string>{stream}, {}};
}

// Every exported symbol that the toolkit's header declares, old versions and per-thread twins included.
std::set<std::string> declared_calls() {
  const std::vector<std::string> words = words_of(read_text(test_folder() / "cuda_api.preprocessed"));
  std::set<std::string> calls;
  for (std::size_t i = 1; i < words.size(); ++i)
    if (words[i - 1] == "CUresult" && words[i].starts_with("cu")) calls.insert(words[i]);
  return calls;
}

TEST(Coverage, EveryCallOfTheToolkitIsClassedOnce) {
  std::string hooked;
  std::string direct;
  std::string undeclared;
#define REPRISE_CALL(call, arity, role) (std::string_view{#role} == "OWN" ? direct : hooked) += #call " ";
#define REPRISE_STREAM_CALL(call, arity, role, suffix) hooked += #call " " #call #suffix " ";
#define REPRISE_HARMLESS(...) direct += #__VA_ARGS__ " ";
#define REPRISE_HARMLESS_UNDECLARED(...) undeclared += #__VA_ARGS__ " ";
#include "driver/calls.def"

  std::set<std::string> unclassed = declared_calls();
  ASSERT_GT(unclassed.size(), 600);
  for (const std::string& call : words_of(hooked + direct))
    EXPECT_EQ(unclassed.erase(call), 1) << call << " is listed twice, or is no call";
  // The twin of an intercepted call has to be intercepted too, so only the others get theirs for free.
  for (const std::string& call : words_of(direct + undeclared))
    for (const char* suffix : {"", "_ptsz", "_ptds"}) unclassed.erase(call + suffix);
  EXPECT_THAT(unclassed, testing::IsEmpty()) << "add these to src/driver/calls.def";
}

}  // namespace
}  // namespace reprise::test
