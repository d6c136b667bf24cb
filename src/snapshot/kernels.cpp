#include "snapshot/kernels.hpp"

#include <algorithm>

#include "driver/support.hpp"

// Built from kernels.cu by reprise_embed() in CMake.
extern "C" const char reprise_kernels_fatbin[];
extern "C" const char reprise_kernels_ptx[];

namespace reprise::snapshot {

Kernels::Kernels(Device& device, std::uint32_t multiprocessors) : device_{device}, multiprocessors_{multiprocessors} {
  CUmodule module = nullptr;
  // A CUDA 12 driver can load nothing in a CUDA 13 fatbin, so there is also PTX of an older version.
  if (device.cuModuleLoadData(&module, reprise_kernels_fatbin) != CUDA_SUCCESS)
    check(device, device.cuModuleLoadData(&module, reprise_kernels_ptx), "load reprise's kernels");
  const auto load = [&](const char* name) {
    CUfunction kernel = nullptr;
    check(device, device.cuModuleGetFunction(&kernel, module, name), "find reprise's kernels");
    // Loading lazily, in mid-run, can deadlock against a kernel that waits for the host.
    check(device, device.cuFuncLoad(kernel), "load reprise's kernels");
    return kernel;
  };
  edit_ = load("reprise_edit");
  list_ = load("reprise_list");
  scan_ = load("reprise_scan");
  count_ = load("reprise_count");
  translate_ = load("reprise_translate");
  probe_ = load("reprise_probe");
  compete_ = load("reprise_compete");
  transfer_ = load("reprise_transfer");
}

void Kernels::launch(CUstream stream, const EditParameters& parameters) const {
  launch(edit_, multiprocessors_, stream, &parameters);
}

void Kernels::launch(CUstream stream, const ListParameters& parameters) const { launch(list_, 1, stream, &parameters); }

void Kernels::launch(CUstream stream, const ScanParameters& parameters, std::uint32_t expected_chunks) const {
  // A programmatic dependent launch would save 1%, and its waiting blocks could keep out a kernel that is waited for.
  // Each block adds to the time that a short scan takes.
  launch(scan_, std::clamp(expected_chunks, multiprocessors_, multiprocessors_ * kBlocksPerMultiprocessor), stream,
         &parameters);
}

void Kernels::launch(CUstream stream, const CountParameters& parameters) const {
  launch(count_, 1, stream, &parameters);
}

void Kernels::launch(CUstream stream, const TranslateParameters& parameters) const {
  launch(translate_, multiprocessors_ * kBlocksPerMultiprocessor, stream, &parameters);
}

void Kernels::launch(CUstream stream, const ProbeParameters& parameters) const {
  launch(probe_, std::min(parameters.count, multiprocessors_ * kBlocksPerMultiprocessor), stream, &parameters);
}

void Kernels::launch(CUstream stream, const CompeteParameters& parameters) const {
  launch(compete_, 1 + parameters.seed % (multiprocessors_ * kBlocksPerMultiprocessor), stream, &parameters);
}

CUresult Kernels::launch(CUstream stream, TransferParameters parameters) const {
  void* argument = &parameters;
  return device_.cuLaunchKernel(transfer_, multiprocessors_ * kBlocksPerMultiprocessor, 1, 1, kBlockThreads, 1, 1, 0,
                                stream, &argument, nullptr);
}

void Kernels::launch(CUfunction kernel, unsigned blocks, CUstream stream, const void* parameters) const {
  void* argument = const_cast<void*>(parameters);
  check(device_, device_.cuLaunchKernel(kernel, blocks, 1, 1, kBlockThreads, 1, 1, 0, stream, &argument, nullptr),
        "launch a snapshot kernel");
}

}  // namespace reprise::snapshot
