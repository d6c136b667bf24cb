#pragma once

// Where a process records to, and what it says of itself there.

#include "base/file.hpp"
#include "driver/device.hpp"
#include "options/record_options.hpp"

namespace reprise::interpose {

bool under_launcher();
// Tells the user, and the launcher's capture.
void tell_unrecorded(const std::string& why);

// Under the launcher, the capture that it made. With a bare LD_PRELOAD, the capture of this run: the named folder if
// that is free, or else the first of NAME-1, NAME-2, ... that is, so an earlier run is never overwritten.
fs::path open_capture(const options::RecordOptions& options);

capture::ProcessInfo describe_process(Device& device, const options::RecordOptions& options);

}  // namespace reprise::interpose
