#pragma once

#include <list>
#include <unordered_set>

#include "analysis/last_writers.hpp"

namespace reprise::diff {

// Stands on any launch of a process that it is asked for. Going back takes another cursor, so when streams take turns
// in another order it comes to have about one for each.
class RunReader {
 public:
  struct Place {
    Place(const capture::Process& process, std::uint64_t from) : cursor{process, from}, writers{from != 0} {}
    capture::Cursor cursor;
    analysis::LastWriters writers;
    std::optional<analysis::Writer::Result> result;  // of the launch that it stands on
  };

  explicit RunReader(const capture::Process& process) : process_{process} {}

  Place& at(std::uint64_t number);
  // Of a launch that has passed without being compared.
  void accept(std::uint64_t number) { accepted_.insert(number); }

 private:
  const capture::Process& process_;
  std::list<Place> places_;  // the last used first
  std::unordered_set<std::uint64_t> accepted_;
};

}  // namespace reprise::diff
