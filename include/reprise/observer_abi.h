/* The boundary between reprise and an observer plug-in. It is C, so the two may come from any compilers.
 * observer.hpp wraps it for C++.
 *
 * A struct only ever gains members at its end, and starts with its size as its maker knew it. So a plug-in works with
 * every later reprise. */
#ifndef REPRISE_OBSERVER_ABI_H
#define REPRISE_OBSERVER_ABI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* This one never grows, since the plug-in provides its room. */
typedef struct RepriseAllocation {
  uint64_t address;
  uint64_t size;
  const char* kind; /* "device", "pinned", "managed" and so on; it lasts as long as the process */
  uint32_t id;      /* as `reprise show` numbers it */
} RepriseAllocation;

/* A tensor, or a block of PyTorch's allocator. This one never grows, since it comes in an array. */
typedef struct RepriseTensor {
  uint64_t address; /* of its first element */
  uint64_t block_address;
  uint64_t block_size; /* as requested */
  const char* name;    /* of a parameter or a buffer, or null */
  const char*
      dtype; /* "f32", "bf16" and so on. Null if it is not known yet, as for most results; there is then no shape */
  size_t axes;
  const uint64_t* shape;
  const uint64_t* strides; /* in elements */
} RepriseTensor;

/* It lasts as long as the process, and any thread may use it. Each function gives 1 for yes, and 0 for no. */
typedef struct RepriseMemory {
  size_t struct_size;
  void* self;
  int (*holding)(void* self, uint64_t address, RepriseAllocation* found);
  /* Whether the range lies in one allocation, or in touching mappings of one reservation. */
  int (*is_valid)(void* self, uint64_t address, uint64_t size);
  /* The nearest that ends at or before the address, and the nearest that starts after it. */
  int (*below)(void* self, uint64_t address, RepriseAllocation* found);
  int (*above)(void* self, uint64_t address, RepriseAllocation* found);
  /* The live block of a framework's allocator that holds the address. Its kind is "block". */
  int (*block)(void* self, uint64_t address, RepriseAllocation* found);
} RepriseMemory;

/* This one never grows, since it comes in an array. */
typedef struct RepriseArgument {
  const void* bytes;
  size_t size;
} RepriseArgument;

/* It lasts until the callback returns. */
typedef struct RepriseObservedLaunch {
  size_t struct_size;
  uint32_t process;
  uint64_t number; /* as in the capture, unless other threads launch at the same moment */
  const char* symbol;
  const char* kernel; /* demangled */
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared; /* dynamic, in bytes */
  void* stream;    /* a CUstream */
  const RepriseArgument* arguments;
  size_t argument_count;
  int in_graph;
  const RepriseTensor* tensors; /* that its arguments point to */
  size_t tensor_count;
} RepriseObservedLaunch;

/* Any function may be null. They run on the program's threads, several at a time, and must not throw. */
typedef struct RepriseObserver {
  size_t struct_size;
  void* self;
  void (*before)(void* self, const RepriseObservedLaunch* launch);
  /* The launch has been queued, or refused with that CUresult. To see what it wrote, synchronise its stream. */
  void (*after)(void* self, const RepriseObservedLaunch* launch, int result);
  /* The program is exiting. */
  void (*finish)(void* self);
} RepriseObserver;

/* The plug-in defines this. It is called once in each process that uses a context, and what it returns must last as
 * long as that. Null means that the plug-in has failed, and has said why; the process then runs unrecorded. */
__attribute__((visibility("default"))) const RepriseObserver* reprise_observer_1(const RepriseMemory* memory);

#ifdef __cplusplus
}
#endif

#endif
