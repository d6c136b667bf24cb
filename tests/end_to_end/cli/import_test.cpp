// reprise import.

#include "support/checkpoint.hpp"
#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to, bool everywhere = false) {
  EXPECT_THAT(text, HasSubstr(from));
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at = everywhere ? at + to.size() : SIZE_MAX)
    text.replace(at, from.size(), to);
  return text;
}

template <class Base>
class WithCheckpoints : public WithPipeline<Base> {
 protected:
  Finished take_in(const std::string& text) const {
    write_text(this->scratch / "kernel.trace", text);
    fs::remove_all(this->scratch / "capture.reprise");
    return this->type("import kernel.trace -o capture.reprise");
  }
  Finished take_in_and_replay(const std::string& text) const {
    const Finished taken = take_in(text);
    EXPECT_EQ(taken.status, 0) << taken.err;
    return this->replay();
  }
};
using Import = WithCheckpoints<DriverTest>;
using ImportOnStandIn = WithCheckpoints<StandInTest>;

TEST_F(Import, DecimalAndHexadecimalWordsReplayWithTheirPointersRelocated) {
  for (const bool hexadecimal : {false, true}) {
    const Finished replayed = take_in_and_replay(Checkpoint{hexadecimal}.gather());
    EXPECT_EQ(replayed.status, 0) << replayed.out << replayed.err;
    EXPECT_THAT(replayed.each("/verdict"), ElementsAre("exact"));
    EXPECT_EQ(replayed.at("/relocated"), R"({"in_arguments":2,"in_memory":1})");
  }
  EXPECT_THAT(type("replay capture.reprise").out,
              HasSubstr("Its old addresses cannot be had, so reprise relocated 2 pointers"));
  EXPECT_EQ(show({"--verify"}).status, 0);
  EXPECT_EQ(type("bench capture.reprise --repeat 2").status, 0);
}

TEST_F(Import, AddressesThatCanBeHadAreKept) {
  const Finished replayed = take_in_and_replay(Checkpoint{.base = 0x2a0004000100}.gather());
  EXPECT_EQ(replayed.status, 0) << replayed.out << replayed.err;
  EXPECT_EQ(replayed.at("/relocated"), "null");
}

TEST_F(Import, AWrongExpectedResultIsAMismatchInMemoryAndInAVariable) {
  const Finished memory = take_in_and_replay(Checkpoint{.error = 1}.gather());
  EXPECT_EQ(memory.status, 1);
  EXPECT_THAT(memory.each("/verdict"), ElementsAre("mismatch"));
  EXPECT_EQ(memory.at("/launches/0/differences/0/argument"), "2");
  EXPECT_THAT(take_in_and_replay(Checkpoint{.expected_launches = 9}.gather()).each("/verdict"),
              ElementsAre("mismatch"));
  EXPECT_THAT(type("replay capture.reprise").out, HasSubstr("variable ocelot_twins"));
}

TEST_F(Import, TexturesAreBound) {
  const Finished replayed = take_in_and_replay(Checkpoint{}.look_up());
  EXPECT_EQ(replayed.status, 0) << replayed.out << replayed.err;
  EXPECT_EQ(take_in_and_replay(Checkpoint{.error = 1}.look_up()).status, 1);
}

TEST_F(Import, ATextureOfSizeMinus1TakesTheRestOfItsAllocation) {
  const Finished replayed = take_in_and_replay(replaced(Checkpoint{}.look_up(), "1024, 1, 1", "-1, 1, 1"));
  EXPECT_EQ(replayed.status, 0) << replayed.out << replayed.err;
  EXPECT_THAT(take_in(replaced(Checkpoint{}.look_up(), "64, 2, 1", "64, -1, 1")).err, HasSubstr("runs past"));
}

TEST_F(ImportOnStandIn, TheTexturesOfOtherKernelsAreLeftAlone) {
  const std::string odd_texels = replaced(Checkpoint{}.look_up(), "[32,0,0,0]", "[32,32,32,0]");
  const Finished taken =
      take_in(replaced(odd_texels, ".entry look_up(", ".entry look_up(.param .u64 p) { exit; } .entry other("));
  EXPECT_THAT(taken.out, HasSubstr("0 textures")) << taken.err;
}

TEST_F(ImportOnStandIn, AFileThatAnEditorSavedGivesTheSameResult) {
  EXPECT_EQ(take_in_and_replay("\xef\xbb\xbf" + replaced(Checkpoint{}.gather(), "\n", "\r\n", true)).status, 0);
  EXPECT_EQ(show().at("/processes/0/command/0"), "a \"quoted\" name");
}

TEST_F(ImportOnStandIn, ABadFileIsRefusedWithItsLineOrKeyAndLeavesNothing) {
  const std::string good = Checkpoint{}.gather();
  const std::vector<std::pair<std::string, const char*>> cases{
      {"", "no Ocelot checkpoint"},
      {"\xff\xfe{", "UTF-16"},
      {good.substr(0, good.size() / 2), "cut short"},
      {good + good, "expected the end of the file"},
      {"{\"a\": " + std::string(100'000, '['), "levels of nesting"},
      {replaced(good, "4026532840", "4294967296"), "line 8: expected a word of 32 bits"},
      {replaced(good, "\"bytes\": 256", "\"bytes\": 260"), "allocations[0].data.image holds 256 bytes of the 260"},
      {replaced(good, "0x1d1b400", "0x1d1b0f0", true), "overlaps"},
      {replaced(good, "post_launch_allocations", "later"), "no contents from after the launch"},
      {replaced(good, "\"gather\"", "\"scatter\""), "is scatter, which the module's PTX does not define"},
      {replaced(good, "\"bytes\": 24", "\"bytes\": 20"), "has 20 bytes, and the kernel takes 24"},
      {replaced(good, "[64, 1, 1]", "[64, 1]"), "kernelLaunch.blockDim is no list of 3"},
      {replaced(good, ".address_size 64", ".address_size 32"), "32 bits"},
      {replaced(good, ".global .u32 ocelot_twins;", ""), "does not declare it"},
      {replaced(Checkpoint{}.look_up(), "64, 2, 1", "64, 3, 1"), "runs past its allocation"},
      {replaced(Checkpoint{}.look_up(), "[32,0,0,0]", "[32,32,32,0]"), "is no texel"}};
  for (const auto& [text, message] : cases) {
    const Finished refused = take_in(text);
    EXPECT_EQ(refused.status, 2) << message;
    EXPECT_THAT(refused.err, HasSubstr(message));
    EXPECT_EQ(files_under(scratch.path()).size(), 1);
  }
}

TEST_F(ImportOnStandIn, ItReplacesNothingAndCannotBeShrunk) {
  take_in(Checkpoint{}.gather());
  EXPECT_THAT(type("import kernel.trace -o capture.reprise").err, HasSubstr("exists already"));
  EXPECT_THAT(type("extract capture.reprise 0 -o one").err, HasSubstr("was imported"));
}

}  // namespace
}  // namespace reprise::test
