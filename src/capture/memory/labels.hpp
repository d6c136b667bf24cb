#pragma once

#include <map>

#include "capture/format/records.hpp"

namespace reprise::capture {

// What the program calls its places and its tensors.
struct Labels {
  std::map<std::uint32_t, Site> sites;
  std::multimap<std::uint64_t, TensorName> names;  // by block

  void follow(const Record& record) {
    if (const auto* site = std::get_if<Site>(&record)) sites.insert_or_assign(site->id, *site);
    if (const auto* name = std::get_if<TensorName>(&record)) names.emplace(name->block, *name);
  }

  // Null when there is none.
  const Site* site(std::optional<std::uint32_t> id) const {
    const auto found = id ? sites.find(*id) : sites.end();
    return found == sites.end() ? nullptr : &found->second;
  }
  std::optional<PythonLine> line(std::optional<std::uint32_t> id) const {
    return site(id) != nullptr ? site(id)->python : std::nullopt;
  }
};

}  // namespace reprise::capture
