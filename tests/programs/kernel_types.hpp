#pragma once

// Arguments that the test programs and their kernels share.

struct Padded {
  char tag;
  double weight;
  short count;
};

struct alignas(32) OverAligned {
  unsigned values[3];
};

struct Huge {
  unsigned values[1500];  // past the old limit of 4 KiB
};

struct Operands {
  unsigned extra;
  const unsigned* from;
  unsigned* to;
};

struct Node {
  const Node* next;
  const unsigned* values;
};

inline constexpr unsigned kSide = 32;  // of a texture
enum class Lookup { linear, plane, second_layer, second_level };
