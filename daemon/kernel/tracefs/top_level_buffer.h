// Keeps the top-level trace buffer, which other tools use, at its usual size.
#pragma once

#include "lib/base/status.h"

namespace tracerd::inline tracefs {

// Until its first use the buffer has a few KiB. Once a size has been set the kernel no longer
// expands it, and other tools lose events. So call this before setting one: of the top level, or
// before Linux 6.7 of any instance. It does nothing to a buffer that has been used.
Status ExpandTopLevelBuffer();

}  // namespace tracerd::inline tracefs
