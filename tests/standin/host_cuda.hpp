#pragma once

// Enough of CUDA C++ to compile kernels as host functions. Threads of a block run one after another, so a kernel
// that needs a real barrier must be run with one thread to a block.

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <thread>

#include "standin/host_kernel.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __global__
#define __device__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __managed__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define threadIdx (::standin::running.thread)
#define blockIdx (::standin::running.block)
#define blockDim (::standin::running.block_size)
#define gridDim (::standin::running.grid_size)

inline constexpr int warpSize = 1;

inline void __syncthreads() { ::standin::reach_barrier(); }
// It takes time on a GPU, in which other blocks get ahead.
inline void __threadfence() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (::standin::running.is_side_by_side) std::this_thread::sleep_for(std::chrono::microseconds{20});
}
inline void __threadfence_system() { __sync_synchronize(); }
inline void __nanosleep(unsigned nanoseconds) { std::this_thread::sleep_for(std::chrono::nanoseconds{nanoseconds}); }
inline std::uint32_t __shfl_xor_sync(unsigned /*mask*/, std::uint32_t value, int /*distance*/) { return value; }
inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline std::uint32_t __float_as_uint(float value) { return std::bit_cast<std::uint32_t>(value); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline std::uint32_t min(std::uint32_t a, std::uint32_t b) { return a < b ? a : b; }
inline long long clock64() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

template <class T>
T atomicAdd(T* place, T amount) {
  return std::atomic_ref{*place}.fetch_add(amount);
}

template <class T>
T atomicMax(T* place, T value) {
  T old = std::atomic_ref{*place}.load();
  while (old < value && !std::atomic_ref{*place}.compare_exchange_weak(old, value)) continue;
  return old;
}

template <class T>
T atomicOr(T* place, T bits) {
  return std::atomic_ref{*place}.fetch_or(bits);
}

template <class T>
T atomicCAS(T* place, T expected, T value) {
  std::atomic_ref{*place}.compare_exchange_strong(expected, value);
  return expected;
}

template <class T>
T atomicExch(T* place, T value) {
  return std::atomic_ref{*place}.exchange(value);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
