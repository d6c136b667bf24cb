#include "replay/trace/trace_memory.hpp"

#include <unistd.h>

#include "base/quantity.hpp"

namespace reprise::replay {

TraceMemory::TraceMemory(const Gpu& gpu, const AddressSpace& space, const capture::Process& process)
    : gpu_{gpu}, space_{space}, module_{load(reprise_trace_kernels_ptx)} {
  for (const auto [start, end] : process.index().footprint) footprint_ += end - start;
  std::size_t free = 0;
  std::size_t total = 0;
  gpu.check(gpu.device.cuMemGetInfo_v2(&free, &total), "ask how much memory is free");
  // Code and the stacks of patched kernels need some too.
  const std::uint64_t usable = free - free / 8 + mapped().size();
  room_ = usable - std::min(usable, footprint_);
}

ByteSet TraceMemory::mapped() const {
  ByteSet pages;
  space_.each_mapped(0, capture::kAddressLimit,
                     [&](std::uint64_t start, std::uint64_t size) { pages.add(start, size); });
  return pages;
}

CUdeviceptr TraceMemory::allocate(std::uint64_t size) {
  const CUdeviceptr address = gpu_.allocate(size);
  gpu_.check(gpu_.device.cuMemsetD8Async(address, 0, size, gpu_.stream), "clear GPU memory");
  room_ -= std::min(room_, size);
  own_.add(address, size);
  return address;
}

CUdeviceptr TraceMemory::take_page() {
  constexpr std::uint64_t kMostAtOnce = 512;
  if (free_pages_.empty()) {
    const std::uint64_t count = std::clamp<std::uint64_t>(pages_, 2, kMostAtOnce);
    const std::uint64_t size = count * kPage;
    CUdeviceptr start = 0;
    // Another process may have taken the room since.
    if (size <= room_ && gpu_.device.cuMemAlloc_v2(&start, size) == CUDA_SUCCESS) {
      room_ -= size;
    } else {
      const std::uint64_t most = sysconf(_SC_PHYS_PAGES) / 4 * 3 * sysconf(_SC_PAGESIZE);
      if ((on_host_.size() + 1) * size > most)
        fail("a copy of its memory fits neither on the GPU nor in {} of the host's; check a smaller run",
             format_size(most));
      const PinnedMemory& pinned = on_host_.emplace_back(gpu_.device, size);
      start = pinned.on_device(pinned.host());
    }
    own_.add(start, size);
    pages_ += count;
    for (std::uint64_t page = count; page-- > 0;) free_pages_.push_back(start + page * kPage);
  }
  const CUdeviceptr page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

CUmodule TraceMemory::load(const char* image) const {
  CUmodule module = nullptr;
  gpu_.check(gpu_.device.cuModuleLoadData(&module, image), "load reprise's kernels");
  return module;
}

CUfunction TraceMemory::kernel(const char* name, CUmodule module) const {
  CUfunction function = nullptr;
  gpu_.check(gpu_.device.cuModuleGetFunction(&function, module != nullptr ? module : module_, name),
             "find reprise's kernels");
  gpu_.check(gpu_.device.cuFuncLoad(function), "load reprise's kernels");
  return function;
}

void TraceMemory::upload(CUdeviceptr to, ByteView bytes) const {
  gpu_.check(gpu_.device.cuMemcpyHtoDAsync_v2(to, bytes.data(), bytes.size(), gpu_.stream), "copy a table to the GPU");
}

void TraceMemory::download(std::span<std::byte> to, CUdeviceptr from) const {
  gpu_.check(gpu_.device.cuMemcpyDtoHAsync_v2(to.data(), from, to.size(), gpu_.stream), "read from the GPU");
  gpu_.synchronize("read from the GPU");
}

}  // namespace reprise::replay
