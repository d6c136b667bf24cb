#pragma once

// What one test's kernels wrote, and the file that holds it. Nothing in it depends on the machine or on addresses.

#include "base/byte_set.hpp"
#include "base/file.hpp"
#include "golden/route.hpp"

namespace reprise::golden {

inline constexpr std::uint64_t kLargestGolden = std::uint64_t{1} << 30;

// One buffer that a launch wrote.
struct Output {
  Route route{};
  numeric::ElementType dtype = numeric::ElementType::bytes;
  std::optional<capture::Extents> shape{};
  std::vector<ByteSet::Step> written{};  // from the buffer's start
  Bytes values{};                        // of those bytes, in order
  REPRISE_FIELDS(route, dtype, shape, written)
};

struct GoldenLaunch {
  std::string kernel{};  // without template arguments, which tuning changes
  std::vector<Output> outputs{};
  bool is_traced = false;  // in full
  REPRISE_FIELDS(kernel, outputs, is_traced)
};

struct Golden {
  std::vector<GoldenLaunch> launches{};
  REPRISE_FIELDS(launches)
};

Bytes file_bytes(const Golden& golden);
// Throws an Error that says what is wrong with it.
Golden parse_golden(ByteView file);

// The Error names the file and the remedy.
Golden read_golden(const fs::path& path);
// It replaces an earlier file whole, or not at all. Returns its size.
std::uint64_t write_golden(const fs::path& path, const Golden& golden);

}  // namespace reprise::golden
