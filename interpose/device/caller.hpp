#pragma once

#include <string>

namespace reprise::interpose {

// The file name of the library that has called into reprise on this thread. Empty for the program itself.
std::string calling_library();

}  // namespace reprise::interpose
