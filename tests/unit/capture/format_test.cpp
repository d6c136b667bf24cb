#include <gmock/gmock.h>
#include <sys/stat.h>

#include <random>

#include "base/json.hpp"
#include "capture/format/line_codec.hpp"
#include "capture/read/cursor.hpp"
#include "capture/write/process_writer.hpp"
#include "diff/runs/run_diff.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

using namespace capture;
using testing::HasSubstr;
using Contents = std::map<std::pair<std::uint32_t, std::uint32_t>, Hash>;

struct Expected {
  std::string line;
  Contents before;
  Contents after;

  bool operator==(const Expected&) const = default;
};

// Writes a random capture, and remembers what each launch must read back as.
class RandomCapture {
 public:
  RandomCapture(const fs::path& folder, unsigned seed, int launches, std::size_t argument_bytes) : random_{seed} {
    create_or_join(folder, new_manifest("run", {"program"}));
    ProcessWriter writer{folder, {}, [](std::uint64_t) {}};
    writer.append(Context{0, 0, "gpu", 90, 1, 1});
    writer.append(Kernel{0, {}, "kernel", {{0, 8}}});
    for (int number = 0; number < launches; ++number) {
      if (live_.empty() || random_() % 3 == 0) allocate(writer);
      if (live_.size() > 3) release(writer);
      Launch launch;
      launch.number = 2 * std::uint64_t(number);
      launch.arguments = Bytes(random_() % argument_bytes, std::byte{7});
      launch.before = change(writer);
      const Contents before = contents_;
      launch.after = change(writer);
      writer.append(launch);
      expected.push_back({encode_line(launch), before, contents_});
    }
    writer.seal();
  }

  std::vector<Expected> expected;

 private:
  void allocate(ProcessWriter& writer) {
    const std::uint32_t id = next_id_++;
    live_[id] = {id, 0, MemoryKind::device, (id + 1ULL) << 32, 100 + random_() % 3 * kChunkSize, true, {}, {}};
    writer.append(live_[id]);
  }

  void release(ProcessWriter& writer) {
    const std::uint32_t id = live_.begin()->first;
    live_.erase(id);
    std::erase_if(contents_, [&](const auto& entry) { return entry.first.first == id; });
    writer.append(Free{id});
  }

  std::uint64_t change(ProcessWriter& writer) {
    StateChange change;
    for (const auto& [id, allocation] : live_) {
      if (random_() % 2 == 0) continue;
      const auto chunk = static_cast<std::uint32_t>(random_() % (allocation.size / kChunkSize + 1));
      // Zeros, repeats, and bytes that do not compress.
      Bytes bytes(100, static_cast<std::byte>(random_() % 3));
      if (random_() % 2 == 0) std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random_()); });
      const Hash hash = hash_bytes(bytes);
      writer.chunks().store(hash, bytes);
      change.chunks.push_back({id, chunk, hash});
      contents_[{id, chunk}] = hash;
    }
    std::erase_if(contents_, [](const auto& entry) { return entry.second.is_zero(); });
    return writer.append_state(change);
  }

  std::mt19937 random_;
  std::uint32_t next_id_ = 0;
  std::map<std::uint32_t, Allocation> live_;
  Contents contents_;
};

// Appends to `launches` until the end or an error, reading every chunk on the way.
void read_back(const Process& process, std::uint64_t first, std::vector<Expected>& launches) {
  for (Cursor cursor{process, first}; cursor.next();) {
    Expected launch{encode_line(cursor.launch()), {}, {}};
    for (const auto& [id, entry] : cursor.memory().entries()) {
      for (std::uint32_t chunk = 0; chunk_offset(chunk) < entry.allocation.size; ++chunk) {
        for (const auto& [hash, contents] : {std::pair{cursor.memory().hash(id, chunk), &launch.before},
                                             {cursor.hash_after(id, chunk), &launch.after}})
          if (!hash.is_zero()) (*contents)[{id, chunk}] = hash_bytes(process.chunks().read(hash, 100));
      }
    }
    launches.push_back(std::move(launch));
  }
}

// Whatever can be read must be true, and the whole must not be called intact.
void expect_true_part(const fs::path& folder, const std::vector<Expected>& expected, const fs::path& file) {
  std::vector<Expected> launches;
  try {
    const Capture capture{folder};
    read_back(capture.processes().at(0), 0, launches);
    verify(
        capture.processes()[0], [](std::uint64_t) {}, Verification::checksums);
    EXPECT_FALSE(capture.complete());
    EXPECT_THAT(capture.damage().value_or(""), HasSubstr(file.filename()));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(),
                testing::AnyOf(HasSubstr(file.filename()), HasSubstr("pack file is missing or cut short")));
  }
  ASSERT_LE(launches.size(), expected.size());
  EXPECT_TRUE(std::equal(launches.begin(), launches.end(), expected.begin()));
}

TEST(Format, RandomCapturesReadBackWithOrWithoutTheirSeal) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const Scratch folder;
    const RandomCapture written{folder.path(), seed, 40, 100};
    for (const bool sealed : {true, false}) {
      if (!sealed) fs::remove(folder / "process-0/seal.json");
      const Capture capture{folder.path()};
      std::vector<Expected> launches;
      read_back(capture.processes().at(0), 0, launches);
      EXPECT_TRUE(launches == written.expected) << "seed " << seed;
      EXPECT_EQ(capture.complete(), sealed);
      EXPECT_EQ(capture.total(&Index::seen), 79);
      EXPECT_FALSE(capture.damage());
    }
  }
}

TEST(Format, AKeyframeGivesTheSameStateAsReadingFromTheStart) {
  const Scratch folder;
  const RandomCapture written{folder.path(), 1, 150, 30000};
  const Process process{folder.path(), 0};
  ASSERT_GE(process.index().keyframes.size(), 3);
  verify(process, [](std::uint64_t) {});
  for (const JournalPlace& keyframe : process.index().keyframes) {
    std::vector<Expected> launches;
    read_back(process, keyframe.next_launch, launches);
    ASSERT_EQ(launches.size(), 150 - (keyframe.next_launch + 1) / 2);
    EXPECT_TRUE(std::equal(launches.rbegin(), launches.rend(), written.expected.rbegin()));
  }
}

TEST(Format, ALongLogIsListedFromItsTableAndDiffKeepsItsFirstDivergence) {
  constexpr std::uint64_t kLaunches = 20'100;
  const Scratch scratch;
  for (const std::uint32_t last_kernel : {0, 1}) {
    const fs::path folder = scratch / std::to_string(last_kernel);
    ProcessInfo info;
    info.state = StateLevel::none;
    create_or_join(folder, new_manifest("run", {}));
    ProcessWriter writer{folder, info, [](std::uint64_t) {}};
    for (const std::uint32_t id : {0, 1}) writer.append(Kernel{id, {}, fmt::format("k{}", id), {}});
    for (std::uint32_t i = 0; i < kLaunches; ++i) {
      Launch launch;
      launch.number = 2 * i;
      launch.grid[0] = i;
      launch.kernel = i + 1 == kLaunches ? last_kernel : 0;
      if (i % 5000 == 1) launch.skip_reason = "a gap";
      writer.append(launch);
    }
    writer.seal();
  }
  const Capture first{scratch / "0"};
  ASSERT_TRUE(first.processes()[0].has_launch_table());
  std::vector<std::pair<std::uint32_t, std::string>> seen;
  Selection{{"9999-10004"}, {}}.each_launch(
      first.processes()[0], [&](const Launch& launch) { seen.emplace_back(launch.grid[0], launch.skip_reason); });
  EXPECT_EQ(seen, (decltype(seen){{5000, ""}, {5001, "a gap"}, {5002, ""}}));

  const Capture second{scratch / "1"};
  const diff::RunDiff result = diff::compare_runs(first, second, {Selection{{}, {}}, analysis::Rules{}}, [] {});
  EXPECT_EQ(result.total(), kLaunches);
  EXPECT_EQ(result.unlisted, 99);
  ASSERT_NE(result.first_divergence(), nullptr);
  EXPECT_EQ(result.first_divergence()->id().number, 2 * (kLaunches - 1));
}

TEST(Format, EqualChunksAreStoredOnceAndZerosNotAtAll) {
  const Scratch folder;
  ProcessWriter writer{folder.path(), {}, [](std::uint64_t) {}};
  for (const Bytes& bytes : {Bytes(kChunkSize, std::byte{1}), Bytes(kChunkSize), Bytes(kChunkSize, std::byte{1})})
    writer.chunks().store(hash_bytes(bytes), bytes);
  writer.seal();
  EXPECT_EQ(read_seal(writer.files().seal()).chunks, 1);
  EXPECT_LT(fs::file_size(writer.files().pack(0)), 100);
}

std::uint64_t room_taken(const File& file) {
  struct stat status {};
  EXPECT_EQ(fstat(file.descriptor(), &status), 0);
  return status.st_blocks * 512;
}

// A reader takes a pack's size for the end of its records, and the writer may be killed before it has written them.
TEST(Format, PreallocationTakesRoomAndLeavesTheSize) {
  const Scratch folder;
  const File file = File::create(folder / "pack");
  if (!file.gains_from_preallocation()) GTEST_SKIP() << "packs are not preallocated on this file system";
  file.preallocate(0, 1 << 20);
  EXPECT_EQ(file.size(), 0);
  EXPECT_GE(room_taken(file), 1 << 20);
}

// --max-size counts the sizes of the files.
TEST(Format, LargeWritesTakeNoRoomBeyondTheirRecords) {
  const Scratch folder;
  ProcessWriter writer{folder.path(), {}, [](std::uint64_t) {}};
  std::mt19937 random{4};
  std::vector<Bytes> noise(ChunkWriter::kLargestBatch, Bytes(kChunkSize));
  std::uint64_t expected = 0;
  for (const std::size_t count : {32, 1, 5, 32}) {
    std::vector<Chunk> chunks;
    for (Bytes& bytes : std::span{noise}.first(count)) {
      for (std::size_t at = 0; at < bytes.size(); at += 4) store(bytes, at, static_cast<std::uint32_t>(random()));
      chunks.push_back({hash_bytes(bytes), bytes});
    }
    writer.chunks().store(chunks, Effort::normal);
    expected += count * (sizeof(PackHeader) + kChunkSize);
    const File pack = File::open(writer.files().pack(0));
    EXPECT_EQ(pack.size(), expected);
    if (pack.gains_from_preallocation()) {
      EXPECT_LT(room_taken(pack), expected + kChunkSize);
    }
  }
}

TEST(Format, EachKindOfDataGetsItsCodecAndReadsBack) {
  std::mt19937 random{3};
  std::normal_distribution<float> normal;
  const auto filled = [](const std::function<std::uint32_t()>& next) {
    Bytes bytes(kChunkSize);
    for (std::size_t at = 0; at < bytes.size(); at += 4) store(bytes, at, next());
    return bytes;
  };
  const auto single = [&] { return std::bit_cast<std::uint32_t>(normal(random)); };
  const std::tuple<Bytes, Codec, Codec> cases[] = {
      {filled([&] { return static_cast<std::uint32_t>(random()); }), Codec::raw, Codec::raw},
      {filled(single), Codec::zstd_planes_of_4, Codec::raw},
      {filled([&] { return (single() & 0xffff0000) | single() >> 16; }), Codec::zstd_planes_of_2, Codec::raw},
      {filled([] { return 7U; }), Codec::zstd, Codec::zstd}};
  for (const auto& [bytes, normally, in_a_hurry] : cases) {
    for (const auto& [effort, codec] : {std::pair{Effort::normal, normally}, {Effort::hurried, in_a_hurry}}) {
      Bytes buffer;
      const EncodedChunk encoded = encode_chunk({hash_bytes(bytes), bytes}, effort, buffer);
      EXPECT_EQ(encoded.header.codec, codec);
      const Scratch scratch;
      File::create(scratch / "pack").append(std::vector{object_bytes(encoded.header), encoded.payload});
      EXPECT_EQ(read_chunk(File::open(scratch / "pack"), 0, hash_bytes(bytes)), bytes);
    }
  }
}

TEST(Format, ACutAtAnyByteLeavesOnlyTruth) {
  const Scratch folder;
  const RandomCapture written{folder.path(), 2, 4, 10};
  for (const fs::path& file : files_under(folder.path())) {
    const std::string whole = read_text(file);
    for (std::size_t size = whole.size(); size-- > 0 && !testing::Test::HasFailure();) {
      SCOPED_TRACE(file.string() + " cut to " + std::to_string(size));
      fs::resize_file(file, size);
      expect_true_part(folder.path(), written.expected, file);
    }
    write_text(file, whole);
  }
}

TEST(Format, AFlippedBitInAnyByteIsNoticed) {
  const Scratch folder;
  const RandomCapture written{folder.path(), 3, 4, 10};
  std::mt19937 random{3};
  for (const fs::path& file : files_under(folder.path())) {
    const std::string whole = read_text(file);
    for (std::size_t at = 0; at < whole.size() && !testing::Test::HasFailure(); ++at) {
      SCOPED_TRACE(file.string() + " flipped at " + std::to_string(at));
      std::string flipped = whole;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << random() % 8);
      write_text(file, flipped);
      expect_true_part(folder.path(), written.expected, file);
    }
    write_text(file, whole);
  }
}

TEST(Format, SizesThatLieUnderASoundChecksumAreRefused) {
  const auto refusal = [](const std::function<void(ProcessWriter&)>& write) -> std::string {
    const Scratch folder;
    ProcessWriter writer{folder.path(), {}, [](std::uint64_t) {}};
    writer.append(Allocation{0, 0, MemoryKind::device, 1 << 20, 100, true, {}, {}});
    write(writer);
    writer.seal();
    try {
      const Process process{folder.path(), 0};
      verify(process, [](std::uint64_t) {});
      return process.damage().value_or("");
    } catch (const Damage& damage) {
      return damage.what();
    }
  };
  EXPECT_EQ(refusal([](ProcessWriter&) {}), "");
  for (const Record& lie : std::vector<Record>{Allocation{1, 0, MemoryKind::device, 0, 1ULL << 60, true, {}, {}},
                                               Module{0, 1ULL << 50, {}, {}, {}}, Module{0, 1 << 20, {Hash{}}, {}, {}},
                                               Kernel{0, {}, "k", {{0, 0xffffffff}}}})
    EXPECT_THAT(refusal([&](ProcessWriter& writer) { writer.append(lie); }), HasSubstr("impossible"));
  EXPECT_THAT(refusal([](ProcessWriter& writer) { writer.append(State{1ULL << 60}); }), HasSubstr("states.bin"));
  EXPECT_THAT(refusal([](ProcessWriter& writer) {
                writer.append(State{writer.append_state({{{0, 0, {}}}, {}, false})});
                writer.append(Free{0});
                writer.append(State{0});
              }),
              HasSubstr("does not exist"));
}

TEST(Format, AStateThatClaimsBillionsOfChunksIsRefusedWithoutAllocating) {
  const Scratch folder;
  Bytes record = encode_state({}, 0);
  store(record, 16, std::uint32_t{0xffffffff});
  store(record, 0, checksum(ByteView{record}.subspan(8)));
  write_text(folder / "states.bin", text_of(record));
  EXPECT_THROW(StateReader{folder / "states.bin"}.read(0), Damage);
}

TEST(Format, UnknownRecordsAndKeysArePassedOver) {
  const auto checked = [](const std::string& start) {
    return start + R"(,"check":")" + to_hex(object_bytes(checksum(bytes_of(start)))) + "\"}";
  };
  EXPECT_FALSE(decode_record(checked(R"({"type":"future")")));
  EXPECT_EQ(std::get<Free>(decode_record(checked(R"({"type":"free","id":4,"future":[1])")).value()).id, 4);
  EXPECT_THROW(decode_record(checked(R"({"type":"free","id":-4)")), Error);
  EXPECT_THROW(decode_record(checked(R"({"type":"free","id":)" + std::string(100000, '['))), Error);
}

TEST(Lines, AreTheJsonOfTheirRecords) {
  capture::Launch launch;
  launch.number = UINT64_MAX;
  launch.call = "a \"quoted\" [call {\n\xff";
  launch.arguments = Bytes(3, std::byte{0xab});
  launch.attributes = {{1, {}}, {2, Bytes(1)}};
  launch.limits = {{3, -4}};
  launch.packed = false;
  launch.graph = capture::GraphPlace{5, 6};
  launch.ranges = {"", "["};
  launch.caught = capture::Catch{capture::Event::hang, {"x", "y"}};
  Json expected{{"type", "launch"}};
  expected.update(encode(launch));
  const std::string text = json_text(expected);
  EXPECT_THAT(encode_line(launch), testing::StartsWith(text.substr(0, text.size() - 1) + R"(,"check":")"));
}

TEST(Lines, AreReadBackWhateverTheirStringsHold) {
  std::mt19937 random{3};
  constexpr std::array kPieces{"\"", "\\", "\n", "é", "}", "]", ",", " ", "a", "\\u0041"};
  for (int trial = 0; trial < 500; ++trial) {
    Launch launch;
    launch.ranges.resize(random() % 3);
    for (std::string& range : launch.ranges)
      while (random() % 6 != 0) range += kPieces.at(random() % kPieces.size());
    launch.limits = {{3, -static_cast<std::int64_t>(random())}};
    launch.nodes = {
        {.number = 1, .inside = Body{2, 3}, .copies = {{.name = "copy", .address = 4, .source = 5, .size = 6}}}};
    const std::string line = encode_line(launch);
    const auto read = std::get<Launch>(decode_record(std::string_view{line}.substr(0, line.size() - 1)).value());
    ASSERT_EQ(encode(read), encode(launch));
  }
}

}  // namespace
}  // namespace reprise::test
