#pragma once

// What the tiny test programs share. They use the driver API, so each runs on the stand-in driver and on a real GPU.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "kernel_types.hpp"

#define CHECK(call) check(call, #call)

inline constexpr unsigned kBlock = 128;
inline constexpr unsigned kCount = 160 * kBlock;  // words: a chunk and a quarter
inline constexpr std::size_t kBytes = kCount * sizeof(unsigned);
inline constexpr const char* kScale = "_ZN5tests5scaleIjEEvPT_S1_";

void check(CUresult result, const char* call);

// An image built from kernels.cu, such as "first.fatbin" or "second.ptx".
std::string image_path(const std::string& name);
std::string read_image(const std::string& name);

// Starts CUDA on the primary context, and loads the kernels.
CUmodule start(const std::string& image = "first.fatbin");
CUfunction kernel(CUmodule module, const char* name);
// Zeroed.
CUdeviceptr allocate(std::size_t size = kBytes);
// Not ordered with the legacy stream.
CUstream new_stream();
// Words of pinned memory, zeroed.
volatile unsigned* new_flags();
CUcontext current_context();
void print_digest(CUdeviceptr address, std::size_t size = kBytes);

struct Shape {
  unsigned blocks = kCount / kBlock;
  unsigned threads = kBlock;
  CUstream stream = nullptr;
  unsigned shared = 0;
};

template <class... Arguments>
void launch(Shape shape, CUfunction function, Arguments... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  CHECK(
      cuLaunchKernel(function, shape.blocks, 1, 1, shape.threads, 1, 1, shape.shared, shape.stream, pointers, nullptr));
}

template <class... Arguments>
void launch(CUfunction function, Arguments... arguments) {
  launch(Shape{}, function, arguments...);
}

inline std::string mode(int argc, char** argv) { return argc > 1 ? argv[1] : ""; }
