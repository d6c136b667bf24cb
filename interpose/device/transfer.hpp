// What a copy or memset reads and writes, in one form for all the calls and graph nodes that make one.
#pragma once

#include "device/operations.hpp"

namespace reprise::interpose {

// One side of a transfer.
struct Area {
  std::optional<std::uint64_t> address{};  // none for an array
  std::uint64_t size = 0;                  // from the first byte to the last
  std::optional<capture::Rows> rows{};     // only if there are gaps between them
};

struct Transfer {
  Area to{.address = 0};
  Area from{};
  std::optional<std::uint64_t> value{};  // repeated to fill 8 bytes

  // Nothing for an array, whose linear copy may then be out of date.
  std::optional<AddressSpan> written() const {
    return to.address ? std::optional{AddressSpan{*to.address, to.size}} : std::nullopt;
  }
  LoggedCall logged(const char* name, CUresult result, std::uint32_t stream) const;
};

inline Transfer plain_copy(std::optional<std::uint64_t> to, std::optional<std::uint64_t> from, std::uint64_t size) {
  return {{to, size}, {from, size}};
}

// `width` counts elements, of `element_size` bytes each.
Transfer fill_of(std::uint64_t address, std::uint64_t value, std::size_t element_size, std::size_t width,
                 std::size_t height = 1, std::size_t pitch = 0);

// A null pointer, which the driver refuses, gives a transfer of nothing.
Transfer transfer_of(const CUDA_MEMCPY2D* copy);
Transfer transfer_of(const CUDA_MEMCPY3D* copy);
Transfer transfer_of(const CUDA_MEMCPY3D_PEER* copy);
Transfer transfer_of(const CUDA_MEMSET_NODE_PARAMS* set);
// Nothing, unless it writes a value.
std::optional<Transfer> transfer_of(const CUstreamBatchMemOpParams& operation);
// Only for one that the driver has accepted, since it asks about the arrays.
Transfer transfer_of(Device& device, const CUDA_MEMCPY3D_BATCH_OP& copy);

}  // namespace reprise::interpose
