// On the GPU: putting entries into the ring.
#pragma once

#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

template <class T>
__device__ T peek(const T& value) {
  return *static_cast<const volatile T*>(&value);
}

template <class T>
__device__ void poke(T& place, T value) {
  *static_cast<volatile T*>(&place) = value;
}

// Waits while the ring is full: nothing is ever dropped. Reads of one host word take turns on the bus, at a microsecond
// each, so one thread asks for all.
__device__ inline unsigned long long reserve_entry(const Tables& tables) {
  Counters& counters = *tables.counters;
  unsigned long long consumed = peek(counters.ring_consumed);
  const unsigned long long position = atomicAdd(&counters.ring_reserved, 1ULL);
  for (; position >= consumed + tables.ring_capacity; consumed = peek(counters.ring_consumed)) {
    if (atomicExch(&counters.is_asking_host, 1U) == 0) {
      poke(counters.ring_consumed, peek(tables.marks->consumed));
      __threadfence();
      poke(counters.is_asking_host, 0U);
    }
    __nanosleep(4000);
  }
  return position;
}

__device__ inline void publish(const Tables& tables, unsigned long long position, RingEntry entry) {
  entry.turn = static_cast<std::uint32_t>(position + 1);
  entry.check = check_of(entry);
#ifdef __CUDA_ARCH__
  uint4 parts[sizeof entry / sizeof(uint4)];
  memcpy(parts, &entry, sizeof entry);
  auto* to = reinterpret_cast<uint4*>(&tables.entries[position % tables.ring_capacity]);
  for (const uint4 part : parts) __stwt(to++, part);
#else
  tables.entries[position % tables.ring_capacity] = entry;
#endif
}

}  // namespace reprise::snapshot
