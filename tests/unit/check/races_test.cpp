#include <gmock/gmock.h>

#include <bitset>
#include <random>
#include <set>

#include "check/races.hpp"

namespace reprise::test {
namespace {

// A random program, given both to the finder and to a model that keeps every predecessor of every operation.
class RandomProgram {
 public:
  static constexpr std::uint32_t kStreams = 4;  // 0 is the legacy stream, and 1 is ordered with it
  static constexpr std::size_t kMostWork = 128;

  explicit RandomProgram(std::uint32_t seed) : random_{seed} {
    for (std::uint32_t stream = 1; stream < kStreams; ++stream)
      finder_.add_call({.name = "cuStreamCreate", .stream = stream, .flags = stream == 1 ? 0 : 1});
  }

  void step() {
    const std::uint32_t stream = random_() % kStreams;
    const std::uint32_t event = random_() % events_.size();
    switch (random_() % 16) {
      case 0:
      case 1:
      case 2:
        finder_.add_call({.name = "cuEventRecord", .stream = stream, .event = event});
        events_.at(event) = enter(stream);
        break;
      case 3:
      case 4:
      case 5:
        finder_.add_call({.name = "cuStreamWaitEvent", .stream = stream, .event = event});
        enter(stream) |= events_.at(event);
        break;
      case 6:
        finder_.add_call({.name = "cuEventSynchronize", .event = event});
        host_ |= events_.at(event);
        break;
      case 7:
        finder_.add_call({.name = "cuStreamSynchronize", .stream = 2 + stream % 2});
        host_ |= streams_.at(2 + stream % 2);
        break;
      default:
        launch(stream);
    }
  }

  std::size_t races() const { return races_; }

 private:
  using Predecessors = std::bitset<kMostWork>;
  struct Touch {
    std::uint64_t read;
    std::uint64_t written;
    bool is_atomic;
  };

  Predecessors& enter(std::uint32_t stream) {
    if (stream < 2) streams_.at(stream) |= streams_.at(1 - stream);
    return streams_.at(stream) |= host_;
  }

  static bool conflict(const Touch& one, const Touch& other) {
    return (one.written == other.written && !(one.is_atomic && other.is_atomic)) ||
           (one.written != other.written && (one.written == other.read || one.read == other.written));
  }

  void launch(std::uint32_t stream) {
    const std::size_t number = work_.size();
    const Touch touch{random_() % 12, random_() % 12, random_() % 3 == 0};
    const auto word = [](std::uint64_t index) { return ByteSet::of_range(4096 + 24 * index, 24); };
    const ByteSet atomics = touch.is_atomic ? word(touch.written) : ByteSet{};
    std::set<std::uint64_t> found;
    for (const auto& race : finder_.add({.launch = number, .symbol = std::to_string(number), .stream = stream},
                                        {word(touch.read) | atomics, word(touch.written), atomics}))
      found.insert(race.earlier.launch);
    Predecessors& before = enter(stream);
    std::set<std::uint64_t> expected;
    for (std::size_t earlier = 0; earlier < number; ++earlier)
      if (!before[earlier] && conflict(work_[earlier], touch)) expected.insert(earlier);
    EXPECT_EQ(found, expected) << "at launch " << number;
    races_ += expected.size();
    before.set(number);
    work_.push_back(touch);
  }

  std::mt19937 random_;
  checking::RaceFinder finder_;
  std::vector<Touch> work_;
  std::array<Predecessors, kStreams> streams_{};
  std::array<Predecessors, 3> events_{};
  Predecessors host_;
  std::size_t races_ = 0;
};

TEST(RaceFinding, AgreesWithAModelThatComparesEveryPair) {
  std::size_t races = 0;
  for (std::uint32_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomProgram program{seed};
    for (std::size_t step = 0; step < RandomProgram::kMostWork; ++step) program.step();
    races += program.races();
  }
  EXPECT_GT(races, 1000);
}

TEST(RaceFinding, ALaunchThatStartsEarlyMayOvertakeAllThatLetItPass) {
  checking::RaceFinder finder;
  std::uint64_t next = 0;
  const auto running_after = [&](checking::Overlap overlap) {
    finder.add({.launch = next, .symbol = std::to_string(next)}, {}, overlap);
    ++next;
    return finder.still_running_at({}).size();
  };
  EXPECT_EQ(running_after({}), 0);
  EXPECT_EQ(running_after({true, true}), 1);
  EXPECT_EQ(running_after({true, true}), 2);
  EXPECT_EQ(running_after({true, false}), 1);
  finder.wait_for(0);
  EXPECT_TRUE(finder.still_running_at({}).empty());
}

TEST(RaceFinding, KeepsOnlyTheLastOfWorkThatRepeats) {
  checking::RaceFinder finder;
  for (const std::uint32_t stream : {1, 2}) finder.add_call({.name = "cuStreamCreate", .stream = stream, .flags = 1});
  const checking::Accesses writes{.writes = ByteSet::of_range(4096, 4)};
  for (std::uint64_t launch = 0; launch < 20'000; ++launch) finder.add({.launch = launch, .stream = 1}, writes);
  const auto races = finder.add({.launch = 20'000, .stream = 2}, writes);
  ASSERT_EQ(races.size(), 1);
  EXPECT_EQ(races[0].earlier.launch, 19'999);
  EXPECT_FALSE(finder.has_missed_some());
}

}  // namespace
}  // namespace reprise::test
