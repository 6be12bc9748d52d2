// What other tools have loaded into the kernel.
#pragma once

namespace tracerd::inline bpf {

// Whether some program can make the kernel drop samples; see bpf/dropped_samples.h. Those are the
// programs of kprobes and tracepoints, and those of networks, whose agents work much on maps.
bool OtherProgramsMayDropSamples();

}  // namespace tracerd::inline bpf
