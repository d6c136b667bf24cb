#pragma once

// The fixture of the tests that need a driver. The same tests run on the stand-in, and with REPRISE_TEST_GPU=1 on a
// real GPU, where they are skipped if there is none.

#include <gmock/gmock.h>

#include <map>

#include "support/scratch.hpp"

namespace reprise::test {

using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Finished {
  int status = 0;  // minus the signal, if one ended it
  std::string out;
  std::string err;

  // A value of the JSON on standard output, by its pointer, such as "/summary/exact". A string comes without quotes.
  std::string at(const std::string& pointer) const;
  // That value for each of "launches".
  Words each(const std::string& pointer) const;
};

// The status of a test program that cannot load a library that it needs.
inline constexpr int kLacksLibrary = 77;

bool on_real_gpu();
// Divides it at spaces.
Words words_of(std::string_view text);
std::size_t occurrences(std::string_view text, std::string_view part);

class DriverTest : public testing::Test {
 protected:
  void SetUp() override;

  static std::string program(const std::string& name) { return test_folder() / name; }
  static std::string command() { return test_folder().parent_path() / "bin" / "reprise"; }
  static std::string preload_library() { return test_folder().parent_path() / "lib" / "libreprise-preload.so"; }

  // Commands run in the scratch folder, with `environment` added.
  Finished run(const Words& words) const;
  Finished reprise(const Words& words) const;
  // The first of `words` is one of the test programs. The capture is capture.reprise unless the options say otherwise.
  Finished record(const Words& words, Words options = {}) const;
  Finished show(const Words& words = {}) const;
  Finished replay(const Words& words = {}) const;

  // Records it, and expects the output and the status that it has without reprise.
  Finished record_unnoticed(Words words, const Words& options = {}) const;
  void expect_all_exact(std::size_t launches, const Words& options = {}) const;
  void expect_round_trip(const Words& words, std::size_t launches, const Words& options = {}) const;

  Scratch scratch;
  Environment environment;
};

// For what only the stand-in can be made to do, and for what gains nothing from a GPU.
class StandInTest : public DriverTest {
 protected:
  void SetUp() override;
};

// For programs that use the CUDA runtime.
class GpuOnlyTest : public DriverTest {
 protected:
  void SetUp() override;
};

}  // namespace reprise::test
