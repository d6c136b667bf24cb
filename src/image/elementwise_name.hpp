#pragma once

#include <string>

namespace reprise {

// PyTorch has a few templates for all its elementwise kernels. This gives what one of them computes, such as
// "add<float>", or nothing for any other kernel.
std::string elementwise_name(const std::string& symbol);

}  // namespace reprise
