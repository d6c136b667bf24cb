// Another interposer. If its RTLD_NEXT were taken as someone else's, it would find itself or skip a link.

#include <dlfcn.h>

extern "C" [[gnu::visibility("default")]] int atoi(const char* text) {
  const auto next = reinterpret_cast<int (*)(const char*)>(dlsym(RTLD_NEXT, "atoi"));
  return next == &atoi ? -1 : next(text) + 1;
}
