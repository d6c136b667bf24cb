#pragma once

// The containers that GPU code arrives in: a fatbin, a bare cubin, or PTX text.

#include <span>
#include <vector>

#include "base/bytes.hpp"

namespace reprise::image {

enum class CodeKind { cubin, ptx };

struct Code {
  CodeKind kind;
  Bytes bytes;  // decompressed
};

// The extent of an image that the driver has just accepted from this pointer, a runtime wrapper followed.
ByteView measure(const void* image);

// A copy of the image. Of a fatbin it keeps only the PTX, and the cubins that run on one of these architectures.
Bytes trim(ByteView image, std::span<const std::uint32_t> architectures);

// What the driver would load from the image on this architecture: the closest cubins, or failing that the newest PTX.
// There are several only when a fatbin holds several translation units.
std::vector<Code> choose_code(ByteView image, std::uint32_t architecture);
std::vector<Code> code_of_kind(ByteView image, std::uint32_t architecture, CodeKind kind);
// Of the first that mentions the kernel, or else the last.
std::size_t index_of_kernel(const std::vector<Code>& code, std::string_view symbol);

}  // namespace reprise::image
