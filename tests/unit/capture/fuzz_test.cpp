// The fuzzers' targets on seeded damage, so that they run without libFuzzer too.

#include <gtest/gtest.h>

#include <random>

#include "fuzz/readers.hpp"
#include "image/fatbin.hpp"
#include "support/checkpoint.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

void expect_to_survive_damage(void (*read)(ByteView), const std::string& whole) {
  ASSERT_FALSE(whole.empty());
  std::mt19937 random{7};
  for (int trial = 0; trial < 100; ++trial) {
    std::string damaged = whole.substr(0, trial % 4 == 0 ? 1 + random() % whole.size() : whole.size());
    // A digit in a digit's place keeps text well-formed, and so gets past the parser.
    for (int i = 0; i < trial % 16; ++i) {
      char& byte = damaged[random() % damaged.size()];
      byte = static_cast<char>(byte >= '0' && byte <= '9' ? '0' + random() % 10 : random());
    }
    EXPECT_NO_THROW(read(bytes_of(damaged))) << "trial " << trial;
  }
}

void expect_to_survive_damage(const fs::path& capture) {
  std::string input;
  for (const fs::path& file : files_under(capture))
    if (file.filename() != "seal.json")
      input += "\n>>> " + file.lexically_relative(capture).string() + "\n" + read_text(file);
  expect_to_survive_damage(&fuzz::read_capture, input);
}

TEST(FuzzTargets, Capture) {
  for (const char* name :
       {"format-1.reprise", "format-1-tensors.reprise", "format-2.reprise", "format-2-graph.reprise"})
    expect_to_survive_damage(test_folder() / "captures" / name);
}

TEST(FuzzTargets, Golden) {
  expect_to_survive_damage(&fuzz::read_golden,
                           R"({"launches":[{"kernel":"k","outputs":[{"argument":1,"dtype":"u16","shape":[1],)"
                           R"("written":[{"line":10,"mask":3},{"line":11,"mask":0}]}]}]})"
                           "\nab");
}

TEST(FuzzTargets, Xla) {
  expect_to_survive_damage(&fuzz::read_xla,
                           "Thunk:#name=a/b,hlo_op=c#\n- a.py:7:1[&lt;module&gt;]\n-- b.py:3:2[f] g\n");
}

TEST(FuzzTargets, Fatbin) {
  expect_to_survive_damage(&fuzz::read_fatbin, read_text(test_folder() / "images/first-lz4.fatbin"));
}

TEST(FuzzTargets, Cubin) {
  expect_to_survive_damage(&fuzz::read_cubin, read_text(test_folder() / "images/ocelot.cubin"));
  const Bytes with_lines = read_file(test_folder() / "images/checked-first.fatbin", SIZE_MAX);
  expect_to_survive_damage(&fuzz::read_cubin,
                           std::string{text_of(image::choose_code(with_lines, TEST_ARCHITECTURE).at(0).bytes)});
}

TEST(FuzzTargets, Ocelot) { expect_to_survive_damage(&fuzz::read_ocelot, Checkpoint{}.gather()); }

}  // namespace
}  // namespace reprise::test
