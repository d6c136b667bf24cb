#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <set>

#include "capture/format/layout.hpp"
#include "capture/format/pack.hpp"
#include "capture/format/records.hpp"
#include "capture/write/chunk_table.hpp"

namespace reprise::capture {

// Writes the index of those chunks, which are sorted by hash, and enters it in the seal.
void write_chunk_index(const ProcessFiles& files, std::span<const ChunkPlace> places, Seal& seal);

// Stores each distinct chunk once. Any number of threads may call it; each writes to a pack of its own meanwhile.
class ChunkWriter {
 public:
  // Is asked before each write, and throws to refuse it.
  using Admit = std::function<void(std::uint64_t bytes)>;

  ChunkWriter(ProcessFiles files, Admit admit) : files_{std::move(files)}, admit_{std::move(admit)} {}

  static constexpr std::size_t kLargestBatch = 32;
  void store(std::vector<Chunk> chunks, Effort effort) { store(std::move(chunks), effort, admit_); }
  // Without asking `admit`.
  void store(Hash hash, ByteView bytes) {
    store({{hash, bytes}}, Effort::normal, [](std::uint64_t) {});
  }

  // The same, as its difference from a chunk that is stored, where that is smaller.
  void store_difference(const Chunk& chunk, const Chunk& base);
  // Writes the chunk index, and fills in the seal's part about chunks.
  void finish(Seal& seal);

 private:
  struct Pack {
    std::optional<File> file;
    std::uint32_t number = 0;
    std::uint32_t size = 0;
    bool preallocates = false;
  };

  void store(std::vector<Chunk> chunks, Effort effort, const Admit& admit);
  void write(std::span<const EncodedChunk> chunks);
  Pack& take_pack();

  ProcessFiles files_;
  Admit admit_;
  std::mutex mutex_;
  ChunkTable stored_;
  std::set<Hash> differences_;
  std::deque<Pack> packs_;
  std::vector<Pack*> idle_packs_;
};

}  // namespace reprise::capture
