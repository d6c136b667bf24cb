#pragma once

// Differences between two results of a launch, buffer by buffer.

#include "analysis/buffers.hpp"

namespace reprise::diff {

using namespace analysis;

// What the rules make of a difference, the mildest first.
enum class Standing { ignored, close, noise, undecided, beyond };
constexpr std::array<std::string_view, 5> enum_names(Standing /*unused*/) {
  return {"ignored", "close", "noise", "undecided", "beyond"};
}

// How many elements differ in each stretch of the buffer, from its start to the last chunk that was written.
struct DifferenceMap {
  std::uint64_t bin = 0;  // bytes
  std::vector<std::uint64_t> counts;
  REPRISE_FIELDS(bin, counts)
};

struct Difference {
  std::optional<std::uint32_t> argument;
  std::optional<std::uint64_t> argument_offset;  // of the first byte that differs, from the argument's pointer
  std::uint32_t allocation = 0;
  capture::MemoryKind kind = capture::MemoryKind::device;
  std::string name;
  std::uint64_t offset = 0;  // of that byte, from the start of the allocation
  std::uint64_t count = 0;
  // From that byte on. Both are empty when only hashes were compared; the figures then cover whole chunks.
  Bytes expected;
  Bytes actual;
  std::optional<std::uint32_t> member;  // where the pointer lies in an argument that is a struct
  Standing standing = Standing::beyond;
  std::optional<numeric::ValueDifference> values;
  DifferenceMap map;
  std::optional<TensorPlace> place;  // of the first byte that differs
  Buffer::Key buffer;                // stays in the process that compared
  REPRISE_FIELDS(argument, argument_offset, allocation, kind, name, offset, count, expected, actual, member, standing,
                 values, map, place)
};

// One chunk in two results, and what it held before each. An element counts only if one of the two changed it.
struct ChunkVersions {
  Bytes expected_before;
  Bytes expected;
  Bytes actual_before;
  Bytes actual;
};

// `load` is called from several threads.
std::vector<Difference> compare_bytes(const LaunchBuffers& buffers, const std::vector<ChunkKey>& chunks,
                                      const std::function<ChunkVersions(ChunkKey)>& load);
// For chunks of which it is only known that they differ.
std::vector<Difference> compare_hashes(const LaunchBuffers& buffers, const std::vector<ChunkKey>& chunks);

inline constexpr std::string_view kTypeInDoubt =
    "it is within the tolerance only if its buffers hold floats, which is a guess; state their type with --dtype or a "
    "rule";

Standing worst_standing(const std::vector<Difference>& differences);
// The rules that would settle those that are undecided for want of a type.
std::vector<std::string> rules_to_state_types(const std::string& symbol, const std::vector<Difference>& differences);

}  // namespace reprise::diff
