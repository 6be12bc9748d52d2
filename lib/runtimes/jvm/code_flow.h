// Finds the way back from a place in generated code, by following its instructions forward. HotSpot
// records no unwind rules for prologues, epilogues and most stubs.
#pragma once

#include <absl/functional/function_ref.h>

#include "lib/runtimes/jvm/blobs.h"
#include "lib/runtimes/jvm/questions.h"

namespace tracerd::inline runtimes::jvm {

bool FollowsCall(TargetMemory& memory, const Architecture& cpu, uint64_t pc);

struct MethodFlow {
  WayBack way_back;
  // The first safepoint that the code comes to, if it does before it returns.
  std::optional<uint64_t> safepoint;
};

// For a compiled method, whose own instructions end at `code_end`.
MethodFlow FollowMethod(TargetMemory& memory, const Architecture& cpu, const Blob& blob,
                        uint64_t code_end, uint64_t pc,
                        absl::FunctionRef<bool(uint64_t)> is_safepoint);

// Nothing if no return is found nearby.
std::optional<WayBack> FollowStub(TargetMemory& memory, const Architecture& cpu, const Blob& blob,
                                  uint64_t pc);

}  // namespace tracerd::inline runtimes::jvm
