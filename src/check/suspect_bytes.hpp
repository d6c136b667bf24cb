#pragma once

#include <list>

#include "check/findings.hpp"

namespace reprise::checking {

// Findings that count only if something uses the bytes that they have spoilt. Libraries leave much in padding and
// workspaces that nothing ever reads.
class SuspectBytes {
 public:
  struct Entry {
    Finding finding;
    ByteSet bytes;
    bool counts_if_left = false;  // at the end, although nothing has used them
  };
  using Entries = std::list<Entry>;

  void add(Entry entry) {
    constexpr std::size_t kMostApart = 64;
    if (entry.bytes.empty()) return;
    const std::string cause = entry.finding.cause();
    const auto is_write = [](const Entry& one) { return one.finding.side.access.value().is_write; };
    const auto has_cause = [&](const Entry& old) {
      return old.finding.cause() == cause && is_write(old) == is_write(entry);
    };
    const auto same = entries_.size() < kMostApart ? entries_.end() : std::ranges::find_if(entries_, has_cause);
    same == entries_.end() ? entries_.push_back(std::move(entry)) : void(same->bytes |= entry.bytes);
  }

  void overwrite(const ByteSet& bytes) {
    for (Entry& entry : entries_) entry.bytes -= bytes;
  }

  // The oldest first.
  Entries& entries() {
    std::erase_if(entries_, [](const Entry& entry) { return entry.bytes.empty(); });
    return entries_;
  }

 private:
  Entries entries_;
};

}  // namespace reprise::checking
