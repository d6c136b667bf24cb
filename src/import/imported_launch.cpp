#include "import/imported_launch.hpp"

#include "base/quantity.hpp"
#include "capture/read/cursor.hpp"
#include "capture/write/process_writer.hpp"

namespace reprise::imported {
namespace {

std::vector<Hash> store_chunks(capture::ProcessWriter& writer, ByteView bytes) {
  std::vector<Hash> hashes;
  for (std::size_t at = 0; at < bytes.size(); at += kChunkSize) {
    const ByteView chunk = bytes.subspan(at, std::min<std::size_t>(kChunkSize, bytes.size() - at));
    writer.chunks().store(hashes.emplace_back(hash_bytes(chunk)), chunk);
  }
  return hashes;
}

std::uint64_t write_state(capture::ProcessWriter& writer, const std::vector<Region>& regions, Bytes Region::*moment) {
  capture::StateChange change;
  for (const Region& region : regions) {
    const std::uint32_t id = region.allocation.id;
    for (std::uint32_t chunk = 0; const Hash hash : store_chunks(writer, region.*moment)) {
      if (hash != writer.memory().hash(id, chunk)) change.chunks.push_back({id, chunk, hash});
      ++chunk;
    }
  }
  return writer.append_state(change);
}

}  // namespace

void write_imported_launch(const ImportedLaunch& whole, const fs::path& folder) {
  capture::create_or_join(folder, capture::new_manifest(random_tag(), whole.info.command));
  capture::ProcessWriter writer{folder, whole.info, [](std::uint64_t) {}};
  writer.append(whole.context);
  writer.append(capture::Module{
      whole.kernel.module.value(), whole.code.size(), store_chunks(writer, whole.code), {}, {}, whole.textures});
  writer.append(whole.kernel);
  for (const Region& region : whole.regions) writer.append(region.allocation);
  capture::Launch launch = whole.launch;
  launch.before = write_state(writer, whole.regions, &Region::before);
  launch.after = write_state(writer, whole.regions, &Region::after);
  writer.append(launch);
  writer.seal();
}

const capture::Process* imported_process(const capture::Capture& capture) {
  if (capture.processes().size() != 1 || capture.damage()) return nullptr;
  const capture::Process& process = capture.processes()[0];
  return process.info().imported.empty() || process.contexts().empty() ? nullptr : &process;
}

ImportedLaunch read_imported_launch(const capture::Process& process) {
  capture::Cursor cursor{process};
  const capture::Module* module = cursor.next() && cursor.launch().after ? process.module(cursor.launch()) : nullptr;
  if (module == nullptr)
    fail<capture::Damage>("{} lacks its launch; import it again", process.files().folder().string());
  ImportedLaunch whole{process.info(),
                       process.context(cursor.launch()),
                       process.chunks().read_image(*module),
                       module->textures,
                       cursor.kernel(),
                       cursor.launch(),
                       {}};
  std::uint64_t total = 0;
  for (const auto& [id, entry] : cursor.memory().entries()) {
    total += entry.allocation.size;
    if (total > kLargestImport)
      fail<capture::Damage>("{} has more than the {} that an import can; import it again",
                            process.files().folder().string(), format_size(kLargestImport));
    Region& region = whole.regions.emplace_back(Region{entry.allocation, {}, {}});
    for (std::uint32_t chunk = 0; capture::chunk_offset(chunk) < entry.allocation.size; ++chunk) {
      const std::uint64_t size = capture::chunk_size(entry.allocation, chunk);
      append(region.before, cursor.read_chunk(cursor.memory().hash(id, chunk), size));
      append(region.after, cursor.read_chunk(cursor.hash_after(id, chunk), size));
    }
  }
  return whole;
}

}  // namespace reprise::imported
