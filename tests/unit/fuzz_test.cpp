// The inputs with which the fuzzers once found a fault.

#include <gtest/gtest.h>

#include "fuzz/readers.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

TEST(Fuzzing, WhatWasFoundStaysFixed) {
  const std::map<std::string, void (*)(ByteView)> readers{{"capture", &fuzz::read_capture},
                                                          {"fatbin", &fuzz::read_fatbin},
                                                          {"cubin", &fuzz::read_cubin},
                                                          {"ocelot", &fuzz::read_ocelot}};
  const std::vector<fs::path> inputs = files_under(test_folder() / "found");
  EXPECT_FALSE(inputs.empty());
  for (const fs::path& input : inputs)
    EXPECT_NO_THROW(readers.at(input.parent_path().filename())(bytes_of(read_text(input)))) << input;
}

}  // namespace
}  // namespace reprise::test
