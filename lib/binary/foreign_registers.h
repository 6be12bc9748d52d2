// The registers of a sample that may have been taken on another kind of machine.
#pragma once

#include "lib/binary/architecture.h"

namespace tracerd::inline binary {

// Like ThreadState::FromPerf. `machine` is that of the kernel that took the sample.
ThreadState ThreadStateOn(const Architecture& machine, uint64_t abi, uint64_t mask,
                          const uint64_t* values);

}  // namespace tracerd::inline binary
