#pragma once

// What PTX says of its kernels, for code that no driver has described.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace reprise::image {

struct PtxParameter {
  std::uint64_t offset;
  std::uint64_t size;
};
// Nothing if there is no such kernel. Throws an Error at a parameter that it cannot read.
std::optional<std::vector<PtxParameter>> ptx_parameters(std::string_view ptx, std::string_view kernel);

// The word after a directive such as ".target", or nothing.
std::string_view ptx_setting(std::string_view ptx, std::string_view directive);

struct TextureUse {
  unsigned dimensions;
  bool by_index;
};
// By name, the references that the kernel, or any function that is no kernel, reads with tex and tld4.
std::map<std::string, TextureUse> ptx_texture_uses(std::string_view ptx, std::string_view kernel);

}  // namespace reprise::image
