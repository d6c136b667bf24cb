#pragma once

#include <dlfcn.h>

namespace reprise {

// It is loaded at run time, so that the command works without it. Null if it is missing.
inline void* libdw() {
  static void* const library = dlopen("libdw.so.1", RTLD_LAZY);
  return library;
}

}  // namespace reprise

#define REPRISE_DW(name) reinterpret_cast<decltype(&(name))>(dlsym(::reprise::libdw(), #name))
