#pragma once

#include <functional>

#include "capture/format/layout.hpp"
#include "capture/format/pack.hpp"
#include "capture/format/records.hpp"

namespace reprise::capture {

// Finds a process's chunks by their hash. Every read is verified, and any number of threads may read.
class ChunkReader {
 public:
  // Without a seal, the index is rebuilt from the packs.
  ChunkReader(ProcessFiles files, const std::optional<Seal>& seal);

  // Indexes what has been added to the packs since.
  void read_on();

  bool has(Hash hash) const { return hash.is_zero() || find(hash) != nullptr; }
  // Exactly `size` bytes. Throws Damage.
  Bytes read(Hash hash, std::uint64_t size) const;
  // What its record takes.
  std::uint64_t stored_size(Hash hash) const;
  Bytes read_image(const Module& module) const;

  // Reads every record of every pack. `progress` gets the bytes done since its last call, on any thread.
  void verify(Verification depth, const std::function<void(std::uint64_t)>& progress) const;

 private:
  const ChunkPlace* find(Hash hash) const;
  const ChunkPlace& place_of(Hash hash) const;
  ReadBase base_reader() const;

  ProcessFiles files_;
  bool sealed_;
  std::vector<File> packs_;
  std::vector<std::uint64_t> listed_;  // of each pack, without a seal
  std::vector<ChunkPlace> places_;     // sorted by hash
};

}  // namespace reprise::capture
