#include <gmock/gmock.h>

#include "capture/read/capture.hpp"
#include "capture/write/process_writer.hpp"
#include "support/scratch.hpp"

namespace reprise::test {
namespace {

// Each launch as "number:stream:graph launch", and each call as "call:next launch".
std::vector<std::string> read_back(const std::function<void(capture::ProcessWriter&)>& write) {
  const Scratch scratch;
  capture::create_or_join(scratch / "c", capture::new_manifest("run", {}));
  capture::ProcessWriter writer{scratch / "c", {}, [](std::uint64_t) {}};
  write(writer);
  writer.seal();
  std::vector<std::string> found;
  for (capture::JournalReader journal = capture::Process{scratch / "c", 0}.journal(); auto record = journal.next();) {
    if (const auto* launch = std::get_if<capture::Launch>(&*record))
      found.push_back(fmt::format("{}:{}:{}", launch->number, launch->stream, launch->graph.value().launch));
    if (const auto* call = std::get_if<capture::Call>(&*record))
      found.push_back(fmt::format("call:{}", call->next_launch.value()));
  }
  return found;
}

capture::GraphLog two_kernels_around_a_call() {
  capture::Launch node;
  node.graph.emplace();
  return {{node, capture::Call{"cuMemset"}, node}};
}

TEST(Repeats, ReadAsTheLaunchesAndCallsThatTheyStandFor) {
  const capture::GraphLog graph = two_kernels_around_a_call();
  const auto write = [&](capture::ProcessWriter& writer) {
    writer.append_graph(graph, {.launches = 2, .number = 0, .graph_launch = 0, .stream = 4});
    const std::uint64_t first_size = writer.journal_size();
    writer.append_graph(graph, {.launches = 2, .number = 7, .graph_launch = 1, .stream = 5});
    EXPECT_LT(writer.journal_size(), first_size * 3 / 2);
  };
  // The second journal must not refer to the first.
  for (int journal = 0; journal < 2; ++journal)
    EXPECT_THAT(read_back(write), testing::ElementsAre("0:4:0", "call:1", "1:4:0", "7:5:1", "call:8", "8:5:1"));
}

TEST(Repeats, OneThatDoesNotFitTheJournalIsDamage) {
  const std::vector<void (*)(capture::Repeat&)> changes{
      [](capture::Repeat& repeat) { repeat.launches = 3; }, [](capture::Repeat& repeat) { repeat.number = 1; },
      [](capture::Repeat& repeat) { repeat.from = 1; },     [](capture::Repeat& repeat) { ++repeat.to; },
      [](capture::Repeat& repeat) { --repeat.to; },         [](capture::Repeat& repeat) { repeat.from = UINT64_MAX; }};
  for (const auto change : changes) {
    const auto write = [&](capture::ProcessWriter& writer) {
      writer.append_graph(two_kernels_around_a_call(), {.launches = 2});
      capture::Repeat repeat{0, writer.journal_size(), 2, 2};
      change(repeat);
      writer.append(repeat);
    };
    EXPECT_THROW(read_back(write), capture::Damage);
  }
}

}  // namespace
}  // namespace reprise::test
