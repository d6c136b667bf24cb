// The kernel that counts NaNs, against the host's own reading of the same bytes.

#include <dlfcn.h>

#include <random>

#include "driver/cuda_device.hpp"
#include "numeric/arithmetic.hpp"
#include "probe/probes.hpp"
#include "replay/worker/gpu.hpp"
#include "snapshot/kernels.hpp"
#include "support/driver_test.hpp"

namespace reprise::test {
namespace {

using Probing = DriverTest;

TEST_F(Probing, CountsTheNansOfEveryTypeAtAnyAlignment) {
  using enum numeric::ElementType;
  if (!on_real_gpu()) dlopen((test_folder() / "standin" / kDriverLibrary).c_str(), RTLD_NOW);
  const auto driver = CudaDevice::open();
  {
    const replay::Gpu gpu{*driver, 0};
    const snapshot::Kernels kernels{*driver, gpu.properties.multiprocessors};
    const PinnedMemory pinned{*driver, 4096};
    std::mt19937 random{21};
    Bytes bytes(3 * kChunkSize);
    for (std::byte& byte : bytes)
      byte = std::byte(random() % 3 == 0 ? std::array{0, 0x7c, 0x7f, 0x80, 0xf0, 0xff}.at(random() % 6) : random());
    const CUdeviceptr address = gpu.allocate(bytes.size());
    gpu.check(gpu.device.cuMemcpyHtoDAsync_v2(address, bytes.data(), bytes.size(), gpu.stream), "write");
    for (const auto type : {f64, f32, f16, bf16, f8e4m3, f8e5m2}) {
      for (const std::uint64_t first : {0, 1}) {
        const std::uint64_t width = size_of(type);
        const capture::Tensor tensor{address + first * width, type, {bytes.size() / width - 3}, {1}};
        std::vector<std::uint64_t> nans;
        bool has_inf = false;
        for (std::uint64_t i = 0; i < tensor.elements(); ++i) {
          const double value = value_of(type, bits_at(type, &bytes[(first + i) * width]));
          if (std::isnan(value)) nans.push_back(i);
          has_inf |= std::isinf(value);
        }
        const std::vector<probe::Probe> probes = probe::probes_for(tensor);
        const std::span own{reinterpret_cast<probe::Probe*>(pinned.host()), probes.size()};
        std::ranges::copy(probes, own.begin());
        kernels.launch(gpu.stream,
                       snapshot::ProbeParameters{reinterpret_cast<probe::Probe*>(pinned.on_device(own.data())),
                                                 static_cast<std::uint32_t>(own.size())});
        gpu.synchronize("probe");
        const probe::NanCount count = probe::total_of(own);
        ASSERT_EQ(count.nans, nans.size()) << name_of(type);
        EXPECT_EQ(count.has_inf, has_inf) << name_of(type);
        EXPECT_EQ(tensor.index_at(count.first), capture::Extents{nans.at(0)});
        EXPECT_EQ(tensor.index_at(count.last), capture::Extents{nans.back()});
      }
    }
  }
  driver->cuDevicePrimaryCtxRelease_v2(0);
}

}  // namespace
}  // namespace reprise::test
