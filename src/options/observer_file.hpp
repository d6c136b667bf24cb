#pragma once

#include "base/file.hpp"
#include "reprise/observer_abi.h"

namespace reprise::options {

using ObserverFactory = decltype(&reprise_observer_1);

// The plug-in of --observer, which stays loaded. Throws an Error that names the cause and the remedy.
ObserverFactory load_observer(const fs::path& file);

}  // namespace reprise::options
