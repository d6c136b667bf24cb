#pragma once

// Copies, fills and comparisons of the bytes of a set. A thread takes one line at a time.

#include "marks.cuh"

namespace reprise::trace {

inline constexpr unsigned kWordsInLine = 8;

struct alignas(16) Line {
  Word words[kWordsInLine];  // NOLINT(modernize-avoid-c-arrays)
};

// A byte of ones for each of the low 8 bits.
REPRISE_INLINE Word widened(Word bits) {
  const Word spread = (bits & 0xff) * 0x0101010101010101ULL & 0x8040201008040201ULL;
  return ((spread + 0x7f7f7f7f7f7f7f7fULL) >> 7 & 0x0101010101010101ULL) * 0xff;
}

// A bit for each byte that is not zero.
REPRISE_INLINE Word narrowed(Word bytes) {
  const Word tops = (((bytes & 0x7f7f7f7f7f7f7f7fULL) + 0x7f7f7f7f7f7f7f7fULL) | bytes) & 0x8080808080808080ULL;
  return (tops >> 7) * 0x0102040810204080ULL >> 56;
}

REPRISE_INLINE unsigned bits_of_type(unsigned type) { return type == 0 ? 64 : type == 1 ? 32 : 16; }

REPRISE_INLINE double value_as(unsigned type, Word bits) {
  constexpr unsigned kHalf = 2;
  if (type == 0) return __longlong_as_double(static_cast<long long>(bits));
  if (type != kHalf) return __uint_as_float(static_cast<unsigned>(type == 1 ? bits : bits << 16));
  const unsigned rest = bits & 0x7fff;
  const float magnitude =
      rest >= 0x7c00 ? __uint_as_float(0x7f800000 | (rest - 0x7c00)) : __uint_as_float(rest << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// Calls visit(shift, theirs, ours) for each element of the word that differs.
template <class Visit>
REPRISE_INLINE void each_unequal(unsigned type, Word theirs, Word ours, const Visit& visit) {
  const unsigned bits = bits_of_type(type);
  const Word mask = ~Word{0} >> (64 - bits);
  for (unsigned shift = 0; shift < 64; shift += bits)
    if (((theirs ^ ours) >> shift & mask) != 0) visit(shift, theirs >> shift & mask, ours >> shift & mask);
}

// As the bits of a double, with a NaN as an infinity. Those sort as the numbers do.
REPRISE_INLINE Word magnitude_bits(double value) {
  constexpr Word kInfinity = 0x7ff0000000000000;
  const Word bits = static_cast<Word>(__double_as_longlong(value)) << 1 >> 1;
  return bits < kInfinity ? bits : kInfinity;
}

REPRISE_INLINE void raise(Word& most, Word value) { most = value > most ? value : most; }

REPRISE_INLINE void measure(Group& sums, Word theirs, Word ours) {
  for (unsigned type = 0; type < kFloatTypes; ++type)
    each_unequal(type, theirs, ours, [&](unsigned /*shift*/, Word first, Word second) {
      raise(sums.largest[type], magnitude_bits(value_as(type, second) - value_as(type, first)));
      const double value = value_as(type, first);
      raise(sums.scale[type], value == value ? magnitude_bits(value) : 0);  // NOLINT(misc-redundant-expression)
      ++sums.elements[type];
      sums.coarse_elements[type] +=
          (first > second ? first - second : second - first) >> (bits_of_type(type) / 2 - 1) != 0;
    });
}

REPRISE_INLINE Word differing_bytes(const Group& group, Word theirs, Word ours) {
  if (group.type == kNoType) return narrowed(theirs ^ ours);
  Word bytes = 0;
  each_unequal(group.type, theirs, ours, [&](unsigned shift, Word first, Word second) {
    const double change = value_as(group.type, second) - value_as(group.type, first);
    if (group.tolerance == 0 || magnitude_bits(change) > magnitude_bits(group.tolerance))
      bytes |= ((Word{1} << bits_of_type(group.type) / 8) - 1) << shift / 8;
  });
  return bytes;
}

REPRISE_INLINE void compare_line(const SpanParameters& parameters, const Span& span, Word offset, Group& sums) {
  const Line ours = *reinterpret_cast<const Line*>(span.address + offset);
  const Line copy = *reinterpret_cast<const Line*>(span.copy + offset);
  Group& group = parameters.groups[span.group];
  Word bytes = 0;
  for (unsigned i = 0; i < kWordsInLine; ++i) {
    const Word whole = parameters.work == SpanWork::mark_inverted ? ~copy.words[i] : copy.words[i];
    if (whole == ours.words[i]) continue;
    const Word theirs = ours.words[i] ^ ((whole ^ ours.words[i]) & widened(span.mask >> 8 * i));
    if (theirs == ours.words[i]) continue;
    sums.differs = 1;
    if (parameters.work == SpanWork::measure) measure(sums, theirs, ours.words[i]);
    if (parameters.work != SpanWork::measure) bytes |= differing_bytes(group, theirs, ours.words[i]) << 8 * i;
  }
  if (bytes == 0) return;
  Word* marks = line_at(*parameters.state, span.address + offset);
  if (marks == nullptr || (mask_of(marks, kWrites) & bytes) != bytes) sums.was_unmarked = 1;
  if (parameters.work == SpanWork::mark_roughly) {
    for (unsigned shift = 1; shift < 64; shift *= 2) bytes |= bytes >> shift & ~((bytes & (0 - bytes)) - 1);
  }
  if (marks != nullptr) set_bits(marks + Word{kWrites} * kLinesInPage, bytes);
}

REPRISE_INLINE void write_line(const SpanParameters& parameters, const Span& span, Word offset) {
  auto* memory = reinterpret_cast<Line*>(span.address + offset);
  auto* copy = reinterpret_cast<Line*>(span.copy + offset);
  if (parameters.work == SpanWork::save) return void(*copy = *memory);
  if (parameters.work == SpanWork::restore && span.mask == ~Word{0}) return void(*memory = *copy);
  // Byte by byte where it must be, since a kernel may be writing the rest of the line.
  for (unsigned i = 0; i < kWordsInLine; ++i) {
    const Word mask = span.mask >> 8 * i & 0xff;
    const Word value = parameters.work == SpanWork::restore  ? copy->words[i]
                       : parameters.work == SpanWork::invert ? ~memory->words[i]
                                                             : parameters.value;
    if (mask == 0xff) memory->words[i] = value;
    for (unsigned byte = 0; byte < 8 && mask != 0xff; ++byte)
      if ((mask >> byte & 1) != 0) reinterpret_cast<unsigned char*>(&memory->words[i])[byte] = value >> 8 * byte;
  }
}

REPRISE_INLINE void add_sums(Group& group, const Group& sums) {
  if (sums.differs != 0) group.differs = 1;
  if (sums.was_unmarked != 0) group.was_unmarked = 1;
  for (unsigned type = 0; type < kFloatTypes && sums.elements[0] != 0; ++type) {
    atomicMax(&group.largest[type], sums.largest[type]);
    atomicMax(&group.scale[type], sums.scale[type]);
    atomicAdd(&group.elements[type], sums.elements[type]);
    atomicAdd(&group.coarse_elements[type], sums.coarse_elements[type]);
  }
}

template <bool kCompares>
REPRISE_INLINE void work_on_spans(const SpanParameters& parameters) {
  constexpr unsigned kLinesInPart = kLinesInPage / kPartsOfSpan;
  for (Word part = blockIdx.x; part < Word{parameters.count} * kPartsOfSpan; part += gridDim.x) {
    const Span span = parameters.spans[part % parameters.count];
    const unsigned first = part / parameters.count * kLinesInPart;
    Group sums{};
    for (unsigned line = first + threadIdx.x; line < span.lines && line < first + kLinesInPart; line += blockDim.x)
      kCompares ? compare_line(parameters, span, Word{line} << kLineShift, sums)
                : write_line(parameters, span, Word{line} << kLineShift);
    if (kCompares && sums.differs != 0) add_sums(parameters.groups[span.group], sums);
  }
}

}  // namespace reprise::trace
