#pragma once

#include <cstdio>
#include <cstdlib>

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("%s\n", cudaGetErrorName(status));
  std::exit(9);
}

template <class T>
T* zeroed(size_t count) {
  T* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  check(cudaMemset(data, 0, count * sizeof(T)));
  return data;
}

inline void print_total(const int* values, int count) {
  long long total = 0;
  for (int i = 0; i < count; ++i) {
    int value = 0;
    check(cudaMemcpy(&value, values + i, sizeof value, cudaMemcpyDeviceToHost));
    total = total * 31 + value;
  }
  std::printf("%lld\n", total);
}
