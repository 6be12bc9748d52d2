// What other tools have loaded into the kernel.
#pragma once

#include <cstdint>

namespace tracerd::inline bpf {

// Whether some program can make the kernel drop samples; see bpf/dropped_samples.h. Those are the
// programs of kprobes and tracepoints, and those of networks, whose agents work much on maps.
// Programs up to `harmless_up_to` are not looked at again, and it is moved on.
bool OtherProgramsMayDropSamples(uint32_t& harmless_up_to);

}  // namespace tracerd::inline bpf
