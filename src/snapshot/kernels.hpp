#pragma once

#include "driver/device.hpp"
#include "snapshot/kernel_abi.hpp"

namespace reprise::snapshot {

// The kernels of kernels.cu, loaded into the current context. They go when it does.
class Kernels {
 public:
  Kernels(Device& device, std::uint32_t multiprocessors);

  void launch(CUstream stream, const EditParameters& parameters) const;
  void launch(CUstream stream, const ListParameters& parameters) const;
  void launch(CUstream stream, const ScanParameters& parameters, std::uint32_t expected_chunks) const;
  void launch(CUstream stream, const CountParameters& parameters) const;
  void launch(CUstream stream, const TranslateParameters& parameters) const;
  void launch(CUstream stream, const ProbeParameters& parameters) const;
  void launch(CUstream stream, const CompeteParameters& parameters) const;
  // It does the program's own work, so a failure is the program's to see.
  [[nodiscard]] CUresult launch(CUstream stream, TransferParameters parameters) const;

 private:
  void launch(CUfunction kernel, unsigned blocks, CUstream stream, const void* parameters) const;

  Device& device_;
  std::uint32_t multiprocessors_;
  CUfunction edit_, list_, scan_, count_, translate_, probe_, compete_, transfer_;
};

}  // namespace reprise::snapshot
