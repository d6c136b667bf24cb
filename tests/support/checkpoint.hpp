#pragma once

// Ocelot checkpoints for the kernels of ocelot/kernels.ptx, laid out as Ocelot wrote them.

#include <cstdint>
#include <string>

namespace reprise::test {

struct Checkpoint {
  bool hexadecimal = false;
  std::uint64_t base = 0x1d1b000;  // a CPU back end's heap, which no driver gives out
  unsigned error = 0;              // added to one expected word
  unsigned expected_launches = 8;  // the variable that `gather` counts in starts at 7

  // It reads a pointer from memory, a __device__ and a __constant__ variable, and writes a buffer and a variable.
  std::string gather() const;
  // It reads a texture by index, and one by coordinates.
  std::string look_up() const;
};

}  // namespace reprise::test
