#pragma once

#include <deque>

#include "base/byte_set.hpp"
#include "capture/read/capture.hpp"
#include "replay/memory/address_space.hpp"
#include "replay/worker/gpu.hpp"

// Built by reprise_embed() in CMake.
extern "C" const char reprise_trace_kernels_ptx[];
extern "C" const char reprise_native_kernels_fatbin[];

namespace reprise::replay {

// What tracing takes on the GPU, beside the recorded memory, which comes first. It all goes with the process.
class TraceMemory {
 public:
  TraceMemory(const Gpu& gpu, const AddressSpace& space, const capture::Process& process);

  const Gpu& gpu() const { return gpu_; }
  // The pages that hold recorded memory now.
  ByteSet mapped() const;
  std::uint64_t most_pages() const { return footprint_ / kPage; }
  // What the GPU has left, once all the recorded memory is there.
  std::uint64_t room() const { return room_; }
  // Zeroed.
  CUdeviceptr allocate(std::uint64_t size);
  // A stray access that hits this does not fault.
  const ByteSet& own() const { return own_; }

  // For a copy of a page. It is in the host's memory once the GPU has no room.
  CUdeviceptr take_page();
  void give_back(CUdeviceptr page) { free_pages_.push_back(page); }
  bool uses_host() const { return !on_host_.empty(); }

  template <class... Arguments>
  void launch(CUfunction kernel, std::uint64_t blocks, unsigned threads, Arguments... arguments) const {
    void* pointers[] = {&arguments...};
    const auto grid = static_cast<unsigned>(std::min<std::uint64_t>(blocks, 16ULL * gpu_.properties.multiprocessors));
    gpu_.check(gpu_.device.cuLaunchKernel(kernel, grid, 1, 1, threads, 1, 1, 0, gpu_.stream, pointers, nullptr),
               "launch a kernel of reprise's");
  }
  CUfunction kernel(const char* name, CUmodule module = nullptr) const;
  CUmodule load(const char* image) const;
  void upload(CUdeviceptr to, ByteView bytes) const;
  // It waits for the stream.
  void download(std::span<std::byte> to, CUdeviceptr from) const;

 private:
  const Gpu& gpu_;
  const AddressSpace& space_;
  CUmodule module_;
  std::uint64_t footprint_ = 0;
  std::uint64_t room_ = 0;
  ByteSet own_;
  std::vector<CUdeviceptr> free_pages_;
  std::uint64_t pages_ = 0;
  std::deque<PinnedMemory> on_host_;
};

// It grows to what it is asked to hold.
class DeviceList {
 public:
  explicit DeviceList(TraceMemory& memory) : memory_{memory} {}

  template <class Item>
  Item* holding(const std::vector<Item>& items) {
    const ByteView bytes = std::as_bytes(std::span{items});
    if (bytes.size() > size_) address_ = memory_.allocate(size_ = std::max<std::size_t>(2 * bytes.size(), 1 << 16));
    memory_.upload(address_, bytes);
    return reinterpret_cast<Item*>(address_);
  }

 private:
  TraceMemory& memory_;
  CUdeviceptr address_ = 0;
  std::size_t size_ = 0;
};

}  // namespace reprise::replay
