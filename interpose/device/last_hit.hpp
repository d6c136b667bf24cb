#pragma once

#include <atomic>
#include <cstdint>

namespace reprise::interpose {

// Remembers, for each thread, the last answer to a lookup. A launch that nobody selected then takes no lock for it.
// What it points to must stay until forget() has been called, and for as long as the program may still use the key.
template <class Value>
class LastHit {
 public:
  LastHit() { forget(); }  // a forked child inherits its parent's answers

  template <class Lookup>
  Value* find(const void* key, const void* scope, const Lookup& look_up) const {
    Entry& last = entry();
    const std::uint64_t now = generation().load(std::memory_order_acquire);
    if (last.value == nullptr || last.generation != now || last.key != key || last.scope != scope)
      last = {now, key, scope, look_up()};
    return last.value;
  }

  // Call it after the change.
  void forget() const { ++generation(); }

 private:
  struct Entry {
    std::uint64_t generation;
    const void* key;
    const void* scope;
    Value* value;
  };

  static Entry& entry() {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local Entry last{};
    return last;
  }
  static std::atomic<std::uint64_t>& generation() {
    static constinit std::atomic<std::uint64_t> count = 0;
    return count;
  }
};

}  // namespace reprise::interpose
