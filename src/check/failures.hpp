#pragma once

// A fault or a hang of the scene's launch, once the thread is known.

#include "check/bounds.hpp"

namespace reprise::checking {

// It is a use-after-free if the address was that of a tensor that has been freed.
Finding fault_at(const capture::LaunchMemory& scene, const Ownership& ownership, const Work& work,
                 const results::ThreadAccess& access);
// `awaited` is what the thread reads again and again, if it does.
Finding hang_at(const capture::LaunchMemory& scene, const Work& work, const results::ThreadAccess& access,
                ByteView awaited);

}  // namespace reprise::checking
