// Another interposer. If its RTLD_NEXT were taken as someone else's, it would find itself or skip a link.

#include <dlfcn.h>

extern "C" [[gnu::visibility("default")]] int abs(int value) {
  const auto next = reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, "abs"));
  return next == &abs ? -1 : next(value) + 1;
}
