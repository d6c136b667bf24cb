#pragma once

// One process's launches, copies and memsets in the order of its log, each in brief.

#include <set>

#include "analysis/logged_order.hpp"
#include "capture/read/capture.hpp"
#include "diff/timeline/block_uses.hpp"
#include "diff/timeline/edit_script.hpp"
#include "diff/timeline/returned_uploads.hpp"

namespace reprise::diff {

using namespace analysis;

inline constexpr std::uint32_t kNone = UINT32_MAX;

// One end of a copy.
struct Endpoint {
  std::uint64_t address = 0;
  std::uint64_t offset = 0;
  std::uint32_t allocation = kNone;  // none for host memory, pinned or not, and for arrays
  bool is_shared = false;

  bool is_on_device() const { return allocation != kNone; }
  bool is_same_place(const Endpoint& other) const { return allocation == other.allocation && offset == other.offset; }
};

// A copy or a memset.
struct Transfer {
  const std::string* call = nullptr;
  const capture::Site* site = nullptr;
  Endpoint to{};
  Endpoint from{};
  std::uint64_t size = 0;         // from the first byte that it wrote to the last
  std::uint64_t source_size = 0;  // the same for what it read
  std::uint64_t rows = 0;         // a hash of their shapes on the device; 0 if there are no gaps
  std::uint64_t value = 0;        // of a memset
  std::uint64_t source_hash = 0;  // of the source's first and last chunk, as the last launch left them
  std::uint32_t waits = 0;        // of the host, between this and the next work
  bool is_memset = false;
  bool is_compared = true;  // not beside launches that were left out, where the other run's log may end
  bool is_joined = false;   // an earlier one stands for it too
  std::optional<ReturnedBytes> returned{};
};

// A launch or a transfer. For a transfer, `kernel` is null and `number` is that of the next launch.
struct Work : Entry {
  std::uint32_t stream = 0;
  std::uint32_t thread = 0;
  std::uint32_t lane = kNone;  // equal for work that the two runs do in the same order
  std::uint32_t twin = kNone;  // its place in the other run's timeline
  std::uint32_t transfer = kNone;
  std::uint32_t numbers = 0;               // a hash of the arguments that are no pointers
  std::array<std::uint32_t, 2> results{};  // hashes of the chunks that it changed, and of the changes
  std::uint32_t first_given = 0;           // where its part of `given` starts
  std::uint32_t gaps = 0;  // how often launches were left out between the first that was recorded and this
  const capture::Site* site = nullptr;
  bool is_dependent = false;   // the program let it start before the launch before it has ended
  bool has_dependent = false;  // the next launch in its stream is such a one
};

// Two pieces of work that the program left concurrent, although one writes memory that the other is given.
struct Race {
  std::uint32_t earlier;
  std::uint32_t later;
  bool is_sure;  // otherwise the memory only lies after a pointer, whose buffer has no known end
};

struct Timeline {
  // Throws Damage.
  explicit Timeline(const capture::Process& process);
  Timeline(Timeline&&) = delete;

  const Transfer& transfer_of(const Work& one) const { return transfers[one.transfer]; }
  // Whether that work copies from the allocation, or is a launch with a pointer into it.
  bool uses(std::uint32_t index, std::uint32_t allocation) const;
  // "launch 0:3 softmax", or "cuMemcpy of 4.0 KiB before launch 0:4"
  std::string describe(std::uint32_t index) const;

  const capture::Process& process;
  std::vector<Work> work;
  std::vector<Transfer> transfers;
  std::vector<std::uint32_t> given;  // the allocations that each launch's first pointers lead to
  std::set<std::string> calls;
  LoggedOrder order;
  BlockUses blocks;
  std::vector<Race> races;
  std::set<std::uint32_t> filled_by_others;  // shared allocations that changed between two launches, with no copy
  bool has_several_threads = false;
  // Captures of the first release lack the values of memsets, the copies of graphs and the kinds of streams.
  bool has_details = false;
};

}  // namespace reprise::diff
