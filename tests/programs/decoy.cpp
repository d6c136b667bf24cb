// A library that has nothing to do with CUDA, and a symbol with a driver call's name.

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int cuMemAlloc_v2() { return 1234; }
