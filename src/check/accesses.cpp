#include "check/accesses.hpp"

namespace reprise::checking {
namespace {

using capture::Rows;

// Calls visit(to, from, size) for each row.
template <class Visit>
void each_row(const capture::Call& copy, const Visit& visit) {
  const Rows shape = copy.rows.value_or(copy.source_rows.value_or(Rows{copy.size.value(), 1}));
  const Rows packed{shape.width, shape.height, shape.width, shape.depth, shape.width * shape.height};
  const Rows to = copy.rows.value_or(packed);
  const Rows from = copy.source_rows.value_or(packed);
  for (std::uint64_t z = 0; z < shape.depth; ++z)
    for (std::uint64_t y = 0; y < shape.height; ++y)
      visit(copy.address.value_or(0) + z * to.layer_pitch + y * to.pitch,
            copy.source.value_or(0) + z * from.layer_pitch + y * from.pitch, shape.width);
}

}  // namespace

Accesses accesses_of(const capture::Call& copy, const capture::MemoryState& memory) {
  const bool has_destination = copy.address && memory.holding(*copy.address) != nullptr;
  const bool has_source = copy.source && memory.holding(*copy.source) != nullptr;
  Accesses accesses;
  each_row(copy, [&](std::uint64_t to, std::uint64_t from, std::uint64_t size) {
    if (has_destination) accesses.writes.add(to, size);
    if (has_source) accesses.reads.add(from, size);
  });
  return accesses;
}

ByteSet carried_by(const capture::Call& copy, const ByteSet& source) {
  ByteSet carried;
  if (source.empty()) return carried;
  each_row(copy, [&](std::uint64_t to, std::uint64_t from, std::uint64_t size) {
    (source & ByteSet::of_range(from, size)).each_range([&](std::uint64_t start, std::uint64_t bytes) {
      carried.add(start - from + to, bytes);
    });
  });
  return carried;
}

Work work_of(std::uint32_t process, const capture::LaunchMemory& scene) {
  const capture::Launch& launch = scene.launch();
  return {process,     launch.number, scene.kernel().symbol, false, launch.stream, origin_of(scene.labels(), launch),
          launch.graph};
}

Work work_of(std::uint32_t process, const capture::Labels& labels, const capture::Call& call) {
  return {process,   call.next_launch.value_or(0), call.name, true, call.stream.value_or(0), origin_of(labels, call),
          call.graph};
}

}  // namespace reprise::checking
