#include "record/annotations/open_ranges.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

namespace reprise::interpose {
namespace {

constexpr std::size_t kMostNames = 64;
constexpr std::size_t kLongestName = 1024;

struct Range {
  explicit Range(std::string text) : name{std::move(text)} { name.resize(std::min(name.size(), kLongestName)); }

  bool matches(const KernelPattern& pattern) {
    if (!is_match) is_match = pattern.matches(name);
    return *is_match;
  }

  std::string name;
  std::optional<bool> is_match;
};

struct Pushed {
  Range range;
  const void* domain;
  Pushed* outer;
  std::vector<const char*> payload{};
};

// Without a destructor, since those of the program may still push and pop.
[[gnu::tls_model("initial-exec")]] constinit thread_local Pushed* innermost = nullptr;
[[gnu::tls_model("initial-exec")]] constinit thread_local Pushed* innermost_label = nullptr;

struct Shared {
  std::mutex mutex;
  std::map<std::uint64_t, Range> started;
  std::uint64_t last_id = 0;
  std::set<std::string> kept;
  std::set<const char*> handles;  // of those
};

constinit std::atomic<bool> has_started_any = false;

Shared& shared() {
  static Shared* const only = [] {
    const auto unlock = [] { shared().mutex.unlock(); };
    pthread_atfork([] { shared().mutex.lock(); }, unlock, unlock);
    return new Shared;
  }();
  return *only;
}

}  // namespace

bool OpenRanges::is_the_tool() {
  const char* tool = std::getenv(kToolVariable);
  return tool != nullptr && std::string_view{tool}.find("libreprise-preload") != std::string_view::npos;
}

void OpenRanges::push(const void* domain, std::string name, std::span<const char* const> payload) {
  innermost = new Pushed{Range{std::move(name)}, domain, innermost, {payload.begin(), payload.end()}};
}

void OpenRanges::push_kernel_label(const char* label) {
  innermost_label = new Pushed{Range{label}, nullptr, innermost_label};
}

void OpenRanges::pop_kernel_label() {
  if (innermost_label != nullptr) delete std::exchange(innermost_label, innermost_label->outer);
}

const char* OpenRanges::kernel_label() {
  return innermost_label != nullptr ? innermost_label->range.name.c_str() : nullptr;
}

void OpenRanges::pop(const void* domain) {
  Pushed** link = &innermost;
  while (*link != nullptr && (*link)->domain != domain) link = &(*link)->outer;
  if (*link != nullptr) delete std::exchange(*link, (*link)->outer);
}

std::uint64_t OpenRanges::start(std::string name) {
  const std::lock_guard lock{shared().mutex};
  has_started_any = true;
  shared().started.emplace(++shared().last_id, std::move(name));
  return shared().last_id;
}

void OpenRanges::end(std::uint64_t id) {
  const std::lock_guard lock{shared().mutex};
  shared().started.erase(id);
}

const char* OpenRanges::keep(const std::string& text) {
  const std::lock_guard lock{shared().mutex};
  return *shared().handles.insert(shared().kept.insert(text).first->c_str()).first;
}

std::vector<OpenRanges::WithTexts> OpenRanges::with_texts() {
  std::vector<WithTexts> ranges;
  for (const Pushed* at = innermost; at != nullptr; at = at->outer) {
    if (at->payload.empty()) continue;
    WithTexts& range = *ranges.insert(ranges.begin(), {at->range.name, {}});
    const std::lock_guard lock{shared().mutex};
    for (const char* handle : at->payload)
      if (shared().handles.contains(handle)) range.texts.emplace_back(handle);
  }
  return ranges;
}

std::vector<std::string> OpenRanges::names() {
  std::vector<std::string> names;
  for (const Pushed* at = innermost; at != nullptr && names.size() < kMostNames; at = at->outer)
    names.push_back(at->range.name);
  if (has_started_any) {
    const std::lock_guard lock{shared().mutex};
    for (auto at = shared().started.rbegin(); at != shared().started.rend() && names.size() < kMostNames; ++at)
      names.push_back(at->second.name);
  }
  std::ranges::reverse(names);
  return names;
}

bool OpenRanges::any_matches(const KernelPattern& pattern) {
  for (Pushed* at = innermost; at != nullptr; at = at->outer)
    if (at->range.matches(pattern)) return true;
  if (!has_started_any) return false;
  const std::lock_guard lock{shared().mutex};
  return std::ranges::any_of(shared().started, [&](auto& entry) { return entry.second.matches(pattern); });
}

}  // namespace reprise::interpose
