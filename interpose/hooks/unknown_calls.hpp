#pragma once

// Calls of a driver that is newer than calls.def. Their arguments are not known, so each gets a stub that reports the
// call and jumps to the driver. Looking one up, or being linked with it, reports nothing.

#include <string_view>

namespace reprise::interpose {

// What the program is to call in place of the driver's address for this symbol: a hook, a stub, or that address.
void* entry_point_for(const char* symbol, void* driver_address);

// Whether it is named like a call of the driver, and calls.def does not hold it.
bool is_unknown_call(std::string_view symbol);

// Points the imports of unknown calls at stubs, in the libraries that have been loaded since the last time.
// It may take the loader's lock, and change what dlerror() returns.
void redirect_unknown_imports();

// The recording defines these. The second is for a call that may have been made before it got its stub.
void report_unknown_call(std::string_view name);
void report_unseen_work();

}  // namespace reprise::interpose
