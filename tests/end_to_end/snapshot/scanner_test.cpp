// The snapshot kernels against a model on the host, which also checks the GPU's hash against the host's.

#include <dlfcn.h>

#include <random>
#include <set>

#include "base/thread.hpp"
#include "capture/memory/memory_state.hpp"
#include "driver/cuda_device.hpp"
#include "replay/worker/gpu.hpp"
#include "snapshot/scanner.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using snapshot::EntryKind;
using snapshot::Scanner;
using testing::Key;
using testing::Pair;

class Scanning : public DriverTest {
 protected:
  struct Report {
    std::map<std::uint64_t, Hash> changed;  // by address
    std::set<std::uint32_t> reached;
    std::map<std::uint64_t, EntryKind> kinds;
    std::set<std::uint64_t> with_addresses;
  };

  void start(Scanner::Options options) {
    if (!on_real_gpu()) dlopen((test_folder() / "standin" / kDriverLibrary).c_str(), RTLD_NOW);
    setenv("STANDIN_SIDE_BY_SIDE", "reprise_scan", 1);
    driver = CudaDevice::open();
    gpu.emplace(*driver, 0);
    scanner.emplace(*driver, gpu->properties, options, gpu->stream);
  }

  void TearDown() override {
    unsetenv("STANDIN_SIDE_BY_SIDE");
    if (!gpu) return;
    EXPECT_FALSE(gpu->has_failed());
    driver->cuDevicePrimaryCtxRelease_v2(0);
  }

  void write(std::uint64_t address, ByteView bytes) {
    gpu->check(gpu->device.cuMemcpyHtoDAsync_v2(address, bytes.data(), bytes.size(), gpu->stream), "write");
    gpu->synchronize("write");
  }

  std::uint64_t add_zeroed(std::uint32_t id, std::size_t size, bool shared = false) {
    const std::uint64_t address = gpu->allocate(size);
    fill(address, size, 0);
    scanner->add(id, address, size, shared);
    return address;
  }

  void fill(std::uint64_t address, std::size_t size, unsigned char value) {
    gpu->check(gpu->device.cuMemsetD8Async(address, value, size, gpu->stream), "fill");
  }

  Report collect() {
    Report report;
    snapshot::Ring& ring = scanner->ring();
    for (;; ring.consume_up_to(++position)) {
      while (ring.entry(position) == nullptr)
        if (const CUresult status = driver->cuStreamQuery(gpu->stream); status != CUDA_ERROR_NOT_READY)
          gpu->check(status, "scan");
      const snapshot::RingEntry& entry = *ring.entry(position);
      const auto hash = std::bit_cast<Hash>(entry.hash);
      if (entry.kind == EntryKind::end) break;
      if (entry.kind != EntryKind::reached) report.kinds[entry.address] = entry.kind;
      if ((entry.size & snapshot::kHoldsAddresses) != 0) report.with_addresses.insert(entry.address);
      const bool is_new = entry.kind == EntryKind::reached ? report.reached.insert(entry.allocation).second
                                                           : report.changed.emplace(entry.address, hash).second;
      const bool has_bytes = entry.kind <= EntryKind::revealed && ring.has_bytes() && !hash.is_zero();
      EXPECT_TRUE(is_new && (!has_bytes || hash_bytes(ring.bytes(position)) == hash));
    }
    ring.consume_up_to(++position);
    return report;
  }

  Report before(const std::vector<std::uint64_t>& roots = {}, snapshot::Variables variables = {}) {
    scanner->before(gpu->stream, roots, variables);
    Report report = collect();
    for (const std::uint32_t id : scanner->rooted()) EXPECT_TRUE(report.reached.insert(id).second);
    return report;
  }
  Report after() { return scanner->after(gpu->stream), collect(); }

  std::unique_ptr<Device> driver;
  std::optional<replay::Gpu> gpu;
  std::optional<Scanner> scanner;
  std::uint64_t position = 0;
};

TEST_F(Scanning, ReportsExactlyTheChunksThatChangedWithTheHostsHash) {
  start({.with_bytes = true});
  std::mt19937_64 random{2026};
  std::map<std::uint64_t, Bytes> model;
  std::map<std::uint64_t, Hash> known;
  const auto expected_changes = [&] {
    std::map<std::uint64_t, Hash> changes;
    for (const auto& [address, bytes] : model) {
      for (std::size_t offset = 0; offset < bytes.size(); offset += kChunkSize) {
        const Hash hash =
            hash_bytes(ByteView{bytes}.subspan(offset, std::min<std::size_t>(kChunkSize, bytes.size() - offset)));
        if (std::exchange(known[address + offset], hash) != hash) changes[address + offset] = hash;
      }
    }
    return changes;
  };
  const auto scribble = [&](bool tell) {
    auto& [address, bytes] = *std::next(model.begin(), static_cast<long>(random() % model.size()));
    const std::size_t start = random() % bytes.size();
    const std::span part = std::span{bytes}.subspan(start, 1 + random() % (bytes.size() - start));
    const std::uint64_t mask = random() % 4 == 0 ? 0 : 0xff;
    for (std::byte& byte : part) byte = static_cast<std::byte>(random() & mask);
    write(address + start, part);
    if (tell) scanner->mark_written(address + start, part.size());
  };

  std::uint32_t next_id = 0;
  for (int round = 0; round < 30; ++round) {
    // More than one edit's worth at first, of any size and alignment.
    for (int added = 0; added < (round == 0 ? 200 : 2); ++added) {
      const std::size_t size = 1 + random() % (random() % 2 == 0 ? 100 : 3 * kChunkSize);
      const std::uint64_t address = gpu->allocate(size + 16) + (random() % 3 == 0 ? random() % 16 : 0);
      write(address, model[address] = Bytes(size));
      scanner->add(next_id++, address, size, false);
    }
    const auto victim = std::next(model.begin(), static_cast<long>(random() % model.size()));
    scanner->remove(victim->first);
    model.erase(victim);

    for (int i = 0; i < (round == 1 ? 80 : 5); ++i) scribble(true);
    ASSERT_EQ(before().changed, expected_changes()) << "round " << round;
    for (int i = 0; i < 5; ++i) scribble(false);
    ASSERT_EQ(after().changed, expected_changes()) << "round " << round;
  }
}

TEST_F(Scanning, AFullRingMakesTheGpuWaitAndDropsNothing) {
  start({.with_bytes = true});
  const std::size_t chunks = scanner->ring().capacity() + 500;
  const std::uint64_t address = add_zeroed(0, chunks * kChunkSize);
  gpu->synchronize("clear");
  gpu->check(gpu->device.cuMemsetD2D8_v2(address, kChunkSize, 1, 1, chunks), "mark each chunk");
  ASSERT_FALSE(gpu->has_failed());
  scanner->before(gpu->stream, {});
  while (scanner->ring().entry(scanner->ring().capacity() - 1) == nullptr) ASSERT_EQ(scanner->ring().finished(), 0);
  EXPECT_EQ(scanner->ring().finished(), 0);
  EXPECT_EQ(collect().changed.size(), chunks);
}

TEST_F(Scanning, TheReachableScopeIsTheClosureOfItsRoots) {
  start({.reachable_only = true});
  constexpr std::uint32_t kAllocations = 2000;
  std::mt19937_64 random{7};
  std::vector<std::uint64_t> addresses;
  addresses.reserve(kAllocations);
  for (std::uint32_t id = 0; id < kAllocations; ++id) addresses.push_back(add_zeroed(id, kChunkSize + 64));
  std::vector<std::uint32_t> next;
  for (const std::uint64_t address : addresses) {
    next.push_back(random() % kAllocations);
    write(address + 8 * (random() % (kChunkSize / 8 + 8)),
          object_bytes(addresses[next.back()] + random() % (kChunkSize + 64)));
  }
  for (const int root_count : {0, 1, 3, 100, 1500}) {
    std::vector<std::uint64_t> roots;
    std::set<std::uint32_t> closure;
    for (int i = 0; i < root_count; ++i) {
      auto id = static_cast<std::uint32_t>(random() % kAllocations);
      roots.push_back(addresses[id] + 5);
      while (closure.insert(id).second) id = next[id];
    }
    EXPECT_EQ(before(roots).reached, closure);
    EXPECT_TRUE(after().changed.empty());
  }
}

TEST_F(Scanning, RootsAndVariablesCountInAnyOrderAndOnlyWhileTheyAreLive) {
  start({.reachable_only = true});
  constexpr std::uint32_t kPlaces = 60;
  constexpr std::uint64_t kPitch = 256;
  std::mt19937_64 random{11};
  const std::uint64_t base = gpu->allocate(kPlaces * kPitch);
  write(base, Bytes(kPlaces * kPitch));
  std::map<std::uint64_t, std::uint32_t> live;
  std::uint32_t next_id = 0;
  const auto add_or_remove = [&](std::uint64_t address) {
    if (live.erase(address) != 0) return scanner->remove(address);
    scanner->add(live[address] = next_id++, address, kPitch / 2, false);
  };
  for (std::uint32_t place = 0; place < kPlaces; ++place) add_or_remove(base + place * kPitch);

  // They overlap.
  std::vector<std::uint64_t> modules[3];
  for (auto& variables : modules)
    for (std::uint64_t place = random() % 12; place < kPlaces; place += 1 + random() % 12)
      variables.push_back(base + place * kPitch);

  for (std::uint32_t round = 1; round <= 120; ++round) {
    // With repeats, inner pointers and pointers into gaps.
    std::vector<std::uint64_t> roots;
    for (int run = 0; run < 3; ++run)
      for (std::uint64_t place = random() % kPlaces; place < kPlaces && random() % 8 != 0; ++place)
        roots.push_back(base + place * kPitch + (random() % 4 == 0 ? random() % 4 * kPitch / 4 : 0));
    const auto module = static_cast<std::uint32_t>(random() % std::size(modules));
    std::vector<std::uint64_t> all_roots = modules[module];
    all_roots.insert(all_roots.end(), roots.begin(), roots.end());
    std::set<std::uint64_t> in_scope;
    std::set<std::uint32_t> ids;
    for (const std::uint64_t root : all_roots) {
      const auto found = live.find(root - (root - base) % kPitch);
      if (found == live.end() || root - found->first >= kPitch / 2) continue;
      in_scope.insert(found->first);
      ids.insert(found->second);
    }
    ASSERT_EQ(before(roots, {module, modules[module]}).reached, ids) << "round " << round;

    for (std::uint32_t i = 0; i < round % 4; ++i) {
      const std::uint64_t address = base + random() % kPlaces * kPitch;
      if (live.contains(address)) ids.erase(live[address]);
      add_or_remove(address);
      live.contains(address) ? void(in_scope.insert(address)) : void(in_scope.erase(address));
    }
    ASSERT_THAT(scanner->rooted(), testing::UnorderedElementsAreArray(ids)) << "round " << round;
    write(base, Bytes(kPlaces * kPitch, static_cast<std::byte>(round)));
    std::set<std::uint64_t> changed;
    for (const auto& [address, hash] : after().changed) changed.insert(address);
    ASSERT_EQ(changed, in_scope) << "round " << round;
  }
}

TEST_F(Scanning, ARootReachesItsWholeGroupAndNoNeighbour) {
  start({.reachable_only = true});
  const std::uint32_t groups[] = {0, 1, 1, 1, 0, 2, 2, 0};
  const std::uint64_t base = gpu->allocate(std::size(groups) * 256);
  write(base, Bytes(std::size(groups) * 256));
  const auto at = [&](std::uint64_t id) { return base + id * 256; };
  for (std::uint32_t id = 0; id < std::size(groups); ++id) scanner->add(id, at(id), 256, false, groups[id]);
  EXPECT_THAT(before({at(2), at(3), at(5)}).reached, ElementsAre(1, 2, 3, 5, 6));
  after();
  EXPECT_THAT(before({at(0), at(1), at(4), at(7)}).reached, ElementsAre(0, 1, 2, 3, 4, 7));
}

TEST_F(Scanning, WhatTheLastSnapshotCoveredIsTrustedUntilItIsWritten) {
  start({.reachable_only = true});
  const std::uint64_t plain = add_zeroed(0, 2 * kChunkSize);
  const std::uint64_t other = add_zeroed(1, 2 * kChunkSize);
  before({plain});
  after();
  write(plain, object_bytes(1));
  write(other, object_bytes(1));
  const Report untold = before({plain, other});
  EXPECT_THAT(untold.reached, ElementsAre(0, 1));
  EXPECT_THAT(untold.changed, ElementsAre(Key(other)));

  after();
  write(plain, object_bytes(2));
  write(other, object_bytes(2));
  scanner->mark_written(other, 4);
  EXPECT_THAT(before({plain, other}).changed, ElementsAre(Key(other)));
}

TEST_F(Scanning, DividingMemoryAnewKeepsTrustInTheRestButHidesNoPointer) {
  start({.reachable_only = true});
  const std::uint64_t plain = add_zeroed(0, 2 * kChunkSize);
  const std::uint64_t divided = add_zeroed(1, 4 * kChunkSize);
  const auto divide = [&](std::uint32_t id, std::uint64_t size) {
    scanner->remove(divided);
    scanner->add(id, divided, size / 2, false, 0, true);
    scanner->add(id + 1, divided + size / 2, size / 2, false, 0, true);
  };
  before({plain});
  after();
  write(plain, object_bytes(divided + kChunkSize));
  divide(2, 4 * kChunkSize);
  EXPECT_TRUE(before({plain}).changed.empty());

  EXPECT_THAT(after().changed, ElementsAre(Key(plain)));
  divide(4, 2 * kChunkSize);
  EXPECT_THAT(before({plain}).reached, ElementsAre(0, 5));
}

TEST_F(Scanning, AChunkThatHoldsAnAddressAnywhereSaysSo) {
  start({.tells_addresses = true});
  const std::uint64_t base = add_zeroed(0, 5 * kChunkSize + 24);
  const std::uint64_t words[] = {base + 3, 0x5500'0000'0008, 0x7fff'ffff'fff8, 0x8000'0000'0000, 7, base - 4097};
  for (std::uint64_t chunk = 0; chunk < std::size(words); ++chunk)
    write(base + chunk * kChunkSize + (chunk == 5 ? 16 : 8 * 1237 * chunk), object_bytes(words[chunk]));
  const Report report = before();
  EXPECT_EQ(report.changed.size(), std::size(words));
  EXPECT_THAT(report.with_addresses,
              ElementsAre(base, base + kChunkSize, base + 2 * kChunkSize, base + 5 * kChunkSize));
}

TEST_F(Scanning, AWriteEndsTrustInItsChunksAloneAndAPointerInThemIsFollowed) {
  start({.reachable_only = true});
  const std::uint64_t large = add_zeroed(0, 5 * kChunkSize);
  const std::uint64_t target = add_zeroed(1, 64);
  const std::uint64_t unreached = add_zeroed(2, 2 * kChunkSize);
  before({large});
  after();
  for (std::uint64_t chunk = 0; chunk < 5; ++chunk) write(large + chunk * kChunkSize, object_bytes(target));
  write(unreached, object_bytes(1));
  scanner->mark_written(large + 3 * kChunkSize - 1, 2);
  scanner->mark_written(large, 8);
  scanner->mark_written(unreached, 4);
  const Report report = before({large});
  EXPECT_THAT(report.changed, ElementsAre(Key(large), Key(large + 2 * kChunkSize), Key(large + 3 * kChunkSize)));
  EXPECT_THAT(report.reached, ElementsAre(0, 1));
}

TEST_F(Scanning, UnorderedWorkEndsTrustInTheChunksThatNoCopyWrote) {
  start({.reachable_only = true});
  const std::uint64_t large = add_zeroed(0, 2 * kChunkSize);
  before({large});
  after();
  scanner->begin_unordered(gpu->stream);
  fill(large, 2 * kChunkSize, 1);
  scanner->end_unordered(gpu->stream);
  scanner->mark_written(large, 1);
  EXPECT_THAT(before({large}).changed, ElementsAre(Key(large), Key(large + kChunkSize)));
}

TEST_F(Scanning, ALargeVariableIsTrustedAndASmallOneIsAlwaysRead) {
  start({.reachable_only = true});
  const std::uint64_t variables[] = {add_zeroed(0, 2 * kChunkSize), add_zeroed(1, 64)};
  before({}, {0, variables});
  after();
  for (const std::uint64_t address : variables) write(address, object_bytes(1));
  const Report report = before({}, {0, variables});
  EXPECT_THAT(report.reached, ElementsAre(0, 1));
  EXPECT_THAT(report.changed, ElementsAre(Key(variables[1])));
}

TEST_F(Scanning, TrustNeverHidesAPointer) {
  start({.reachable_only = true});
  const std::uint64_t small = add_zeroed(0, 64);
  const std::uint64_t large = add_zeroed(1, 2 * kChunkSize);
  const std::uint64_t last = add_zeroed(2, 2 * kChunkSize);
  before({small, large});
  write(small, object_bytes(large));
  after();
  EXPECT_THAT(before({small}).reached, ElementsAre(0, 1));
  write(large, object_bytes(last));
  after();
  for (const std::uint64_t root : {small, small, large, large}) {
    EXPECT_THAT(before({root}).reached, testing::IsSupersetOf({1, 2}));
    write(last, object_bytes(position));
    EXPECT_THAT(after().changed, ElementsAre(Key(last)));
  }
}

TEST_F(Scanning, WhatOnlyAnAuditHasSeenIsSentOnceItIsInScope) {
  start({.with_bytes = true, .reachable_only = true});
  const std::uint64_t still = add_zeroed(0, 64);
  const std::uint64_t moving = add_zeroed(1, 64);
  for (const std::uint64_t address : {still, moving}) write(address, object_bytes(1));
  scanner->audit(gpu->stream, true);
  EXPECT_TRUE(collect().changed.empty());
  write(moving, object_bytes(2));
  scanner->audit_known(gpu->stream, still);
  EXPECT_TRUE(collect().changed.empty());
  scanner->audit(gpu->stream, false);
  EXPECT_THAT(collect().kinds, ElementsAre(Pair(moving, EntryKind::audited)));

  write(moving, object_bytes(3));
  EXPECT_THAT(before({still, moving}).kinds,
              testing::UnorderedElementsAre(Pair(still, EntryKind::revealed), Pair(moving, EntryKind::changed)));
  EXPECT_TRUE(after().changed.empty());
}

TEST_F(Scanning, NoiseThatLooksLikeAPointerToSharedMemoryIsNotFollowed) {
  start({});
  const std::uint64_t noise = add_zeroed(0, kChunkSize);
  const std::uint64_t shared = add_zeroed(1, 1024, true);
  write(noise, Bytes(kChunkSize, std::byte{0x77}));
  write(noise + 4096, object_bytes(shared + 12));
  EXPECT_TRUE(before().reached.empty());
  write(noise + 4096 + 64, object_bytes(std::uint64_t{5}));
  after();
  EXPECT_THAT(before().reached, ElementsAre(1));
}

TEST_F(Scanning, SharedMemoryIsScannedOnlyWhileSomethingPointsIntoIt) {
  start({});
  const std::uint64_t table = add_zeroed(0, 64);
  const std::uint64_t shared = add_zeroed(1, 64, true);
  write(shared, object_bytes(1));
  EXPECT_TRUE(before().changed.empty());
  write(table, object_bytes(shared + 8));
  EXPECT_EQ(after().changed.count(shared), 0);

  const Report pointed = before();
  EXPECT_THAT(pointed.reached, ElementsAre(1));
  EXPECT_EQ(pointed.changed.count(shared), 1);
  write(shared, object_bytes(2));
  write(table, Bytes(8));
  EXPECT_EQ(after().changed.count(shared), 1);

  EXPECT_TRUE(before().reached.empty());
  after();
  EXPECT_THAT(before({table, shared}).reached, ElementsAre(1));
}

TEST_F(Scanning, SnapshotsInCloseSuccessionReportEachChangeOnce) {
  start({.reachable_only = true});
  constexpr std::size_t kSize = 2 * kChunkSize + 1;
  constexpr unsigned char kRounds = 100;
  const std::uint64_t roots[] = {add_zeroed(0, kSize), add_zeroed(1, 64), add_zeroed(2, 64)};
  for (unsigned char round = 1; round <= kRounds; ++round) {
    fill(roots[0], 1, round);
    fill(roots[1], 1, round);
    scanner->mark_written(roots[0], 1);
    if (round % 2 == 0) scanner->begin_unordered(gpu->stream), scanner->end_unordered(gpu->stream);
    scanner->before(gpu->stream, roots);
    fill(roots[0] + kSize - 1, 1, round);
    fill(roots[2], 1, round);
    scanner->after(gpu->stream);
  }
  for (unsigned char round = 1; round <= kRounds; ++round) {
    ASSERT_THAT(collect().changed, testing::UnorderedElementsAre(Key(roots[0]), Key(roots[1]))) << +round;
    ASSERT_THAT(collect().changed, testing::UnorderedElementsAre(Key(roots[0] + kSize - 1), Key(roots[2]))) << +round;
  }
}

TEST_F(Scanning, AnAbandonedSnapshotReportsNothingAndCostsTheNextNoChunk) {
  start({});
  const std::uint64_t addresses[] = {add_zeroed(0, 64), add_zeroed(1, 64), add_zeroed(2, 64)};
  snapshot::Ring& ring = scanner->ring();
  for (unsigned char round = 1; round <= 30; ++round) {
    for (const std::uint64_t address : addresses) fill(address, 64, round);
    ASSERT_EQ(before().changed.size(), std::size(addresses));
    ring.abandon();
    for (const std::uint64_t address : addresses) fill(address, 64, 0xff);
    const std::uint32_t abandoned = scanner->after(gpu->stream);
    gpu->synchronize("scan");
    EXPECT_LT(ring.started(), abandoned);
    EXPECT_EQ(ring.entry(position), nullptr);
    scanner->restart();
  }
}

TEST_F(Scanning, AnAbandonedSnapshotReadsNothingHoweverSoonItFollowsAnother) {
  start({});
  constexpr std::size_t kHole = 2 << 20;
  CUdeviceptr unmapped = 0;
  gpu->check(gpu->device.cuMemAddressReserve(&unmapped, kHole, 0, 0, 0), "reserve");
  snapshot::Ring& ring = scanner->ring();
  before();
  gpu->synchronize("scan");
  EXPECT_FALSE(ring.has_stopped());
  ring.abandon();
  EXPECT_TRUE(ring.has_stopped());
  scanner->add(0, unmapped, kHole, false);
  scanner->after(gpu->stream);
  EXPECT_EQ(driver->cuStreamSynchronize(gpu->stream), CUDA_SUCCESS);
  EXPECT_TRUE(ring.has_stopped());
  scanner->restart();
  EXPECT_FALSE(ring.has_stopped());
}

// Each round abandons a little later, so that some fall on the moment at which a snapshot starts.
TEST_F(Scanning, NoSnapshotGoesOnOnceTheRingHasStopped) {
  start({});
  add_zeroed(0, 64);
  snapshot::Ring& ring = scanner->ring();
  for (int round = 0; round < 100; ++round) {
    scanner->before(gpu->stream, {});
    scanner->after(gpu->stream);
    const auto until =
        std::chrono::steady_clock::now() + std::chrono::microseconds{on_real_gpu() ? round / 4 : round * 20};
    while (std::chrono::steady_clock::now() < until) continue;
    ring.abandon();
    ASSERT_TRUE(poll_until(std::chrono::seconds{10}, [&] { return ring.has_stopped(); }));
    const std::uint32_t last = ring.finished();
    gpu->synchronize("scan");
    ASSERT_EQ(ring.finished(), last) << round;
    scanner->restart();
  }
}

TEST_F(Scanning, AllocationsPastTheLimitAreRefused) {
  start({});
  const auto add = [&](std::uint32_t id) { scanner->add(id, kChunkSize + std::uint64_t{id} * 512, 512, false); };
  for (std::uint32_t id = 0; id < Scanner::kMostAllocations; ++id) add(id);
  EXPECT_THAT([&] { add(Scanner::kMostAllocations); }, testing::ThrowsMessage<Error>(HasSubstr("more than 262144")));
}

TEST_F(Scanning, TranslationSwapsOnlyTheWordsThatArePaired) {
  start({});
  const std::uint64_t address = add_zeroed(0, 32);
  write(address, object_bytes(std::array<std::uint64_t, 4>{10, 15, 20, 10}));
  const snapshot::WordPair pairs[] = {{10, 20}, {20, 10}};
  const std::uint64_t table = gpu->allocate(sizeof pairs);
  write(table, object_bytes(pairs));
  before();
  scanner->translate(gpu->stream, table, 2);
  EXPECT_EQ(after().changed.at(address), hash_bytes(object_bytes(std::array<std::uint64_t, 4>{20, 15, 10, 20})));
}

}  // namespace
}  // namespace reprise::test
