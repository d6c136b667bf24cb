#include "fuzz/readers.hpp"

#ifndef READER  // the build names one; the linter does not
#define READER read_capture
#endif

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  reprise::fuzz::READER({data, size});
  return 0;
}
