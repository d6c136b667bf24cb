#pragma once

#include <map>
#include <vector>

#include "base/hash.hpp"

namespace reprise::capture {

// The hash of each chunk of one allocation. A training step changes some 600,000, so they are kept in pages, and not
// in a node each.
class ChunkHashes {
 public:
  Hash at(std::uint32_t chunk) const {
    const auto page = pages_.find(chunk / kPage);
    return page != pages_.end() && chunk % kPage < page->second.size() ? page->second[chunk % kPage] : Hash{};
  }

  void set(std::uint32_t chunk, Hash hash) {
    std::vector<Hash>& page = pages_[chunk / kPage];
    if (page.size() <= chunk % kPage) page.resize(chunk == 0 ? 1 : kPage);
    nonzero_count_ += std::uint64_t{page[chunk % kPage].is_zero()} - std::uint64_t{hash.is_zero()};
    page[chunk % kPage] = hash;
  }

  std::uint64_t nonzero_count() const { return nonzero_count_; }

  // In order.
  std::vector<std::pair<std::uint32_t, Hash>> nonzero() const {
    std::vector<std::pair<std::uint32_t, Hash>> found;
    found.reserve(nonzero_count_);
    for (const auto& [number, page] : pages_)
      for (std::uint32_t place = 0; place < page.size(); ++place)
        if (!page[place].is_zero()) found.emplace_back(number * kPage + place, page[place]);
    return found;
  }

 private:
  static constexpr std::uint32_t kPage = 64;

  std::map<std::uint32_t, std::vector<Hash>> pages_;
  std::uint64_t nonzero_count_ = 0;
};

}  // namespace reprise::capture
