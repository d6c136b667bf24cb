#pragma once

// Where in the program a launch comes from, in words and in JSON.

#include "capture/read/origin.hpp"
#include "describe/differences.hpp"

namespace reprise::describe {

// "model.py:23, in blocks.2.attention, by aten::softmax, iteration 31", or nothing.
std::string site_text(const capture::Origin& origin);
// That line, and "inside step > forward" for the NVTX ranges.
Lines origin_lines(const capture::Origin& origin, const std::string& verb = "launched");

// The members "python", "operator", "backward", "module" and "iteration".
Json site_json(const capture::Origin& origin);
// Those and "ranges".
Json origin_json(const capture::Origin& origin);

}  // namespace reprise::describe
