#include "hooks/hook_table.hpp"

#include <array>
#include <atomic>

#include "driver/cuda_device.hpp"

namespace reprise::interpose {
namespace {

// All of this is initialised before any code runs, since dlsym may be called before this library's constructors.
constexpr const char* kNames[] = {
#define REPRISE_CALL(call, arity, role) REPRISE_IF_HOOKED_##role(#call, )
#define REPRISE_STREAM_CALL(call, arity, role, suffix) REPRISE_IF_HOOKED_##role(#call, #call #suffix, )
#include "driver/calls.def"
};
constexpr std::size_t kHooks = std::size(kNames);

void* const kHookAddresses[] = {
#define REPRISE_CALL(call, arity, role) REPRISE_IF_HOOKED_##role(reinterpret_cast<void*>(&::call), )
#define REPRISE_STREAM_CALL(call, arity, role, suffix) \
  REPRISE_CALL(call, arity, role) REPRISE_CALL(call##suffix, arity, role)
#include "driver/calls.def"
};

constinit std::array<std::atomic<void*>, kHooks> driver_addresses{};
// No std::atomic: the linker may pick a copy of its methods that was built with a sanitizer, which is not ready yet.
constinit void* found_driver = nullptr;
void* driver_handle() { return __atomic_load_n(&found_driver, __ATOMIC_SEQ_CST); }

}  // namespace

void* hook_named(std::string_view symbol) {
  for (std::size_t i = 0; i < kHooks; ++i)
    if (symbol == kNames[i]) return kHookAddresses[i];
  return nullptr;
}

void find_loaded_driver() {
  if (is_driver_found()) return;
  // Never closed, so that the addresses stay the driver's.
  void* driver = dlopen(kDriverLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return;
  for (std::size_t i = 0; i < kHooks; ++i) driver_addresses[i] = real_dlsym()(driver, kNames[i]);
  dlerror();  // an older driver lacks some of them
  __atomic_store_n(&found_driver, driver, __ATOMIC_SEQ_CST);
}

bool is_driver_found() { return driver_handle() != nullptr; }

void* driver_symbol(const char* symbol) {
  if (!is_driver_found()) return nullptr;
  void* const address = real_dlsym()(driver_handle(), symbol);
  dlerror();
  return address;
}

void* hook_replacing(void* driver_address) {
  for (std::size_t i = 0; driver_address != nullptr && i < kHooks; ++i)
    if (driver_addresses[i] == driver_address || kHookAddresses[i] == driver_address) return kHookAddresses[i];
  return nullptr;
}

}  // namespace reprise::interpose
