// Files as people and their tools give them, and runs whose outcome needs explaining.

#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Inputs = PipelineTest;
using InputsOnStandIn = WithPipeline<StandInTest>;

TEST_F(InputsOnStandIn, RulesCodeAndFilesComeThroughPipes) {
  const auto piped = [&](const std::string& file, const std::string& words) {
    return run({"sh", "-c", "cat \"$1\" | \"$0\" " + words, command(), file, program("pipeline")}).status;
  };
  EXPECT_EQ(diff_steps("first upload axpy", "second upload axpy").status, 1);
  write_rules(R"({"rtol": 1e-3})");
  EXPECT_EQ(piped("rules.json", "diff a b --rules /dev/stdin"), 0);
  write_rules(R"({"kernel": "divide", "ignore": true})");
  EXPECT_EQ(piped("rules.json", R"(record --on nan --rules /dev/stdin -- "$2" first nan count)"), 0);
  EXPECT_EQ(piped(program("images/numerics-second.fatbin"), "replay a --with /dev/stdin"), 1);
  type("extract a 0 -o one");
  EXPECT_EQ(piped("one", "replay /dev/stdin"), 0);
}

TEST_F(Inputs, CodeMayHaveAByteOrderMarkAndWindowsLineEnds) {
  const auto save_on_windows = [&](const std::string& image, const std::string& name) {
    std::string text{kByteOrderMark};
    for (const char letter : read_text(program("images/" + image)))
      text += letter == '\n' ? "\r\n" : std::string{letter};
    write_text(scratch / name, text);
  };
  record_steps("a", "first upload axpy");
  save_on_windows("numerics.cu", "new.cu");
  const Finished built = type("replay a --with new.cu");
  EXPECT_EQ(built.status, 0) << built.out << built.err;
  write_text(scratch / "wide.cu", std::string{"\xff\xfe/\0", 4});
  EXPECT_THAT(type("replay a --with wide.cu").err, HasSubstr("UTF-16"));

  record({"basic"});
  save_on_windows("first.ptx", "new.ptx");
  EXPECT_EQ(replay({"--with", "new.ptx"}).status, 0);
}

TEST_F(Inputs, TheOnlyLaunchOfAFileNeedsNoNumber) {
  record_steps("a", "first count upload axpy");
  EXPECT_THAT(type("extract a -o one").err, HasSubstr("name a launch"));
  ASSERT_EQ(type("extract a 1 -o one").status, 0);
  EXPECT_EQ(type("extract one -o again --json").each("/id"), Words{"0:1"});
  for (const char* words :
       {"extract one --standalone -o alone", "extract a --kernel axpy --standalone -o named", "export one -o arrays"})
    EXPECT_EQ(type(words).status, 0) << words;
}

TEST_F(Inputs, AProgramThatExpectsItsOnlyLaunchToFailKeepsItsStatus) {
  const Finished recorded =
      reprise({"record", "--skip", "1", "--", "sh", "-c", "\"$0\" fault; true", program("failing")});
  EXPECT_THAT(recorded.err, HasSubstr("faulted or never finished"));
  EXPECT_EQ(recorded.status, 0);
}

// Each region of each file in turn is zeroed, or overwritten with the bytes that follow it.
TEST_F(InputsOnStandIn, AZeroedOrShiftedRegionOfAnyFileIsDamage) {
  record_steps("a", "first count=1 count=2 count=3 count=4");
  type("extract a 0 -o one");
  fs::copy(scratch / "a", scratch / "b", fs::copy_options::recursive);
  for (const fs::path& file : files_under(scratch / "b")) {
    const std::string good = read_text(file);
    const std::size_t line = good.rfind('\n', good.rfind(R"("type":"launch")")) + 1;
    const std::size_t line_before = good.rfind('\n', good.rfind(R"("type":"launch")", line)) + 1;
    Words versions{std::string(good.size(), '\0'), std::string{good}.replace(good.size() - 1, 1, 1, '\1')};
    if (file.filename() == "launches.idx")
      versions = {versions[0], std::string{good}.replace(0, 80, 80, '\0'), std::string{good}.replace(240, 80, 80, '\0'),
                  std::string{good}.replace(80, 80, good, 160, 80)};
    if (file.filename() == "states.bin") {
      const std::size_t last = good.rfind("RPST") - 8;
      const std::size_t alike = good.rfind("RPST", good.rfind("RPST", last) - 1) - 8;
      versions.push_back(std::string{good}.replace(alike, good.size() - last, good, last));
    }
    if (file.filename() == "journal.jsonl") {
      const std::size_t size = good.find('\n', line) - line;
      versions.push_back(std::string{good}.replace(line_before, size, good, line, size));
    }
    for (const std::string& version : versions) {
      ASSERT_EQ(version.size(), good.size());
      write_text(file, version);
      const Finished compared = type("diff a b");
      EXPECT_EQ(compared.status, 2) << file;
      EXPECT_THAT(compared.err, HasSubstr(file.filename()));
      if (file.filename() != "launches.idx") continue;
      EXPECT_EQ(type("show b").status, 2);
      EXPECT_EQ(type("replay b --kernel count").status, 2);
    }
    write_text(file, good);
  }
  const std::string archive = read_text(scratch / "one");
  const std::size_t second_member = archive.find("process-0");
  for (const std::size_t size : {std::size_t{512}, archive.size() - second_member}) {
    write_text(scratch / "one", std::string{archive}.replace(second_member, size, size, '\0'));
    EXPECT_EQ(type("show one").status, 2);
  }
}

}  // namespace
}  // namespace reprise::test
