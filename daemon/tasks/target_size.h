// How large and how busy a target is, which decides how it is best attached to.
#pragma once

#include "daemon/source/target.h"

namespace tracerd::inline tasks {

// The threads of the processes in the target's ids; for a target of threads, of their processes.
size_t CountTargetThreads(const Target& target);

// How often those threads come onto a CPU, for each second. It watches them for a moment.
uint64_t MeasureSwitchRate(const Target& target);

}  // namespace tracerd::inline tasks
