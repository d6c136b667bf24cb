#pragma once

// The jobs that run launches with patches, and what comes of them.

#include "check/experiments.hpp"

namespace reprise::replay {

struct FatalExperiment {
  std::uint64_t launch = 0;
  std::uint32_t number = 0;  // among those on that launch
  REPRISE_FIELDS(launch, number)
  bool operator==(const FatalExperiment&) const = default;
};

// About one launch.
struct Question {
  enum class Kind {
    accesses,    // all that it reads and writes
    writes,      // the same, with the stores that only experiments show
    access,      // which thread touches `address`; and whether its result depends on `untried`
    inner_race,  // two of its threads that race for `address` or in shared memory; and else the one that writes
                 // `address`
    fault,       // where
    hang,
  };
  Kind kind = Kind::accesses;
  std::uint64_t launch = 0;
  std::uint64_t address = 0;
  bool is_write = false;
  ByteSet untried{};
  REPRISE_FIELDS(kind, launch, address, is_write, untried)
};
constexpr std::array<std::string_view, 6> enum_names(Question::Kind /*unused*/) {
  return {"accesses", "writes", "access", "inner_race", "fault", "hang"};
}

struct Answer {
  std::uint32_t question = 0;
  std::optional<checking::Observation> seen{};
  std::optional<results::ThreadAccess> access{};
  std::optional<results::ThreadAccess> other{};  // of a race
  bool is_in_shared_memory = false;
  bool matters = false;
  std::optional<results::Finding> finding{};  // of a fault or a hang
  REPRISE_FIELDS(question, seen, access, other, is_in_shared_memory, matters, finding)
};

// The element that `why` starts at.
struct ElementQuery {
  std::uint64_t launch = 0;
  std::optional<std::uint32_t> argument{};
  std::vector<std::uint64_t> index{};  // one number counts in row-major order
  std::uint32_t most_links = 0;
  bool stops_before = false;  // the launch fails, so the question is about one of its inputs
  REPRISE_FIELDS(launch, argument, index, most_links, stops_before)
};

// It is a check, unless it has questions or a query.
struct TraceJob {
  Bytes sanitizer{};  // its path
  std::optional<std::int64_t> timeout_ms{};
  bool timeout_is_hang = false;
  std::vector<FatalExperiment> fatal{};
  Bytes accesses_file{};  // to append each launch's to
  std::vector<Question> questions{};
  std::optional<ElementQuery> query{};
  REPRISE_FIELDS(sanitizer, timeout_ms, timeout_is_hang, fatal, accesses_file, questions, query)
};

// It has one of these.
struct Traced {
  std::optional<results::CheckResult> check{};
  std::optional<Answer> answer{};
  std::optional<results::Chain> chain{};
  std::optional<FatalExperiment> fatal{};  // the job has to start again
  REPRISE_FIELDS(check, answer, chain, fatal)
};

}  // namespace reprise::replay
