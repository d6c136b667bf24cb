// Who can read what reprise writes, what a file to send holds, and the program's own defences.

#include <sys/personality.h>

#include "options/record_options.hpp"
#include "support/pipeline_test.hpp"

namespace reprise::test {
namespace {

using Privacy = PipelineTest;

class PrivacyOnStandIn : public WithPipeline<StandInTest> {
 protected:
  Finished with_umask(const std::string& mask, const Words& words) const {
    Words all{"sh", "-c", "umask " + mask + "; exec \"$@\"", "sh", command()};
    all.insert(all.end(), words.begin(), words.end());
    return run(all);
  }
  void expect_modes(const std::string& name, int of_files, int of_folders) const {
    std::vector<fs::path> paths{scratch / name};
    if (fs::is_directory(paths[0])) paths.insert(paths.end(), fs::recursive_directory_iterator{scratch / name}, {});
    for (const fs::path& path : paths)
      EXPECT_EQ(static_cast<int>(fs::status(path).permissions() & fs::perms::all),
                fs::is_directory(path) ? of_folders : of_files)
          << path;
  }
};

TEST_F(PrivacyOnStandIn, ACaptureAndAllThatIsMadeFromItAreTheOwnersAlone) {
  ASSERT_EQ(with_umask("0", {"record", "-o", "a", program("pipeline"), "first", "count"}).status, 0);
  for (const char* words : {"extract a 0 -o one", "extract a 0 --standalone -o alone", "export a 0 -o arrays",
                            "replay a --junit xml --html html"})
    EXPECT_EQ(with_umask("0", words_of(words)).status, 0) << words;
  for (const char* name : {"a", "one", "alone", "arrays", "xml", "html"}) expect_modes(name, 0600, 0700);
  EXPECT_EQ(with_umask("027", {"record", "-o", "b", "sh", "-c", "umask"}).out, "0027\n");
}

TEST_F(PrivacyOnStandIn, AJobInAGroupsFolderIsOpenToThatGroup) {
  fs::create_directory(scratch / "team");
  fs::permissions(scratch / "team", fs::perms{02775});
  const auto record_into = [&](Words words) {
    words.insert(words.end(), {program("pipeline"), "first", "count"});
    EXPECT_EQ(with_umask("077", words).status, 0);
  };
  record_into({"record", "-o", "team/job", "--job", "x"});
  expect_modes("team/job", 0660, 0770);
  record_into({"record", "-o", "team/alone"});
  expect_modes("team/alone", 0600, 0700);
  fs::permissions(scratch / "team", fs::perms{01777});
  record_into({"record", "-o", "team/public", "--job", "x"});
  expect_modes("team/public", 0600, 0700);
}

TEST_F(Privacy, AFileToSendHasNoArgumentsHostOrFolders) {
  record_steps("a", "first upload=1.2345678 axpy", "--stacks");
  for (const char* words : {"extract a 0 -o sent/one", "extract a --each-kernel -o sent/golden",
                            "extract a 0 --standalone -o sent/alone", "export a 0 -o sent/arrays"}) {
    fs::create_directory(scratch / "sent");
    ASSERT_EQ(type(words).status, 0) << words;
  }
  for (const fs::path& file : files_under(scratch / "sent"))
    for (const std::string& secret : {std::string{"upload=1.2345678"}, '"' + options::host_name() + '"',
                                      '"' + options::host_name() + ':', program("pipeline")})
      EXPECT_EQ(occurrences(read_text(file), secret), 0) << file << secret;
  EXPECT_EQ(type("replay sent/golden").status, 0);
}

TEST_F(Privacy, AReportHasNoneOfTheProgramsArguments) {
  diff_steps("first upload=1.2345678 axpy", "second upload=1.2345678 axpy", "--state digest");
  EXPECT_THAT(type("diff a b --junit xml --html html").out, HasSubstr("upload=1.2345678"));
  for (const char* report : {"xml", "html"}) {
    EXPECT_EQ(occurrences(read_text(scratch / report), "upload=1.2345678"), 0) << report;
    EXPECT_NE(occurrences(read_text(scratch / report), "-- PROGRAM ARGS..."), 0) << report;
  }
}

TEST_F(Privacy, ExportStopsWhereACopyOrALaunchShowedTheBufferToEnd) {
  ASSERT_EQ(record({"pooled"}).status, 0);
  for (const std::string launch : {"0", "1"}) {
    ASSERT_EQ(reprise({"export", "capture.reprise", launch, "-o", launch}).status, 0);
    for (const char* array : {"argument0-before.npy", "argument1-after.npy"})
      EXPECT_EQ(fs::file_size(scratch / launch / array), 128 + 20480 * sizeof(float)) << launch << array;
  }
  type("export capture.reprise 1 --whole -o whole");
  EXPECT_EQ(occurrences(read_text(scratch / "whole/argument1-after.npy"), "a neighbour"), 1);
}

TEST_F(PrivacyOnStandIn, AddressRandomisationStaysOnUnlessItIsTurnedOff) {
  const auto is_randomised = [&](const std::string& options) {
    const std::string flags = type("record --force " + options + " -- cat /proc/self/personality").out;
    return (std::stoul(flags, nullptr, 16) & ADDR_NO_RANDOMIZE) == 0;
  };
  if (run({"setarch", "-R", "true"}).status != 0 || run({"cat", "/proc/self/personality"}).out != "00000000\n")
    GTEST_SKIP() << "address randomisation cannot be changed here";
  EXPECT_TRUE(is_randomised(""));
  EXPECT_TRUE(is_randomised("--aslr"));
  EXPECT_FALSE(is_randomised("--no-aslr"));
}

}  // namespace
}  // namespace reprise::test
