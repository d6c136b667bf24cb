/* An observer in C, whose table ends before `finish`, as that of an older version would. It prints all that it is told,
 * and what lies around the pointer in each launch's first argument. */

#include <reprise/observer_abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const RepriseMemory* live;

static void before(void* self, const RepriseObservedLaunch* launch) {
  uint64_t pointer = 0;
  RepriseAllocation own = {0}, other = {0};
  fprintf(stderr, "%s before %u:%d %s grid %u block %u graph %d", (const char*)self, launch->process,
          (int)launch->number, launch->kernel, launch->grid[0], launch->block[0], launch->in_graph);
  if (launch->argument_count != 0 && launch->arguments[0].size == sizeof pointer)
    memcpy(&pointer, launch->arguments[0].bytes, sizeof pointer);
  if (live->holding(live->self, pointer, &own)) {
    const uint64_t end = own.address + own.size;
    fprintf(stderr, " in %s of %d valid %d%d%d", own.kind, (int)own.size,
            live->is_valid(live->self, own.address, own.size), live->is_valid(live->self, own.address, own.size + 1),
            live->is_valid(live->self, pointer, UINT64_MAX));
    fprintf(stderr, " below %d", live->below(live->self, end, &other) && other.id == own.id);
    fprintf(stderr, " above %d", live->above(live->self, own.address - 1, &other) && other.id == own.id);
  }
  fputc('\n', stderr);
  for (const RepriseTensor* tensor = launch->tensors; tensor != launch->tensors + launch->tensor_count; ++tensor)
    if (tensor->name != NULL && live->block(live->self, tensor->address, &own))
      fprintf(stderr, "tensor %s %s of %d axes in %d bytes\n", tensor->name, tensor->dtype, (int)tensor->axes,
              (int)own.size);
}

static void after(void* self, const RepriseObservedLaunch* launch, int result) {
  fprintf(stderr, "%s after %d result %d\n", (const char*)self, (int)launch->number, result);
}

static void beyond_its_table(void* self) {
  (void)self;
  abort();
}

const RepriseObserver* reprise_observer_1(const RepriseMemory* memory) {
  static RepriseObserver observer = {offsetof(RepriseObserver, finish), "plain", before, after, beyond_its_table};
  live = memory;
  return getenv("PLAIN_OBSERVER_FAILS") ? NULL : &observer;
}
