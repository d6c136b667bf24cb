#pragma once

// Which driver symbols the preload library exports, and which of the driver's addresses each stands for.

#include <cstdint>
#include <string_view>

// Expands to its arguments for the rows of calls.def that are intercepted.
#define REPRISE_IF_HOOKED_OWN(...)
#define REPRISE_IF_HOOKED_TRACKED(...) __VA_ARGS__
#define REPRISE_IF_HOOKED_LOGGED(...) __VA_ARGS__
#define REPRISE_IF_HOOKED_BLOCKS(...) __VA_ARGS__
#define REPRISE_IF_HOOKED_WAITS(...) __VA_ARGS__
#define REPRISE_IF_HOOKED_WRITES(...) __VA_ARGS__
#define REPRISE_IF_HOOKED_UNSUPPORTED(...) __VA_ARGS__

namespace reprise::interpose {

// Null when the symbol is not intercepted.
void* hook_named(std::string_view symbol);

// Notes the driver's addresses, if the driver is loaded. It changes what dlerror() returns.
void find_loaded_driver();
bool is_driver_found();
// Null unless the driver has been found, and exports it. It clears what dlerror() returns.
void* driver_symbol(const char* symbol);

// The hook for one of the driver's own addresses, or null. Going by address picks the right version of a call, and
// leaves alone a symbol of the same name in some other library.
void* hook_replacing(void* driver_address);

using Dlsym = void* (*)(void* handle, const char* name);
Dlsym real_dlsym();

// Tells the recorder, if there is one yet.
void name_array(std::uint64_t address, std::uint64_t size, const char* name);

}  // namespace reprise::interpose
