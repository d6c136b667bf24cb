#pragma once

// Which work of a timeline used which of a framework's blocks, and for how long each lived.

#include <unordered_map>

#include "analysis/buffers.hpp"

namespace reprise::diff {

class BlockUses {
 public:
  struct Use {
    std::uint32_t work;
    bool writes;
    std::uint64_t view;  // a hash of where it starts in the block, and of its strides if they are not row-major
  };
  struct Life {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::uint64_t next_launch = 0;  // when it was allocated
    std::string name{};
    std::vector<Use> uses{};
    std::uint32_t freed_before = UINT32_MAX;  // that work
    // Nothing gave it a type, and only PyTorch's own operators used it. Their results always have one.
    bool is_workspace = true;

    auto use_from(std::uint32_t work) const { return std::ranges::lower_bound(uses, work, {}, &Use::work); }
  };

  // In the order of the timeline.
  void add_launch(std::uint32_t work, const analysis::LaunchBuffers& buffers);
  void add_copy(std::uint32_t work, const capture::MemoryState& memory, const capture::Call& call);
  void add_free(std::uint32_t next_work, const capture::Cursor& cursor, const capture::BlockFree& free);

  bool empty() const { return lives_.empty(); }
  const Life& life_of(std::uint64_t block) const { return lives_.at(block); }
  // The parameter or buffer, if only one has that name. No work need have used it.
  std::optional<std::uint64_t> named(const std::string& name) const;
  // In the order of its arguments; a copy's source comes first. Blocks that it only wrote come last.
  std::span<const std::uint64_t> blocks_of(std::uint32_t work) const;
  // How many of those it was given.
  std::size_t given_to(std::uint32_t work) const { return work < by_work_.size() ? by_work_[work].given : 0; }
  // Whether its blocks hold all that it did.
  bool is_whole(std::uint32_t work) const { return work < by_work_.size() && by_work_[work].is_whole; }

 private:
  struct OfWork {
    std::vector<std::uint64_t> blocks;
    std::size_t given = 0;
    bool is_whole = false;
  };

  OfWork& begin(std::uint32_t work);
  void add_named(const capture::Cursor& cursor);
  Life& life_of(const capture::Block& block);
  Life& use(std::uint32_t work, const capture::Block& block, bool writes, const capture::Tensor& view);

  std::unordered_map<std::uint64_t, Life> lives_;
  std::vector<OfWork> by_work_;
  std::multimap<std::string, std::uint64_t> named_;
  std::optional<std::uint64_t> last_block_;  // that has been looked at for a name
};

}  // namespace reprise::diff
