#include "support/tamper.hpp"

#include "capture/read/capture.hpp"
#include "capture/write/process_writer.hpp"

namespace reprise::test {

using namespace capture;

void copy_with_lie(const fs::path& from, const fs::path& to, const Tampering& tampering) {
  const Capture source{from};
  const Process& process = source.processes().at(0);
  StateReader states{process.files().states()};
  create_or_join(to, source.manifest());
  ProcessWriter writer{to, process.info(), [](std::uint64_t) {}};

  const auto copy_chunk = [&](Hash hash) { writer.chunks().store(hash, process.chunks().read(hash, kChunkSize)); };
  std::optional<ChunkChange> truth;
  const auto copy_state = [&](std::uint64_t offset, bool lie) {
    StateChange change = states.read(offset).change;
    const auto same_place = [&](const ChunkChange& other) {
      return other.allocation == truth->allocation && other.chunk == truth->chunk;
    };
    if (truth && writer.memory().find(truth->allocation) && std::ranges::none_of(change.chunks, same_place))
      change.chunks.push_back(*truth);
    truth.reset();
    for (const ChunkChange& chunk : change.chunks) copy_chunk(chunk.hash);
    if (lie) {
      ChunkChange& first = *std::ranges::min_element(change.chunks, {}, [](const ChunkChange& one) {
        return std::pair{one.allocation, one.chunk};
      });
      truth = first;
      Bytes bytes = process.chunks().read(first.hash, kChunkSize);
      tampering.result(bytes);
      first.hash = hash_bytes(bytes);
      writer.chunks().store(first.hash, bytes);
    }
    return writer.append_state(change);
  };

  for (JournalReader journal = process.journal(); auto record = journal.next();) {
    if (const auto* module = std::get_if<Module>(&*record)) std::ranges::for_each(module->chunks, copy_chunk);
    if (auto* state = std::get_if<State>(&*record)) state->offset = copy_state(state->offset, false);
    if (auto* launch = std::get_if<Launch>(&*record)) {
      const bool is_target = launch->number == tampering.launch;
      if (launch->before) launch->before = copy_state(*launch->before, false);
      if (launch->after) launch->after = copy_state(*launch->after, is_target && tampering.result);
      if (is_target && tampering.record) tampering.record(*launch);
    }
    if (!std::holds_alternative<Keyframe>(*record)) writer.append(*record);
  }
  writer.seal();
}

}  // namespace reprise::test
