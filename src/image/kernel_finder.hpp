#pragma once

// Finds kernels in the files that a build leaves.

#include <functional>
#include <string>

#include "image/fatbin.hpp"

namespace reprise::image {

// Calls `visit` for each piece of code for this architecture in a cubin, PTX text or a fatbin, or in the fatbins that
// a library or an executable holds. Returns how many images there were, for any architecture.
std::size_t each_code_in(ByteView file, std::uint32_t architecture, const std::function<void(Code)>& visit);

// Their symbols. None, for a cubin that has yet to be linked.
std::vector<std::string> kernels_in(const Code& code);

}  // namespace reprise::image
