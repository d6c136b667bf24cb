#include "analysis/values.hpp"

namespace reprise::analysis {

numeric::Statistics written_statistics(const Buffers& buffers, const Buffer& buffer) {
  const std::vector<Piece>& pieces = buffers.touched().at(buffer.key());
  const numeric::ElementType type = buffers.type_of(buffer).type;
  std::vector<numeric::Statistics> parts(pieces.size());
  each_piece(buffers, pieces, type, [&](std::size_t i, std::uint64_t /*offset*/, ByteView after, const auto& before) {
    parts[i] = statistics_of(type, after, before());
  });
  numeric::Statistics all;
  for (const numeric::Statistics& part : parts) all.merge(part);
  return all;
}

numeric::Statistics passed_statistics(const Buffers& buffers, const Buffer& buffer) {
  return statistics_of(buffers.type_of(buffer).type,
                       buffers.read(buffer.start(), std::min(kFirstBytes, buffers.room_of(buffer)), false));
}

}  // namespace reprise::analysis
