// The frames of a thread that blocked before sampling began, so that no BPF program has seen them.
#pragma once

#include <vector>

#include "lib/runtimes/python/capture_format.h"
#include "lib/runtimes/target_memory.h"

namespace tracerd::inline runtimes::python {

// The record that bpf/capture/python.h would have made, without names. Empty if no thread state
// belongs to the thread with this stack pointer.
std::vector<python_entry> ReadBlockedThread(TargetMemory& memory, const python_layout& layout,
                                            uint64_t stack_pointer);

}  // namespace tracerd::inline runtimes::python
