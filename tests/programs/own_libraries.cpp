// Exports its own versions of symbols from the libraries that reprise is built with. None may be called.

#include "program.hpp"

#define POISON(name, symbol)                              \
  [[gnu::visibility("default")]] void name() asm(symbol); \
  void name() { std::abort(); }

POISON(zstd_create, "ZSTD_createCCtx")
POISON(zstd_compress, "ZSTD_compressCCtx")
POISON(zstd_decompress, "ZSTD_decompress")
POISON(lz4_decompress, "LZ4_decompress_safe")
POISON(fmt_format,
       "_ZN3fmt2v97vformatB5cxx11ENS0_17basic_string_viewIcEENS0_17basic_format_argsINS0_20basic_format_contextINS0_"
       "8appenderEcEEEE")
#ifndef __SANITIZE_ADDRESS__  // that build shares the C++ runtime
POISON(demangle, "__cxa_demangle")
POISON(start_thread, "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE")
#endif

int main() {
  CUmodule module = start();
  const CUdeviceptr values = allocate();
  launch(kernel(module, "fill"), values, 1U);
  launch(kernel(module, kScale), values, 3U);
  print_digest(values);
}
