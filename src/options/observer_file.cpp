#include "options/observer_file.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace reprise::options {

ObserverFactory load_observer(const fs::path& file) {
  // A bare name would be looked for on the library path.
  void* library = dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail("--observer: cannot load {}; name a library that was built with -shared -fPIC", dlerror());
  void* factory = dlsym(library, "reprise_observer_1");
  if (factory == nullptr)
    fail("--observer: {} is no observer for this reprise; give it a REPRISE_OBSERVER line, or upgrade reprise",
         file.string());
  return reinterpret_cast<ObserverFactory>(factory);
}

}  // namespace reprise::options
