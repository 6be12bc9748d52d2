// Continues a stack beyond the copied bytes, using the kernel's frame-pointer callchain. The copy
// covers one stack only, while the callchain follows a runtime that switches stacks, or a signal
// handler on an alternate stack.
#pragma once

#include <optional>
#include <span>

#include "daemon/stacks/site_source.h"

namespace tracerd::inline stacks {

// The part of the sample's callchain that starts at the frame record at address `record`. Without
// `record`, it starts at the first frame record that is not in the copy below `stack_pointer`.
// Empty if the chain does not get there.
std::span<const uint64_t> ChainBeyond(const StackSample& sample, uint64_t stack_pointer,
                                      std::optional<uint64_t> record);

// Appends the callers in `chain` to the sample's frames, and stops where a frame could be missing.
v1::Stack::End AddCallers(StackSample& sample, std::span<const uint64_t> chain, SiteSource& sites);

// The real return address where the stack copy holds a uretprobe's `trampoline`, if the kernel's
// callchain has it. `stack_pointer` and `frame_pointer` are those of the calling frame.
std::optional<uint64_t> OriginalReturnAddress(const StackSample& sample, uint64_t stack_pointer,
                                              std::optional<uint64_t> frame_pointer,
                                              uint64_t trampoline);

}  // namespace tracerd::inline stacks
