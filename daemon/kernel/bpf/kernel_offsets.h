// Fills in bpf/kernel_offsets.h.
#pragma once

#include "bpf/kernel_offsets.h"
#include "lib/base/status.h"

namespace tracerd::inline bpf {

// Only the first call that succeeds reads the kernel's BTF. Thread-safe.
StatusOr<kernel_offsets> FindKernelOffsets();

}  // namespace tracerd::inline bpf
