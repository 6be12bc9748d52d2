// The kernel copies one stack, but follows frame pointers to any. Its chain of return addresses
// thus goes on where a runtime has switched stacks, or a signal handler runs on one of its own.
#pragma once

#include <optional>
#include <span>

#include "daemon/stacks/site_source.h"

namespace tracerd::inline stacks {

// The sample's chain from the frame record at `record` on; or with none, from the first that does
// not lie in the copy below `stack_pointer`. Empty if the chain does not lead there.
std::span<const uint64_t> ChainBeyond(const StackSample& sample, uint64_t stack_pointer,
                                      std::optional<uint64_t> record);

// Adds the callers that `chain` gives to the sample's frames, for as long as none can be missing.
v1::Stack::End AddCallers(StackSample& sample, std::span<const uint64_t> chain, SiteSource& sites);

// What the chain has for the return address that the copy shows as `trampoline`, if that is
// another. The registers are the caller's.
std::optional<uint64_t> OriginalReturnAddress(const StackSample& sample, uint64_t stack_pointer,
                                              std::optional<uint64_t> frame_pointer,
                                              uint64_t trampoline);

}  // namespace tracerd::inline stacks
