#pragma once

#include <map>

#include "probe/probes.hpp"
#include "results/nan_trace.hpp"

namespace reprise::replay {

// Tells where the NaNs in memory came from, given how many each launch's tensors held before and after it.
//
// Nothing says what a launch read. Where an input has as many rows as an output, as a batch does, each row is taken to
// pass its NaNs on. Otherwise the youngest NaNs count, since those that have lain there for long are more often
// harmless.
class NanFlow {
 public:
  using Trace = results::NanTrace;

  struct Operand {
    analysis::KnownTensor tensor;
    bool is_new = false;     // no other work has been given its block
    bool is_result = false;  // and its own operator has allocated it
    bool is_ignored = false;
    probe::NanCount before{};
    probe::NanCount after{};
  };
  struct Launch {
    Trace::Step step;  // without its place
    std::optional<std::uint32_t> site;
    std::vector<Operand> operands{};
    bool has_workspace =
        false;  // a block without a type, which may carry a NaN from one launch of an operator to the next
  };

  // In the order of the log.
  void add(const Launch& launch);
  void copy(std::uint64_t to, std::uint64_t from, std::uint64_t size);
  void fill(std::uint64_t address, std::uint64_t size, Trace::Start start, const capture::Origin& origin);

  // Of a tensor that holds NaNs.
  Trace trace_of(const analysis::KnownTensor& tensor, probe::NanCount count);

 private:
  using Index = std::size_t;
  struct Node {
    Index root;
    std::optional<Index> parent{};
    bool is_straight = true;                  // no step on its way is in new rows
    Trace::Start start = Trace::Start::made;  // of a root
    Trace::Step step{};                       // of a root that was not made, only the place and the origin
  };
  // What last wrote some bytes. Without a node, it was no launch, and they may hold no NaN.
  struct Writer {
    std::uint64_t end;
    std::optional<Index> node{};
    Trace::Start start = Trace::Start::earlier;
    capture::Origin origin{};
    std::uint64_t moved_by = 0;  // by copies
  };

  // The NaNs of one origin in one tensor.
  struct Source {
    Index node;
    std::uint64_t first;  // bytes of the first and the last
    std::uint64_t last;
    const capture::Tensor* tensor;  // null if they came through a workspace
  };

  Index add_node(Node node);
  Writer& claim(std::uint64_t start, std::uint64_t end);
  void clear(std::uint64_t start, std::uint64_t end);
  std::map<std::uint64_t, Writer>::iterator first_after(std::uint64_t address);
  std::vector<Source> sources_of(const analysis::KnownTensor& tensor, probe::NanCount count);
  Index root_at(std::uint64_t byte, const analysis::KnownTensor& tensor);
  bool is_likelier(Index node, Index other) const;
  std::vector<Source> inputs_of(const Launch& launch);
  void add_output(const Launch& launch, const Operand& output, std::vector<Source> inputs, std::vector<Source> own);

  std::vector<Node> nodes_;
  std::map<std::uint64_t, Writer> writers_;
  std::optional<std::pair<std::optional<std::uint32_t>, Index>> in_workspace_;  // by the last launch, of that site
};

}  // namespace reprise::replay
